// What a sync has left behind in the clusters that it deployed to before. All of it is held, and an approval ends it.

import type { Call } from "../kube/client.ts";
import { HOME, setRefIn } from "../model/cluster.ts";
import { asSyncError } from "../model/errors.ts";
import { heldFor, heldIdOf } from "../model/hold.ts";
import type { Live } from "../model/live.ts";
import { statusName } from "../model/names.ts";
import { only, type Outcome, type OutcomeOf } from "../model/outcome.ts";
import { setIdOf } from "../objects/hash.ts";
import { outcomeOf } from "../prune/leaving.ts";
import type { PrunePlan, Ruling } from "../prune/plan.ts";
import { prune } from "../prune/prune.ts";
import type { LeftReview } from "../reconcile/prune.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { memoryStore } from "../state/memory-store.ts";
import { emptyRecord, type LeftCluster } from "../state/record.ts";
import type { StatusStore } from "../status/store.ts";
import type { Manager } from "./manager.ts";
import { deleteRemoteParent, inRecordedCluster } from "./recorded-cluster.ts";
import { planRemoval } from "./remove.ts";

interface Leaver {
  readonly manager: Manager;
  readonly settings: SyncSettings;
  readonly store: StatusStore;
}

/** The members in one such cluster. */
interface LeftSet {
  plan(how: "prune" | "release", approval?: string): Promise<PrunePlan>;
  carryOut(how: "prune" | "release", approval?: string): Promise<Outcome[]>;
  forget(): Promise<void>;
}

export async function reviewLeftClusters(leaver: Leaver, call: Call): Promise<LeftReview> {
  const { store } = leaver;
  const reviews = await Promise.all((store.state.record.left ?? []).map((it) => reviewOne(leaver, it, call)));
  const end = async (): Promise<Outcome[]> => {
    const ends = await Promise.all(reviews.map((it) => it.end()));
    const left = ends.flatMap((it) => it.remains ?? []);
    store.dispatch({ type: "LeftClustersPruned", left: left.length > 0 ? left : undefined });
    return ends.flatMap((it) => it.outcomes);
  };
  return { outcomes: reviews.flatMap((it) => it.outcomes), end };
}

async function reviewOne(
  leaver: Leaver,
  left: LeftCluster,
  call: Call,
): Promise<{ outcomes: Outcome[]; end(): Promise<{ outcomes: Outcome[]; remains?: LeftCluster }> }> {
  const cluster = left.cluster?.name ?? HOME;
  const how = leaver.settings.prune === true ? "prune" : "release";
  const placed = (it: Outcome): Outcome => ({ ...it, ref: { ...it.ref, name: `${it.ref.name} in ${cluster}` } });
  const whole = (isReached: boolean): Outcome => ({
    ref: setRefIn(leaver.settings.name, cluster),
    action: "held",
    uid: `${left.cluster?.id} ${isReached}`,
    ...heldFor({ code: "ClusterLeft", cluster, isReached }),
  });
  const plan = await inLeftCluster(leaver, left, call, (set) => set.plan(how)).catch(() =>
    call.signal.throwIfAborted(),
  );
  if (!plan) return { outcomes: [whole(false)], end: () => Promise.resolve({ outcomes: [] }) };

  const shown = (it: PrunePlan): Outcome[] => (heldIn(it).length > 0 ? heldIn(it).map(placed) : [whole(true)]);
  const end = async (set: LeftSet): Promise<{ outcomes: Outcome[]; remains?: LeftCluster }> => {
    const outcomes = await set.carryOut(how, heldIdOf(heldIn(plan)));
    const rest = await set.plan(how);
    if (rest.rulings.some(mayYetGo))
      return {
        outcomes: [...only(outcomes, "pruned", "released", "failed").map(placed), ...shown(rest)],
        remains: left,
      };
    // No sync will be left there to look after what no approval deletes.
    const released = await set.carryOut("release");
    const [failure] = only(released, "failed");
    if (failure) throw failure.error;
    await set.forget();
    return { outcomes: only([...outcomes, ...released], "pruned", "released").map(placed) };
  };
  const failed = (error: unknown): { outcomes: Outcome[]; remains: LeftCluster } => {
    call.signal.throwIfAborted();
    return { outcomes: [{ ref: whole(true).ref, action: "failed", error: asSyncError(error) }], remains: left };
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
  { manager, settings: { name, protectKinds }, store }: Leaver,
  left: LeftCluster,
  call: Call,
  work: (set: LeftSet) => Promise<T>,
): Promise<T> {
  return inRecordedCluster(manager.destinations, { ...left, sync: name }, call, async (where) => {
    const setId = setIdOf(manager.namespace, statusName(name));
    const set = manager.ended.membersOf({ name, setId }, left.tenancy ?? {}, where);
    await where.cluster.discovery.refresh();
    const [unlisted] = (await set.observe(left.scope)).values();
    if (unlisted) throw unlisted;
    const scratch = memoryStore({ record: { ...emptyRecord(), ...left, protectKinds }, progress: store.report });
    const members = (): Live[] => set.stale(left.scope, new Set());
    // Guard: the members in a cluster that a sync has left are held.
    const suspicion = `the sync has left the cluster ${left.cluster?.name ?? HOME}, where this still is`;
    const plan: LeftSet["plan"] = (how, approval) =>
      planRemoval(manager.board, set, scratch.state, members(), { prune: how === "prune", approval, suspicion }, call);
    const parts = { cluster: set.cluster, members: set.members, store: scratch };
    return work({
      plan,
      carryOut: (how, approval) => prune({ ...parts, plan: () => plan(how, approval), inTurn: (_, it) => it() }, call),
      forget: () => deleteRemoteParent(where, name, call),
    }).finally(() => set.members.close());
  });
}
