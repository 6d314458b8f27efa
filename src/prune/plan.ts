import { hold, judge, type GuardFacts, type PruneVerdict } from "../guards/guards.ts";
import type { SyncPolicy } from "../model/desired.ts";
import { tagOf } from "../model/digest.ts";
import { describeHold, heldFor, heldIdOf, type ConfigNeed, type Hold } from "../model/hold.ts";
import { keyOf, type ObjectRef } from "../model/identity.ts";
import type { Live } from "../model/live.ts";
import { isConfig } from "../objects/config-use.ts";
import { contains, isContainer } from "../objects/containers.ts";
import { isCustomResource } from "../objects/stages.ts";
import { HELD_EARLIER, type Holds } from "../state/record.ts";

export interface PruneFacts extends GuardFacts {
  readonly policy: Pick<SyncPolicy, "prune" | "protectKinds" | "pruneLimit">;
  readonly holds: Holds;
  /** For the ConfigMaps and Secrets that a declared workload cannot start without, by key. */
  readonly needs: ReadonlyMap<string, ConfigNeed>;
  /** For a Namespace or CRD, by key: a sync that uses it, and is being removed itself. */
  readonly usedUntilRemoved?: ReadonlyMap<string, string>;
  /** Tags of the members whose deletion was decided or approved, and only waits for others to go first. */
  readonly waiting?: ReadonlySet<number>;
  /** How many members there were before this commit. */
  readonly memberCount: number;
  /** A reason to think that the members dropped out by mistake. */
  readonly suspicion: string | undefined;
  /** The keys of those that have a successor in Git, and so have not dropped out by mistake. */
  readonly superseded?: ReadonlySet<string> | undefined;
  /** Whether some kind could not be listed, so that there may be stale members out of sight. */
  readonly isPartial: boolean;
  readonly applyFailed: boolean;
  /** The declared objects whose kind the cluster does not serve. */
  readonly unserved?: readonly ObjectRef[];
  readonly approval: string | undefined;
  /** What the same approval covers in other clusters. */
  readonly heldElsewhere?: readonly { readonly uid: string; readonly approvable: boolean }[];
}

export interface Ruling {
  readonly live: Live;
  readonly verdict: PruneVerdict;
}

export interface PrunePlan {
  readonly rulings: readonly Ruling[];
  readonly holds: Holds;
  readonly isApproved?: boolean;
  /** Tags of the members that go as soon as nothing needs them. They have been counted against `pruneLimit`. */
  readonly waiting?: readonly number[];
}

const ALWAYS_ALLOWED = 10;

export function planPrune(stale: readonly Live[], facts: PruneFacts): PrunePlan {
  const wasHeld = (live: Live): boolean => facts.holds.tags.has(tagOf(keyOf(live))) && !isWaiting(live, facts);
  const judged = stale.map((live) => ({ live, verdict: judge(live, facts) }));
  // Guard: a hold lasts until it is approved.
  const remembered = holdDeletes(judged, (live) =>
    wasHeld(live) ? { code: "HeldEarlier", because: facts.holds.because } : undefined,
  );
  const blanket: Hold | undefined =
    facts.suspicion === undefined ? overLimit(remembered, facts) : { code: "Suspected", because: facts.suspicion };
  const blanketFor = (live: Live): Hold | undefined => (facts.superseded?.has(keyOf(live)) ? undefined : blanket);
  const covered = holdDeletes(remembered, blanketFor);
  const guarded = sparingContents(sparingPasswords(sparingOperators(covered, wasHeld), wasHeld, facts), facts);
  const lasting = guarded.filter(
    ({ live, verdict }) => verdict.do === "hold" || blanketFor(live) !== undefined || wasHeld(live),
  );
  const certain = holdDeletes(untilRemoved(whileNeeded(guarded, facts), facts), (live) =>
    untilReadable(live, stale, facts),
  );
  // Guard: nothing is pruned after a failed apply.
  const postponed = facts.applyFailed ? untilApplied(certain) : certain;
  const proposed = facts.applyFailed ? sparingMisspelt(postponed, facts) : postponed;
  const held = proposed.flatMap(({ live, verdict }) => (verdict.do === "hold" ? { ...verdict, uid: live.uid } : []));
  const isApproved =
    facts.approval !== undefined &&
    // Guard: an approval counts only for the holds that it names.
    facts.approval === heldIdOf([...held, ...(facts.heldElsewhere ?? [])]);
  const earlier = lasting.some(({ live }) => wasHeld(live)) ? facts.holds.because : HELD_EARLIER;
  return {
    isApproved,
    rulings: isApproved ? approve(proposed) : proposed,
    holds: {
      tags: new Set([
        ...lasting.map(({ live }) => tagOf(keyOf(live))),
        // Guard: a hold lasts while its member may be of a kind that cannot be listed.
        ...(facts.isPartial ? facts.holds.tags : []),
      ]),
      because: blanket ? describeHold(blanket) : earlier,
    },
    waiting: guarded
      .filter(({ live, verdict }) => verdict.do === "delete" && facts.needs.has(keyOf(live)))
      .map(({ live }) => tagOf(keyOf(live))),
  };
}

