import type { KnownSync } from "../applyset/parents.ts";
import { isSteered } from "../controller/ended.ts";
import { inRecordedCluster } from "../controller/recorded-cluster.ts";
import { planRemoval } from "../controller/removal-plan.ts";
import { predictDeleteHooks } from "../hooks/deletion-facts.ts";
import { DeleteHookStore } from "../hooks/deletion-store.ts";
import { hasReason } from "../model/errors.ts";
import { keyOf } from "../model/identity.ts";
import { objectOf, type Tree, type TreeNode } from "../tree/tree.ts";
import { MemberSet } from "../target/member-set.ts";
import { isNoLongerInterpreted, NOT_INTERPRETED, ORPHANED, RELEASED, removalNote, removalOf } from "./changes.ts";
import { findingOf } from "./dry-run-target.ts";
import type { DryRun } from "./dry-run.ts";
import { deleteHookFinding, type Finding } from "./finding.ts";
import { NO_PAST } from "./past.ts";
import { present } from "./present.ts";
import type { SyncDiff } from "./result.ts";

/** What would become of the members of a sync that is no longer declared. It names them, and shows no content. */
export async function diffRemoval(
  { manager, board }: DryRun,
  known: KnownSync,
  node: TreeNode | undefined,
  now: Tree,
  signal: AbortSignal,
): Promise<SyncDiff> {
  const call = { signal };
  const stated = (["prune", "release"] as const).find((it) => it === known.onRemoval) ?? "orphan";
  const origin = known.declaredBy ?? known.wasDeclaredBy;
  const stays = isNoLongerInterpreted(origin, node, now);
  const settings = (!stays && node?.settings) || ({ onRemoval: stays ? "orphan" : stated, prune: true } as const);
  const removal = isSteered(known) ? "orphan" : removalOf(settings);
  const former = await manager.ended.read(known, call);
  const findings: Finding[] = [];
  const where =
    former &&
    (await inRecordedCluster(manager.destinations, { ...former.record, sync: known.name }, call, (it) =>
      Promise.resolve(it),
    ).catch((error: unknown) => {
      if (!hasReason(error, "ClusterNotFound")) throw error;
    }));
  if (former && where) {
    const { scope, tenancy = {} } = former.record;
    const set = new MemberSet(where, known.name, tenancy);
    where.members.addSet(set.setId);
    await set.cluster.discovery.refresh();
    const [unlisted] = (await set.observe(scope)).values();
    if (unlisted) throw unlisted;
    const members = set.stale(scope, new Set());
    const asked = { prune: true, approval: undefined, retiredMs: 0 };
    // Whatever the policy, the plan of a prune tells which members another sync takes over.
    const { rulings, holds, takers } = await planRemoval(board, set, former, members, asked, call);
    for (const ruling of rulings) {
      const [ref, taker] = [ruling.live, takers?.get(keyOf(ruling.live))];
      if (taker) findings.push({ ref, action: "leave", reason: `left for the sync ${taker} to take over` });
      else if (removal === "orphan") findings.push({ ref, action: "leave", reason: ORPHANED });
      else if (removal === "release" || ruling.verdict.do === "release")
        findings.push({ ref, action: "release", reason: RELEASED });
      else findings.push(findingOf(ruling, holds));
    }
    if (removal === "prune" && former.record.hasDeleteHooks) {
      const saved = await new DeleteHookStore(manager.cluster.api, manager.namespace, known.name).read(call);
      const view = { cluster: set.cluster, members: set.members, setId: set.setId, desired: new Map(), call };
      findings.push(...(await predictDeleteHooks(saved?.hooked ?? [], rulings, {}, view)).map(deleteHookFinding));
    }
  }
  const caveats = [
    former !== undefined && !where && "Its cluster has been removed or replaced, so its objects stay as they are.",
    isSteered(known) && "It is suspended or pinned, so it would stay as an orphan.",
    known.agent === undefined &&
      "No agent has run it, and only an agent retires a sync. End it with `setpoint remove`.",
  ];
  return {
    sync: known.name,
    object: origin && objectOf({ origin, settings: node?.settings }),
    declaredBy: node?.parent,
    change: "removed",
    onRemoval: settings.onRemoval,
    notes: [stays ? NOT_INTERPRETED : removalNote(settings), ...caveats.filter((it) => it !== false)],
    errors: [],
    objects: present(findings, [], NO_PAST),
    unchanged: 0,
  };
}
