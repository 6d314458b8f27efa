// What a sync has left behind in the clusters that it deployed to before. All of it is held, and an approval ends it.

import type { Call } from "../kube/client.ts";
import { HOME, setRefIn } from "../model/cluster.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { heldFor, heldIdOf, type Hold } from "../model/hold.ts";
import type { Live } from "../model/live.ts";
import { statusName } from "../model/names.ts";
import { only, type Outcome, type OutcomeOf } from "../model/outcome.ts";
import { setIdOf } from "../objects/hash.ts";
import { outcomeOf } from "../prune/leaving.ts";
import type { PrunePlan, Ruling } from "../prune/plan.ts";
import { prune } from "../prune/prune.ts";
import type { LeftReview, LeftTerms } from "../reconcile/prune.ts";
import { memoryStore } from "../state/memory-store.ts";
import { emptyRecord, type LeftCluster } from "../state/record.ts";
import type { StatusStore } from "../status/store.ts";
import type { Manager } from "./manager.ts";
import { deleteRemoteParent, inRecordedCluster } from "./recorded-cluster.ts";
import { planRemoval } from "./removal-plan.ts";

interface Leaver {
  readonly manager: Manager;
  readonly sync: string;
  readonly store: StatusStore;
}

/** The members in one such cluster. */
interface LeftSet {
  plan(how: "prune" | "release", approval?: string): Promise<PrunePlan>;
  carryOut(how: "prune" | "release", approval?: string): Promise<Outcome[]>;
  /** Releases all that is left, and deletes the parent. Throws unless all of that is done. */
  release(): Promise<Outcome[]>;
}

export async function reviewLeftClusters(leaver: Leaver, terms: LeftTerms, call: Call): Promise<LeftReview> {
  const { store } = leaver;
  const reviews = await Promise.all((store.state.record.left ?? []).map((it) => reviewOne(leaver, it, terms, call)));
  const end = async (): Promise<Outcome[]> => {
    const ends = await Promise.all(reviews.map((it) => it.end()));
    const left = ends.flatMap((it) => it.remains ?? []);
    store.dispatch({ type: "LeftClustersPruned", left: left.length > 0 ? left : undefined });
    return ends.flatMap((it) => it.outcomes);
  };
  return { outcomes: reviews.flatMap((it) => it.outcomes), end };
}

/** For a sync that goes. What cannot be reached is listed as retained. */
export async function releaseLeftClusters(leaver: Leaver, call: Call): Promise<Outcome[]> {
  const releaseOne = (left: LeftCluster): Promise<Outcome[]> =>
    inLeftCluster(leaver, left, call, (set) => set.release()).then(
      (outcomes) => outcomes.map((it) => placedIn(left, it)),
      (error: unknown) => {
        call.signal.throwIfAborted();
        const reason = `its members stay as they are. ${asSyncError(error).message}`;
        return [{ ref: setRefIn(leaver.sync, nameOf(left)), action: "retained", reason }];
      },
    );
  return (await Promise.all((leaver.store.state.record.left ?? []).map(releaseOne))).flat();
}

function nameOf({ cluster }: LeftCluster): string {
  return cluster?.name ?? HOME;
}

function placedIn(left: LeftCluster, outcome: Outcome): Outcome {
  return { ...outcome, ref: { ...outcome.ref, name: `${outcome.ref.name} in ${nameOf(left)}` } };
}

