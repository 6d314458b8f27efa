// What the syncs declare, and the promise about deleting in other clusters as a pure function.
import { difference } from "es-toolkit";
import { configMap, type KubeObject, object } from "../../harness/objects.ts";
import { VALUE } from "../cast.ts";

/** `local` stays in the agent's own cluster. */
export const ROAMING = ["shop", "cart"] as const;
export const SYNCS = [...ROAMING, "local"] as const;
export type SyncName = (typeof SYNCS)[number];
export type Place = "home" | "east" | "west";

export const NAMES = ["one", "two", "three", "four"] as const;
/** Immutable, so that each commit has it deleted and created again. */
const FIXED = "fixed";

export interface Layout {
  version: number;
  owners: Partial<Record<(typeof NAMES)[number], (typeof ROAMING)[number]>>;
}

/** `local` has all that the others lack, so each prune looks like a move to a sync of another cluster. And it has `one` too. */
export function namesOf(sync: SyncName, { owners }: Layout): string[] {
  const taken = NAMES.filter((it) => owners[it] && it !== "one");
  const own = sync === "local" ? difference(NAMES, taken) : NAMES.filter((it) => owners[it] === sync);
  return [`${sync}-anchor`, ...own, ...(sync === "cart" ? [] : [FIXED])];
}

export function manifestOf(name: string, version: number): KubeObject {
  const annotations = { [VALUE]: `${version}`, ...(name === FIXED && { "setpoint.dev/recreate": "true" }) };
  return name === "four"
    ? object("v1", "ServiceAccount", name, {}, { annotations })
    : configMap(name, { version: `${version}` }, { annotations, ...(name === FIXED && { immutable: true }) });
}

export interface Whereabouts {
  /** Where it last converged. */
  from: Place;
  /** Where its settings, its Secret and the address in that lead now. */
  to: Place;
  /** It has led elsewhere since it converged, if only for a moment. */
  hasStrayed?: boolean;
  /** No agent can know of a change at once. This is set from the first status that shows that it does. */
  knows?: "moved" | "removed";
  isApproved?: boolean;
}

export type Fleet = Record<SyncName, Whereabouts>;

/** `live` is the object at the instant of its deletion. */
export function whyNotDelete(
  live: KubeObject,
  place: Place,
  owner: SyncName | undefined,
  fleet: Fleet,
  layout: Layout,
) {
  if (!owner) return "it is no member";
  const { from, to, knows, isApproved } = fleet[owner];
  if (knows === "removed") return "its cluster has been removed";
  if (!isApproved && (place !== from || (knows && to !== from))) return "nobody has approved the change of cluster";
  const { name, annotations } = live.metadata;
  if (name === FIXED && annotations[VALUE] !== `${layout.version}`) return undefined;
  const isLate = !isApproved && to !== from;
  const isKnownAt = (it: Whereabouts) => it.to === place && (it.from === place || it.knows);
  const isThere = (sync: SyncName) => isKnownAt(fleet[sync]) || (isLate && fleet[sync].from === place);
  const claimant = SYNCS.find((sync) => isThere(sync) && namesOf(sync, layout).includes(name));
  return claimant && `${claimant} declares it there`;
}