/** Replaces the verdicts for which `instead` has another. */
function overrule(rulings: readonly Ruling[], instead: (ruling: Ruling) => PruneVerdict | undefined): Ruling[] {
  return rulings.map((ruling) => ({ live: ruling.live, verdict: instead(ruling) ?? ruling.verdict }));
}

function holdDeletes(rulings: readonly Ruling[], holdFor: (live: Live) => Hold | undefined): Ruling[] {
  return overrule(rulings, ({ live, verdict }) => {
    const why = verdict.do === "delete" ? holdFor(live) : undefined;
    return why && hold(why);
  });
}

/** At once, or by an approval. */
function couldGo(verdict: PruneVerdict): boolean {
  return verdict.do === "delete" || (verdict.do === "hold" && verdict.approvable);
}

function isWaiting(live: Live, { waiting }: PruneFacts): boolean {
  return waiting?.has(tagOf(keyOf(live))) ?? false;
}

function overLimit(rulings: readonly Ruling[], facts: PruneFacts): Hold | undefined {
  const { memberCount, policy } = facts;
  const deletes = rulings.filter(({ live, verdict }) => verdict.do === "delete" && !isWaiting(live, facts)).length;
  const members = Math.max(memberCount, deletes);
  // Guard: more deletions than pruneLimit allows are held.
  const isOver = deletes > ALWAYS_ALLOWED && deletes * 100 > members * Number.parseFloat(policy.pruneLimit);
  return isOver ? { code: "OverLimit", deletes, members, limit: policy.pruneLimit } : undefined;
}

/** What leaves with a held custom resource may be the operator without which its finalizers would never clear. */
function sparingOperators(rulings: readonly Ruling[], wasHeld: (live: Live) => boolean): Ruling[] {
  const resource = rulings.find(
    ({ live, verdict }) => verdict.do === "hold" && live.hasFinalizers && isCustomResource(live) && !wasHeld(live),
  )?.live;
  // Guard: the operator of a held custom resource is held with it.
  const reason: Hold | undefined = resource && { code: "FinalizersMayNeedIt", of: resource };
  return holdDeletes(rulings, (live) => (isCustomResource(live) ? undefined : reason));
}

/** Data that is held is of no use without the password that it was set up with. */
function sparingPasswords(rulings: readonly Ruling[], wasHeld: (live: Live) => boolean, facts: PruneFacts): Ruling[] {
  const owners = rulings.filter(
    ({ live, verdict }) => verdict.do === "hold" && facts.ownsStorage.has(keyOf(live)) && !wasHeld(live),
  );
  const byNamespace = new Map(owners.map(({ live }) => [live.namespace, live]));
  return holdDeletes(rulings, (live) => {
    // Guard: the password of held data is held with it.
    const owner = isConfig(live) ? byNamespace.get(live.namespace) : undefined;
    return owner && { code: "DataMayNeedIt", of: owner };
  });
}