async function reviewOne(
  leaver: Leaver,
  left: LeftCluster,
  { how, isOnlyCopy }: LeftTerms,
  call: Call,
): Promise<{ outcomes: Outcome[]; end(): Promise<{ outcomes: Outcome[]; remains?: LeftCluster }> }> {
  const [cluster, ref] = [nameOf(left), setRefIn(leaver.sync, nameOf(left))];
  const placed = (it: Outcome): Outcome => placedIn(left, it);
  const whole = (hold: Hold): Outcome => ({
    ref,
    action: "held",
    uid: `${left.cluster?.id} ${hold.code}`,
    ...heldFor(hold),
  });
  const plan = await inLeftCluster(leaver, left, call, (set) => set.plan(how)).catch(asSyncError);
  call.signal.throwIfAborted();
  if (plan instanceof SyncError) {
    const outcomes = [whole({ code: "ClusterOutOfReach", cluster, reason: plan.reason })];
    return { outcomes, end: () => Promise.resolve({ outcomes: [] }) };
  }
  // Guard: the former cluster keeps all while the new one lacks some of it.
  if (isOnlyCopy && heldIn(plan).length > 0) {
    const outcomes = [whole({ code: "OnlyCopy", cluster })];
    return { outcomes, end: () => Promise.resolve({ outcomes, remains: left }) };
  }

  const shown = (it: PrunePlan): Outcome[] =>
    heldIn(it).length > 0 ? heldIn(it).map(placed) : [whole({ code: "ClusterLeft", cluster })];
  const end = async (set: LeftSet): Promise<{ outcomes: Outcome[]; remains?: LeftCluster }> => {
    const outcomes = await set.carryOut(how, heldIdOf(heldIn(plan)));
    const rest = await set.plan(how);
    if (rest.rulings.some(mayYetGo))
      return {
        outcomes: [...only(outcomes, "pruned", "released", "failed").map(placed), ...shown(rest)],
        remains: left,
      };
    // No sync will be left there to look after what no approval deletes.
    const released = await set.release();
    return { outcomes: only([...outcomes, ...released], "pruned", "released").map(placed) };
  };
  const failed = (error: unknown): { outcomes: Outcome[]; remains: LeftCluster } => {
    call.signal.throwIfAborted();
    return { outcomes: [{ ref, action: "failed", error: asSyncError(error) }], remains: left };
  };
  return {
    outcomes: shown(plan),
    end: () => inLeftCluster(leaver, left, call, end).catch(failed),
  };
}

function heldIn({ rulings }: PrunePlan): OutcomeOf<"held">[] {
  return only(
    rulings.flatMap((it) => outcomeOf(it, Date.now()) ?? []),
    "held",
  );
}

/** It was refused, or waits for others to go first. */
function mayYetGo({ live, verdict }: Ruling): boolean {
  return !live.terminating && (verdict.do === "hold" ? verdict.approvable : verdict.do === "leave");
}

function inLeftCluster<T>(
  { manager, sync, store }: Leaver,
  left: LeftCluster,
  call: Call,
  work: (set: LeftSet) => Promise<T>,
): Promise<T> {
  const [name, { protectKinds }] = [left.sync ?? sync, store.state.record];
  return inRecordedCluster(manager.destinations, { ...left, sync: name }, call, async (where) => {
    const setId = setIdOf(manager.namespace, statusName(name));
    const set = manager.ended.membersOf({ name, setId }, left.tenancy ?? {}, where);
    await where.cluster.discovery.refresh();
    const [unlisted] = (await set.observe(left.scope)).values();
    if (unlisted) throw unlisted;
    const scratch = memoryStore({ record: { ...emptyRecord(), ...left, protectKinds }, progress: store.report });
    const members = (): Live[] => set.stale(left.scope, new Set());
    // Guard: the members in a cluster that a sync has left are held.
    const suspicion = `the sync has left the cluster ${nameOf(left)}, where this still is`;
    const plan: LeftSet["plan"] = (how, approval) =>
      planRemoval(manager.board, set, scratch.state, members(), { prune: how === "prune", approval, suspicion }, call);
    const parts = { cluster: set.cluster, members: set.members, store: scratch };
    const carryOut: LeftSet["carryOut"] = (how, approval) =>
      prune({ ...parts, plan: () => plan(how, approval), inTurn: (_, it) => it() }, call);
    const release = async (): Promise<Outcome[]> => {
      const outcomes = await carryOut("release");
      const [failure] = only(outcomes, "failed");
      if (failure) throw failure.error;
      await deleteRemoteParent(where, name, call);
      return outcomes;
    };
    return work({ plan, carryOut, release }).finally(() => set.members.close());
  });
}
