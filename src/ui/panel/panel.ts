import { isEqual, throttle } from "es-toolkit";
import PQueue from "p-queue";
import * as z from "zod";
import type { TreeNode } from "../../inspect/tree-node.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { shownRef } from "../../model/originals.ts";
import type { Board } from "../../steer/board.ts";
import { viewNamed } from "../../steer/exchange.ts";
import type { SyncView } from "../../steer/view.ts";
import type { SettingsFinder } from "../settings-finder.ts";
import { familyOf, isNamed, podsOf, type Family } from "./family.ts";
import { LogFeed } from "./log-feed.ts";
import { ObjectFollower } from "./object-follower.ts";
import { Outputs } from "./outputs.ts";
import type { ObjectName, PanelCalls, PanelState, PanelWish } from "./protocol.ts";

/** The sync that a page views, and its members as they are now. */
export interface Scene {
  readonly view: SyncView;
  readonly cluster: Cluster | undefined;
  readonly nodes: readonly TreeNode[];
  readonly isComplete?: boolean | undefined;
}

const PACE_MS = 150;

const text = z.string().max(1000);
const nameSchema = z.object({ sync: text, object: text, group: text.optional() });
const wishSchema = nameSchema.extend({ showsSecrets: z.boolean() }).nullable();
const logWishSchema = nameSchema
  .extend({
    run: z.enum(["previous", "telling"]),
    pod: text.optional(),
    container: text.optional(),
    tail: z.int().min(0).optional(),
  })
  .nullable();

/** What one page looks at in its panel. Only what is in the tree of the viewed sync can be looked at. */
export class Panel {
  readonly #parts: { readonly board: Board; readonly outputs: Outputs };
  readonly #send: (state: PanelState) => unknown;
  readonly #life: AbortSignal;
  readonly #turns = new PQueue({ concurrency: 1 });
  #scene: Scene | undefined;
  #wish: PanelWish | undefined;
  #followed: { readonly id: string; readonly follower: ObjectFollower } | undefined;
  #feed: LogFeed | undefined;
  #sent: PanelState | undefined;

  constructor(
    { board, finder }: { readonly board: Board; readonly finder: SettingsFinder },
    send: (state: PanelState) => unknown,
    life: AbortSignal,
  ) {
    this.#parts = { board, outputs: new Outputs(finder) };
    this.#send = send;
    this.#life = life;
    life.addEventListener("abort", () => {
      this.#feed?.close();
      this.show(undefined);
    });
  }

  readonly calls: PanelCalls = {
    inspect: (wish) => {
      this.#wish = wishSchema.parse(wish) ?? undefined;
      this.#sent = undefined;
      this.#parts.outputs.retry();
      this.#update();
    },
    declaration: (name) => this.#parts.outputs.declaration(this.#viewOf(name), name),
    difference: (name) => this.#parts.outputs.difference(this.#viewOf(name), name, this.#life),
    openLogs: (given) => {
      const wish = logWishSchema.parse(given);
      this.#feed?.close();
      this.#feed = wish ? new LogFeed(wish, () => this.#scene?.cluster) : undefined;
      this.#update();
    },
    readLogs: () => this.#feed?.read() ?? Promise.reject(new Error("No log is open.")),
  };

  show(scene: Scene | undefined): void {
    this.#scene = scene;
    this.#update();
  }

  #viewOf(name: ObjectName): SyncView {
    return viewNamed(this.#parts.board, nameSchema.parse(name).sync);
  }

  #familyOf(name: ObjectName | undefined): Family | undefined {
    if (!name || this.#scene?.view.name !== name.sync) return undefined;
    return familyOf(this.#scene.nodes, (it) => isNamed(shownRef(it), name));
  }

  #update(): void {
    const { cluster, isComplete } = this.#scene ?? {};
    // While the tree is being read again, its pods would seem to be gone.
    if (this.#feed && isComplete) {
      const logged = this.#familyOf(this.#feed.wish);
      this.#feed.cover(logged ? podsOf(logged) : []);
    }
    const family = this.#familyOf(this.#wish);
    if (this.#followed?.id !== family?.node.id || this.#followed?.follower.cluster !== cluster) {
      this.#followed?.follower.close();
      const follower = family && cluster && new ObjectFollower(this.#parts, cluster, family, this.#tell);
      this.#followed = follower && { id: family.node.id, follower };
    }
    if (this.#followed) this.#tell();
  }

  readonly #tell = throttle(() => {
    if (this.#turns.size === 0) void this.#turns.add(() => this.#sendState());
  }, PACE_MS);

  async #sendState(): Promise<void> {
    const [wish, followed, view, family] = [this.#wish, this.#followed, this.#scene?.view, this.#familyOf(this.#wish)];
    if (!wish || !followed || !view || !family) return;
    const state = await followed.follower.state(wish, view, family);
    if (wish !== this.#wish || followed !== this.#followed || isEqual(state, this.#sent)) return;
    this.#sent = state;
    this.#send(state);
  }
}
