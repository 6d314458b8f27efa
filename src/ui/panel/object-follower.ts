import { isEqual } from "es-toolkit";
import { annotationOf } from "../../applyset/marks.ts";
import { Events } from "../../inspect/events.ts";
import { WATCHING } from "../../inspect/follower.ts";
import { readHiding, type Hiding } from "../../inspect/hiding.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { collectionOf } from "../../kube/discovery.ts";
import { messageOf } from "../../model/errors.ts";
import { kindId } from "../../model/identity.ts";
import type { JsonObject } from "../../model/json.ts";
import { ANNOTATION } from "../../model/names.ts";
import { Informer } from "../../monitor/informer.ts";
import type { Board } from "../../steer/board.ts";
import type { SyncView } from "../../steer/view.ts";
import { coverFor, shownLive, shownMessage, UNCOVERED } from "./cover.ts";
import type { Family } from "./family.ts";
import type { Outputs } from "./outputs.ts";
import type { PanelState, PanelWish } from "./protocol.ts";

/** A Secret may be rotated with no sign on the object. */
const HIDING_LASTS_MS = 10_000;
const MOST_EVENTS = 500;

/** Follows one object and the Events of it and its children, by watch, until it is closed. */
export class ObjectFollower {
  readonly #informer: Informer<JsonObject> | undefined;
  readonly #events: Events;
  readonly #life = new AbortController();
  #hiding: { readonly key: unknown; readonly sinceMs: number; readonly value: Hiding } | undefined;

  constructor(
    private readonly parts: { readonly board: Board; readonly outputs: Outputs },
    readonly cluster: Cluster,
    { node }: Family,
    private readonly onChange: () => void,
  ) {
    const kind = cluster.discovery.kind(kindId(node));
    const place = { namespace: node.namespace, onlyName: node.name, call: WATCHING, onChange };
    // The items of a list do not name their type.
    const type = { apiVersion: kind && collectionOf(kind, "").apiVersion, kind: node.kind };
    const read = (it: JsonObject): JsonObject => ({ ...type, ...it });
    this.#informer = kind && new Informer(cluster, { ...place, kind, read });
    this.#events = new Events(cluster, onChange);
  }

  async state(wish: PanelWish, view: SyncView, family: Family): Promise<PanelState> {
    const { node, below } = family;
    const failure = this.#informer?.failure;
    const live = failure ? undefined : this.#informer?.get(node);
    const { events, ...listing } = this.#events.snapshot(below);
    try {
      const hiding = await this.#hidingFor(view, node.namespace, live);
      const usual = coverFor(family, live, hiding, () => this.parts.outputs.ready(view, this.onChange));
      const cover = wish.showsSecrets ? UNCOVERED : usual;
      return {
        ...listing,
        wish,
        live: live && shownLive(node, live, cover),
        problem: failure?.message,
        hidden: usual.hidden,
        events: events.slice(-MOST_EVENTS).map((it) => ({ ...it, message: shownMessage(cover.message(it.message)) })),
        notes: [...listing.notes, ...(events.length > MOST_EVENTS ? [`Only the last ${MOST_EVENTS} Events.`] : [])],
      };
    } catch (error) {
      const problem = messageOf(error);
      return { wish, live: undefined, problem, hidden: "none", events: [], isLoaded: true, notes: [problem] };
    }
  }

  close(): void {
    this.#life.abort();
    this.#informer?.close();
    this.#events.close();
  }

  async #hidingFor(view: SyncView, namespace: string, live: JsonObject | undefined): Promise<Hiding> {
    const key = [annotationOf(live, ANNOTATION.hash), view.report.attemptedRevision];
    const [known, sinceMs] = [this.#hiding, performance.now()];
    if (known && isEqual(key, known.key) && sinceMs - known.sinceMs < HIDING_LASTS_MS) return known.value;
    const where = { api: this.cluster.api, namespaces: [namespace] };
    const value = await readHiding(this.parts.board, view.name, where, { signal: this.#life.signal });
    this.#hiding = { key, sinceMs, value };
    return value;
  }
}