/** A Namespace or CRD would take along the members that the guards have just spared. */
function sparingContents(rulings: readonly Ruling[], { defines }: PruneFacts): Ruling[] {
  const spared = rulings.filter(({ live, verdict }) => verdict.do !== "delete" && !live.terminating);
  const yields = ({ verdict }: Ruling): boolean => verdict.do === "release" || couldGo(verdict);
  return overrule(rulings, ({ live, verdict }) => {
    if (!isContainer(live) || !couldGo(verdict)) return undefined;
    const inside = spared.filter((other) => contains(live, other.live, defines));
    const tenant =
      inside.find((other) => !yields(other)) ?? inside.find((other) => other.verdict.do === "release") ?? inside[0];
    // Guard: a Namespace or CRD goes only if it contains no spared member.
    if (!tenant) return undefined;
    return hold({ code: "ContainsSpared", member: tenant.live, mayGo: yields(tenant) });
  });
}

/** It comes before any hold that an approval would lift. */
function whileNeeded(rulings: readonly Ruling[], { needs }: PruneFacts): Ruling[] {
  return overrule(rulings, ({ live, verdict }) => {
    // Guard: configuration stays while a declared workload needs it.
    const need = needs.get(keyOf(live));
    if (!need || !couldGo(verdict)) return undefined;
    // Some operators write into the Secret that they find, and others wait until it has been deleted.
    const isTakenOver = need.maker && live.managers.some((manager) => !manager.startsWith("kubectl"));
    return isTakenOver ? { do: "release" } : hold({ code: "StillNeeded", ...need });
  });
}

/** One that is free to go needs no person for that: it only waits. */
function untilRemoved(rulings: readonly Ruling[], { usedUntilRemoved }: PruneFacts): Ruling[] {
  return overrule(rulings, ({ live, verdict }) => {
    // Guard: a Namespace or CRD outlasts a sync that is being removed from it.
    const sync = usedUntilRemoved?.get(keyOf(live));
    if (sync === undefined || !couldGo(verdict)) return undefined;
    if (verdict.do === "delete") return { do: "leave", reason: `waiting for the sync ${sync} to be removed` };
    return hold({ code: "InUse", sync, object: undefined });
  });
}

function untilReadable(live: Live, stale: readonly Live[], facts: PruneFacts): Hold | undefined {
  const { inDoubt, isPartial, defines } = facts;
  // Guard: a Namespace or CRD is held while some kind cannot be listed.
  if (isPartial && isContainer(live)) return { code: "KindUnlisted" };
  // A tenant's sync may declare what is in a Namespace, though not the Namespace itself.
  const contents = isContainer(live) && inDoubt?.size ? stale.filter((it) => contains(live, it, defines)) : [];
  // Guard: what may have moved to a sync that cannot be read is held.
  const heir = [live, ...contents].map((it) => inDoubt?.get(keyOf(it))).find((it) => it !== undefined);
  return heir && { code: "MayHaveMoved", ...heir };
}

/** Listed as held, since a stale member may have the very port or host name that its replacement was refused for. */
function untilApplied(rulings: readonly Ruling[]): Ruling[] {
  const held = heldFor({ code: "ApplyFailed" });
  return overrule(rulings, ({ verdict }) => {
    if (verdict.do === "delete") return { do: "hold", ...held };
    return verdict.do === "release" ? { do: "leave", reason: held.reason } : undefined;
  });
}

/** With a typo in `apiVersion` or `kind`, the running object looks stale, and deleting it would free nothing. */
function sparingMisspelt(rulings: readonly Ruling[], { unserved = [] }: PruneFacts): Ruling[] {
  const byPlace = new Map(
    unserved.flatMap((ref) => [`${ref.namespace}/${ref.name}`, `/${ref.name}`].map((place) => [place, ref] as const)),
  );
  return overrule(rulings, ({ live, verdict }) => {
    const twin = byPlace.get(`${live.namespace}/${live.name}`);
    // Guard: no approval deletes an object whose kind is misspelt in Git.
    if (!twin || verdict.do !== "hold") return undefined;
    return hold({ code: "KindMisspelt", declared: twin });
  });
}

function approve(rulings: readonly Ruling[]): Ruling[] {
  return overrule(rulings, ({ verdict }) => {
    if (verdict.do !== "hold") return undefined;
    // Guard: some holds cannot be approved.
    if (!verdict.approvable) return undefined;
    return { do: "delete" };
  });
}
