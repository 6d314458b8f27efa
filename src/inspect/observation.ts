import { compact, omit, sumBy, uniq } from "es-toolkit";
import { summarise } from "../applyset/summary.ts";
import { assess, hasHealth, isWorkload } from "../health/assess.ts";
import { HEALTHY } from "../health/assessment.ts";
import { isMarkedExempt } from "../health/policy.ts";
import { countOf, numberAt } from "../health/status.ts";
import type { KindInfo } from "../model/desired.ts";
import { shortDigest } from "../model/digest.ts";
import type { HealthVerdict } from "../model/health.ts";
import { formatRef, keyOf, kindId, parseKey } from "../model/identity.ts";
import { listAt, textAt, valueAt, type JsonObject } from "../model/json.ts";
import { count, printable } from "../model/text.ts";
import { isProven, unprunedIdOf } from "../objects/hash.ts";
import { isMarkedAsHook } from "../objects/hook-markers.ts";
import type { Report } from "../state/report.ts";
import { hasAgent } from "../steer/exchange.ts";
import type { SyncView } from "../steer/view.ts";
import { containersOf } from "./containers.ts";
import type { TreeNode } from "./tree-node.ts";

/** All that is kept of an object. Labels and annotations are not, since kubectl's hold a Secret's values. */
export interface Observation {
  readonly node: TreeNode;
  /** What it turns into if nothing happens. */
  readonly later: { readonly atMs: number; readonly node: TreeNode } | undefined;
}

/** A controller may have copied our label to its child, which is no member for that. */
export function observeMember(object: JsonObject, kind: KindInfo, setId: string): Observation | undefined {
  const live = summarise(object, kind);
  // The second is a delete hook.
  const isOurs = isProven(setId, live) || isProven(unprunedIdOf(setId), live);
  return isOurs && !live.controller ? observe(object, kind, undefined) : undefined;
}

/** A ReplicaSet of an old revision is left out once it has no pod. */
export function observeOwned(object: JsonObject, kind: KindInfo): Observation | undefined {
  const owner = listAt(object, "metadata", "ownerReferences").find((it) => valueAt(it, "controller") === true);
  const isSpent = kind.kind === "ReplicaSet" && !numberAt(object, "spec", "replicas") && !countOf(object, "replicas");
  return owner && !isSpent ? observe(object, kind, textAt(owner, "uid")) : undefined;
}

function observe(object: JsonObject, kind: KindInfo, parent: string | undefined): Observation {
  const metadata = (key: string): string => textAt(object, "metadata", key) ?? "";
  const nodeWith = (verdict: HealthVerdict): TreeNode => ({
    id: metadata("uid"),
    parent,
    group: kind.group,
    kind: kind.kind,
    namespace: metadata("namespace"),
    name: printable(metadata("name")),
    health: isMarkedExempt(object) || (!hasHealth(kind) && verdict.health === "Healthy") ? undefined : verdict.health,
    summary: verdict.health === "Healthy" ? (SUMMARIES[kindId(kind)]?.(object) ?? "") : withoutQuotedText(verdict.why),
    created: metadata("creationTimestamp"),
    ...(parent === undefined && isMarkedAsHook(object) && { isHook: true }),
    ...(kindId(kind) === "Pod" && { containers: containersOf(object) }),
    ...(kindId(kind) === "Pod" && verdict.health === "Degraded" && { ailment: ailmentOf(verdict.why) }),
  });
  // With no status to wait for, a new Role would pass for a custom resource whose controller is silent.
  const { verdict, later } = assess(kind, object, hasHealth(kind) ? undefined : () => HEALTHY);
  return { node: nodeWith(verdict), later: later && { atMs: later.atMs, node: nodeWith(later.verdict) } };
}

/** A controller's message, or an image's name, may quote a substituted secret, and only the agent knows which. */
function withoutQuotedText(why: string): string {
  return printable(why.replace(/(: (?!it exited)|(?<=the image) ).*/s, ""), 200);
}

function ready(object: JsonObject): string {
  return `${countOf(object, "readyReplicas")} of ${numberAt(object, "spec", "replicas") ?? 1} ready`;
}

