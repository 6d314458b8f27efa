import { RemoteCluster } from "../clusters/remote.ts";
import type { Cluster } from "../kube/cluster.ts";
import { messageOf } from "../model/errors.ts";
import type { GroupKind } from "../model/identity.ts";
import type { SyncView } from "../steer/view.ts";
import type { TreeNode, TreeState } from "./tree-node.ts";
import { ViewerDirectory, type Viewer } from "./viewer-directory.ts";
import { MemberTree } from "./tree.ts";

/** Where a sync's members are. Undefined for the agent's own cluster, and with no `id` if that is not known. */
export type Location = { readonly name: string; readonly id: string | undefined } | undefined;

const RETRY_MS = 5000;

export function locationOf({ report: { cluster: name, reached, health } }: SyncView): Location {
  // A name may stand for the agent's own cluster, which it then does not note as reached.
  const isHome = name === undefined || (!reached && health !== undefined);
  return isHome ? undefined : { name, id: reached?.id };
}

/** A sync's members in the cluster that it deploys to. Nothing is shown of a cluster that is out of reach, or is another. */
export class LocatedTree {
  readonly #viewer: Viewer;
  readonly #home: Cluster;
  readonly #sync: string;
  readonly #onChange: () => void;
  #life = new AbortController();
  #tree: MemberTree | undefined;
  #obstacle: string | undefined;

  constructor(
    viewer: Viewer,
    home: Cluster,
    sync: string,
    location: Location,
    onChange: () => void,
    private readonly wants?: (kind: GroupKind) => boolean,
  ) {
    this.#viewer = viewer;
    this.#home = home;
    this.#sync = sync;
    this.#onChange = onChange;
    if (!location) this.#show(home);
    else if (location.id === undefined) this.#obstacle = `The agent has not reached the cluster ${location.name} yet.`;
    else void this.#enter(location);
  }

  /** Where the members are, with the viewer's rights. Undefined while it is out of reach, and another one afterwards. */
  get cluster(): Cluster | undefined {
    return this.#tree?.cluster;
  }

  snapshot(): TreeState & { readonly nodes: readonly TreeNode[] } {
    return this.#tree?.snapshot() ?? { nodes: [], notes: [], isLoaded: false, obstacle: this.#obstacle };
  }

  close(): void {
    this.#life.abort();
    this.#tree?.close();
    this.#tree = undefined;
  }

  #show(cluster: Cluster): void {
    const { board } = this.#viewer;
    this.#tree = new MemberTree(cluster, board.api, board.addressOf(this.#sync), this.#onChange, this.wants);
  }

  async #enter(location: NonNullable<Location>): Promise<void> {
    const { signal } = this.#life;
    const giveUp = (why: string): void => {
      if (signal.aborted) return;
      this.close();
      this.#obstacle = why;
      this.#life = new AbortController();
      const retry = setTimeout(() => void this.#enter(location), RETRY_MS);
      this.#life.signal.addEventListener("abort", () => clearTimeout(retry));
      this.#onChange();
    };
    const directory = new ViewerDirectory(this.#viewer);
    const onChange = (): void => remote.outage && giveUp(remote.outage.message);
    const remote: RemoteCluster = new RemoteCluster(location.name, { directory, home: this.#home, onChange });
    signal.addEventListener("abort", () => [remote.cluster, directory].forEach((it) => it.close()));
    try {
      const id = await remote.reach(signal);
      if (id !== location.id) giveUp(`The name ${location.name} has come to stand for another cluster.`);
      else if (!signal.aborted) this.#show(remote.cluster);
    } catch (error) {
      giveUp(messageOf(error));
    }
  }
}
