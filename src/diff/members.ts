import { isEqual } from "es-toolkit";
import pMap from "p-map";
import type { Applier } from "../apply/applier.ts";
import { failure } from "../apply/refusal.ts";
import { serves } from "../apply/served.ts";
import { listFailureOf, type ListFailures } from "../applyset/observe.ts";
import type { ClaimBoard } from "../claims/board.ts";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { addressOf } from "../kube/discovery.ts";
import { hasCode, isInvalid, OutsideAllowedNamespaces } from "../kube/errors.ts";
import { MOST_IN_FLIGHT } from "../kube/throttle.ts";
import type { Desired } from "../model/desired.ts";
import { asSyncError } from "../model/errors.ts";
import { CRD, formatRef, kindId, type ObjectRef } from "../model/identity.ts";
import { formatOrigin } from "../model/manifest.ts";
import type { Drift, Outcome } from "../model/outcome.ts";
import { declaredBy } from "../objects/body.ts";
import { definedKind } from "../objects/placement.ts";
import { inStages } from "../objects/stages.ts";
import { DryRunApi, refuseWrite, type Effect } from "./dry-run-api.ts";
import { withoutNoise, type Finding } from "./finding.ts";

/** What a dry run knows beside the cluster's answers. */
export interface DryRunFacts {
  readonly board: Pick<ClaimBoard, "askOwner">;
  /** Whether the object's hash is a guess, and so says nothing about a change. */
  isGuessing(ref: ObjectRef): boolean;
  /** The namespaces and kinds that the agent, or another sync of an interpreted tree, would bring about. */
  readonly coming: Pending;
}

/** What one sync's objects are tried out with. */
export interface Trial {
  readonly cluster: Cluster;
  readonly applier: Applier;
  readonly targetNamespace: string;
  readonly facts: DryRunFacts;
}

/** What earlier stages would have brought about, which a dry run cannot see. */
export interface Pending {
  readonly names: Set<string>;
  readonly kinds: Set<string>;
}

/** Dry-runs each object that the planner would touch. Those that come out as they are give no finding. */
export async function dryRunMembers(
  trial: Trial,
  members: readonly Desired[],
  unlisted: ListFailures,
  call: Call,
): Promise<Finding[]> {
  const unsettled = members.filter((it) => trial.applier.plan(it).do !== "nothing");
  const { names, kinds } = trial.facts.coming;
  const pending: Pending = { names: new Set([trial.targetNamespace, ...names]), kinds: new Set(kinds) };
  const attempt = { ...call, fence: refuseWrite, sinceMs: performance.now() };
  const tryOut = async (desired: Desired): Promise<Finding[]> => {
    const subject = { ref: desired, manifest: desired.manifest };
    const unknown = listFailureOf(unlisted, desired);
    if (unknown) return [{ ...subject, action: "unchecked", reason: unknown.message }];
    const found = await trial.applier.converge(desired, attempt).then(
      (outcome) => describe(outcome, desired, effectOf(trial, desired)),
      (error: unknown) => explain(error, desired, trial, pending),
    );
    call.signal.throwIfAborted();
    return found ? [{ ...subject, ...found }] : [];
  };
  let findings: Finding[] = [];
  for (const stage of inStages(unsettled)) {
    const found = (await pMap(stage, tryOut, { concurrency: MOST_IN_FLIGHT })).flat();
    for (const { ref, action, manifest } of found) {
      if (action === "create" || action === "repair") pending.names.add(ref.name);
      if (manifest && kindId(ref) === CRD && action !== "refuse") pending.kinds.add(definedKind(manifest));
    }
    findings = [...findings, ...found];
  }
  return findings;
}

type Found = Omit<Finding, "ref" | "manifest">;

function effectOf({ cluster }: Trial, desired: Desired): Effect {
  const kind = cluster.discovery.kind(kindId(desired));
  return kind && cluster.api instanceof DryRunApi ? cluster.api.effectOf(addressOf(kind, desired)) : {};
}

export function declared({ manifest, namespace }: Desired): Pick<Found, "after"> {
  return { after: declaredBy(manifest, namespace) };
}

function describe(outcome: Outcome, desired: Desired, { before, after }: Effect): Found | undefined {
  const isSame = before && after && isEqual(withoutNoise(before), withoutNoise(after));
  switch (outcome.action) {
    case "created":
      return { action: "create", ...declared(desired) };
    case "recreated":
      return { action: "recreate", reason: "an immutable field changes, so it is deleted first", before, after };
    case "adopted":
      return { action: "adopt", reason: "it exists, and is not yet a member", before, after };
    case "repaired":
      return { action: "repair", reason: causeOf(outcome.drift), before, ...(before ? { after } : declared(desired)) };
    case "drifted":
      return { action: "drift", reason: `${causeOf(outcome.drift)}, and drift is only reported`, before, after };
    case "ignored":
      return { action: "leave", reason: outcome.reason };
    default:
      // A dry run leaves the resource version alone, so the outcome cannot tell an update from none.
      return after && !isSame ? { action: "update", before, after } : undefined;
  }
}

function causeOf({ change, managers }: Drift): string {
  return `it was ${change} in the cluster${managers.length > 0 ? ` by ${managers.join(", ")}` : ""}`;
}

/** What a tenant may not do here, it may not do in a sync either. The caller's own rights say nothing of the agent's. */
export function isCallersLack(error: unknown, { tenant }: Cluster): boolean {
  const { reason, message } = asSyncError(error);
  if (reason !== "Forbidden" || error instanceof OutsideAllowedNamespaces) return false;
  return !tenant?.serviceAccount || message.includes("cannot impersonate");
}

function explain(error: unknown, desired: Desired, trial: Trial, pending: Pending): Found {
  const { reason, message } = asSyncError(error);
  const { applier, cluster } = trial;
  const { before } = effectOf(trial, desired);
  const step = applier.plan(desired).do;
  const unproven = (why: string): Found => {
    const note = `no dry run: ${why}`;
    if (!before && (step === "create" || step === "restore"))
      return { action: "create", reason: note, ...declared(desired) };
    return { action: step === "update" && !trial.facts.isGuessing(desired) ? "update" : "unchecked", reason: note };
  };
  const missing = /"([^"]+)" not found/.exec(message)?.[1];
  const isUnserved = !serves(cluster.discovery.kind(kindId(desired)), desired);
  if (pending.kinds.has(kindId(desired)) && (isUnserved || isInvalid(error))) return unproven("its CRD comes first");
  if (missing && hasCode(error, 403, 404) && pending.names.has(missing)) return unproven(`${missing} is created first`);
  if (isCallersLack(error, cluster) || /does not support dry run/.test(message)) return unproven(message);
  const outcome = failure(desired, error, String);
  const subject = `${formatRef(desired)} (${formatOrigin(desired.manifest.origin)}): `;
  return {
    action: reason === "ClusterUnreachable" || reason === "ClusterAuthFailed" ? "unchecked" : "refuse",
    reason: outcome.action === "failed" ? outcome.error.message.replace(subject, "") : message,
  };
}