function podSummary(object: JsonObject): string {
  const restarts = sumBy(listAt(object, "status", "containerStatuses"), (it) => numberAt(it, "restartCount") ?? 0);
  const node = textAt(object, "spec", "nodeName");
  const phase = textAt(object, "status", "phase");
  return compact([phase, node && ` on ${node}`, restarts > 0 && `, ${count(restarts, "restart")}`]).join("");
}

const SUMMARIES: Readonly<Record<string, (object: JsonObject) => string>> = {
  "Deployment.apps": ready,
  "StatefulSet.apps": ready,
  "ReplicaSet.apps": ready,
  "DaemonSet.apps": (it) => `${countOf(it, "numberReady")} of ${countOf(it, "desiredNumberScheduled")} ready`,
  "Job.batch": (it) => `${countOf(it, "succeeded")} succeeded`,
  Pod: podSummary,
};

function ailmentOf(why: string): string {
  return shortDigest(why.replaceAll(/\s+/g, " "));
}

/** The keys of the hooks that a sync's errors blame. */
export function failedHooksOf(report: Report | undefined): string[] {
  return uniq(report?.errors.flatMap(({ hook }) => hook ?? []) ?? []);
}

/** Stands for a failed hook that is no longer there, so that its failure has a place in the tree. */
export function goneHook(key: string): TreeNode {
  const summary = "it failed, and has been deleted with its pods and their logs";
  const ref = parseKey(printable(key));
  return { ...ref, id: key, parent: undefined, health: "Degraded", summary, created: "", isHook: true, isGone: true };
}

export function asReported(nodes: readonly TreeNode[], view: SyncView | undefined): readonly TreeNode[] {
  return withAgentsWord(nodes, view).map((node) => (node.ailment ? omit(node, ["ailment"]) : node));
}

/** A running agent knows the sync's health rules and its secrets, so its word stands above ours. Any other is stale. */
function withAgentsWord(nodes: readonly TreeNode[], view: SyncView | undefined): readonly TreeNode[] {
  if (!view?.health || !hasAgent(view)) return nodes;
  const { unhealthy, counts, activity, hasHealthRules } = view.report;
  const ailments = new Map(unhealthy.map((it) => [it.object, it]));
  const isWhole = activity !== "syncing" && (counts.unhealthy ?? 0) <= unhealthy.length;
  const member = (node: TreeNode): TreeNode => {
    // Hooks do not count for a sync's health, so its status says nothing of theirs.
    if (node.isHook) return node;
    // Here the agent would say the same, but seconds later.
    const isPlain = !hasHealthRules && isWorkload(node);
    if (isPlain && node.health === "Healthy") return node;
    const ailment = ailments.get(formatRef(node));
    if (ailment) return { ...node, health: ailment.health, summary: ailment.why };
    return isWhole && !isPlain && node.health !== "Healthy" ? { ...node, health: undefined } : node;
  };
  // Our summary of a pod stops where a secret could be quoted. The agent's goes on, with secrets hidden, but may be older.
  // It names one pod of a workload, and its words hold for every pod that ails in the same way.
  const blamed = new Map(unhealthy.flatMap(({ object, pod }) => (pod ? [[podKey(object, pod.name), pod.why]] : [])));
  const whys = new Map<string | undefined, string>([...blamed.values()].map((why) => [ailmentOf(why), why]));
  for (const node of nodes) {
    const why = node.ailment && blamed.get(keyOf(node));
    if (why && !whys.has(node.ailment)) whys.set(node.ailment, why);
  }
  const child = (node: TreeNode): TreeNode => {
    const why = node.health === "Degraded" ? (blamed.get(keyOf(node)) ?? whys.get(node.ailment)) : undefined;
    return why?.startsWith(node.summary) ? { ...node, summary: why } : node;
  };
  return nodes.map((node) => (node.parent === undefined ? member(node) : child(node)));
}

/** `workload` is as a status names it: `Deployment shop/web`. */
function podKey(workload: string, name: string): string {
  return keyOf({ group: "", kind: "Pod", namespace: workload.split(/[ /]/)[1] ?? "", name });
}
