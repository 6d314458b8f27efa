import { Mutex } from "es-toolkit";
import { isAutoRollback, isSuspended } from "../applyset/marks.ts";
import { Members } from "../applyset/members.ts";
import { Parent, type ParentPlace } from "../applyset/parent.ts";
import type { KnownSync } from "../applyset/parents.ts";
import { Search } from "../applyset/search.ts";
import type { Fleet } from "../claims/fleet.ts";
import { core } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { statusName } from "../model/names.ts";
import { isAllowed, type Tenancy } from "../model/tenancy.ts";
import { isSameTenant, type Traits } from "../settings/renames.ts";
import type { WholeState } from "../state/reducer.ts";
import { stateIn } from "../status/document.ts";
import { MemberSet, type SharedCluster } from "../target/member-set.ts";

interface Place extends ParentPlace {
  readonly agent: string | undefined;
  readonly watch: boolean;
  readonly fleet: () => Fleet;
}

/** A sync as its status tells of it. */
export interface Former extends WholeState {
  readonly known: KnownSync;
  readonly traits: Traits;
}

/** The syncs that have a status, and that nothing declares any longer. */
export class EndedSyncs {
  readonly #place: Place;
  readonly #turns = new Map<string, Mutex>();

  constructor(place: Place) {
    this.#place = place;
  }

  /** Whether this agent ran it, and all that could declare it has been read and does not. */
  has({ name, agent }: KnownSync): boolean {
    return agent !== undefined && agent === this.#place.agent && this.#place.fleet().lacks(name) === true;
  }

  /** Whether its controller has also let go of the status. A command has none for it. */
  hasStopped({ lease, declaredBy }: KnownSync): boolean {
    return lease === undefined || declaredBy === undefined || !this.#place.watch;
  }

  /** Whether a sync with this tenancy may take over members of it. */
  async yieldsTo(known: KnownSync, tenancy: Tenancy): Promise<boolean> {
    if (!this.has(known) || !this.hasStopped(known) || isSteered(known)) return false;
    const former = await this.read(known, { signal: this.#place.signal });
    return former !== undefined && mayInherit(tenancy, former);
  }

  async read(known: KnownSync, call: Call): Promise<Former | undefined> {
    const { cluster, namespace } = this.#place;
    const stored = await cluster.api.get(core("configmaps", namespace, statusName(known.name)), call);
    if (!stored) return undefined;
    const { record, progress } = stateIn(stored, { source: { repo: "", path: "" }, settingsHash: "" });
    const traits = {
      origin: known.declaredBy ?? known.wasDeclaredBy,
      tenancy: record.tenancy,
      source: progress.source,
      targetNamespace: record.scopeSettings?.targetNamespace,
      renderSettings: record.renderSettings,
      declared: { name: known.name, settingsHash: progress.settingsHash },
    };
    return { known, record, progress, traits };
  }

  /** Its members are listed apart, since adding a set to the shared index has every running sync's kinds listed again. */
  membersOf({ name, setId }: Pick<KnownSync, "name" | "setId">, tenancy: Tenancy, where: SharedCluster): MemberSet {
    const { cluster, home, namespace, hashKey, syncNames, signal } = where;
    const members = new Members(cluster, [setId], false);
    const search = new Search(cluster, members.selector);
    return new MemberSet({ cluster, home, namespace, search, hashKey, syncNames, signal, members }, name, tenancy);
  }

  isBusyWith(name: string): boolean {
    return this.#turns.has(name);
  }

  /** The status's Lease keeps other processes out, and this takes turns within ours. It resigns afterwards. */
  async withStatus<T>(name: string, work: (parent: Parent) => Promise<T>): Promise<T> {
    const turn = this.#turns.get(name) ?? new Mutex();
    this.#turns.set(name, turn);
    await turn.acquire();
    const parent = new Parent(name, this.#place);
    try {
      await parent.ready();
      return await work(parent);
    } finally {
      parent.close();
      await parent.resign({ signal: this.#place.signal }).finally(() => {
        turn.release();
        if (!turn.isLocked) this.#turns.delete(name);
      });
    }
  }
}

/** Someone has asked that its members stay as they are. */
export function isSteered({ controls }: Pick<KnownSync, "controls">): boolean {
  return isSuspended(controls) || (controls.pin !== undefined && !isAutoRollback(controls));
}

export function mayInherit(heir: Tenancy, { record }: Former): boolean {
  return isSameTenant(record.tenancy, heir) && record.scope.namespaces.every((it) => isAllowed(heir, it));
}
