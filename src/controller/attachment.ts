import { noop } from "es-toolkit";
import type { Call } from "../kube/client.ts";
import type { Scope } from "../model/desired.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { isIn } from "../state/move.ts";
import { EVERY_GROUP } from "../state/record.ts";
import type { SetParent, StatusStore } from "../status/store.ts";
import type { Destination } from "./destination.ts";
import type { HeldDestination } from "./destinations.ts";

/** One sync's standing in its cluster: whether that answers, is the one that its record speaks of, and lets it write the set. */
export class Attachment implements SetParent {
  readonly destination: Destination;
  readonly #sync: string;
  readonly #onChange: () => void;
  readonly #stops: (() => void)[];
  #isEntered = false;
  #isSubscribed = false;

  /** `onChange` is called when the cluster is lost or back, or someone else has changed the set's parent there. */
  constructor(sync: string, { destination, release }: HeldDestination, onChange: () => void) {
    this.destination = destination;
    this.#sync = sync;
    this.#onChange = onChange;
    this.#stops = [release, ...(destination.remote ? [destination.listen(onChange)] : [])];
  }

  /** Why nothing may be written, or be taken for known of the members. */
  get obstacle(): SyncError | undefined {
    const { outage, remote } = this.destination;
    if (outage) return outage;
    if (remote && !this.#isEntered)
      return new SyncError("WriterBusy", "its cluster has yet to answer.", { retry: true });
    return this.#refusal;
  }

  get #refusal(): SyncError | undefined {
    const { parents } = this.destination.arrival ?? {};
    return parents?.all.refusalOf(this.#sync, parents.home);
  }

  /** Makes the record that of the cluster which answers. Gives what stands in the way, if anything. */
  async enter(store: StatusStore, signal: AbortSignal): Promise<SyncError | undefined> {
    const { remote, cluster: connection } = this.destination;
    try {
      const { cluster, parents } = await this.destination.reach(signal);
      if (parents && !this.#isSubscribed) this.#stops.push(parents.all.subscribe(this.#sync, this.#onChange));
      this.#isSubscribed = true;
      const isMove = !isIn(store.state.record, cluster);
      const reached = cluster && { id: cluster.id, server: connection.location.server, secret: remote?.secret };
      store.dispatch({ type: "ClusterReached", cluster, reached });
      if (isMove) this.destination.search.forget();
      this.#isEntered = true;
    } catch (error) {
      signal.throwIfAborted();
      return this.destination.outage ?? asSyncError(error);
    }
    const refusal = this.#refusal;
    // Guard: what another agent has added to the set meanwhile is held, like any member that a search finds.
    if (refusal) store.dispatch({ type: "MembersFound", found: { members: [], unsearched: [EVERY_GROUP] } });
    return refusal;
  }

  shows(scope: Scope): boolean {
    const { parents } = this.destination.arrival ?? {};
    return parents?.all.shows(this.#sync, parents.home, scope) ?? true;
  }

  async widen(scope: Scope, call: Call): Promise<void> {
    const { parents } = this.destination.arrival ?? {};
    await parents?.all.write(this.#sync, parents.home, scope, call);
  }

  /** A parent that lists too much does no harm, and the next pass puts it right. */
  async narrow(scope: Scope, call: Call): Promise<void> {
    if (!this.obstacle && scope.kinds.length > 0) await this.widen(scope, call).catch(noop);
  }

  close(): void {
    for (const stop of this.#stops.splice(0)) stop();
  }
}
