import { compact, sumBy } from "es-toolkit";
import { summarise } from "../applyset/summary.ts";
import { assess, hasHealth, isWorkload } from "../health/assess.ts";
import { isMarkedExempt } from "../health/policy.ts";
import { countOf, numberAt } from "../health/status.ts";
import type { KindInfo } from "../model/desired.ts";
import type { HealthVerdict } from "../model/health.ts";
import { formatRef, kindId } from "../model/identity.ts";
import { listAt, textAt, valueAt, type JsonObject } from "../model/json.ts";
import { count, printable } from "../model/text.ts";
import { isProven } from "../objects/hash.ts";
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
  return isProven(setId, live) && !live.controller ? observe(object, kind, undefined) : undefined;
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
    ...(kindId(kind) === "Pod" && { containers: containersOf(object) }),
  });
  const { verdict, later } = assess(kind, object);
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

/** A running agent knows the sync's health rules and its secrets, so its word stands above ours. Any other is stale. */
export function asReported(nodes: readonly TreeNode[], view: SyncView | undefined): readonly TreeNode[] {
  if (!view?.health || !hasAgent(view)) return nodes;
  const { unhealthy, counts, activity, hasHealthRules } = view.report;
  const ailments = new Map(unhealthy.map((it) => [it.object, it]));
  const isWhole = activity !== "syncing" && (counts.unhealthy ?? 0) <= unhealthy.length;
  const member = (node: TreeNode): TreeNode => {
    // Here the agent would say the same, but seconds later.
    const isPlain = !hasHealthRules && isWorkload(node);
    if (isPlain && node.health === "Healthy") return node;
    const ailment = ailments.get(formatRef(node));
    if (ailment) return { ...node, health: ailment.health, summary: ailment.why };
    return isWhole && !isPlain && node.health !== "Healthy" ? { ...node, health: undefined } : node;
  };
  // Our summary of a pod stops where a secret could be quoted. The agent's goes on, with secrets hidden, but may be older.
  const child = (node: TreeNode): TreeNode => {
    const why = unhealthy.find(({ pod }) => pod?.name === node.name)?.pod?.why;
    return node.health === "Degraded" && why?.startsWith(node.summary) ? { ...node, summary: why } : node;
  };
  return nodes.map((node) => (node.parent === undefined ? member(node) : child(node)));
}
