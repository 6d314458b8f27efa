import { mapValues, pickBy } from "es-toolkit";
import type { ObjectHandle, Seen } from "../applyset/objects.ts";
import { ONLY_IF_ABSENT } from "../kube/api.ts";
import type { Desired, Policy } from "../model/desired.ts";
import { SyncError } from "../model/errors.ts";
import { objectAt, type JsonObject } from "../model/json.ts";
import type { Live } from "../model/live.ts";
import { ANNOTATION, LABEL } from "../model/names.ts";
import type { Drift, Outcome } from "../model/outcome.ts";
import { bodyOf } from "../plan/body.ts";
import { managerOf } from "../plan/fields.ts";
import { whyStillHere } from "../plan/guards.ts";
import { ignoredFields, isHandedOver, withLiveValues } from "../plan/ignored-fields.ts";
import { markerChanges, type Ledger, type Step } from "../plan/member.ts";
import { declaresReplicas, REPLICAS } from "../plan/scaling.ts";
import { addedByPeople, anyOf, displacing, inherited, isPerson, type Claim } from "../plan/takeover.ts";
import { findDrift, repairDrift } from "./inspect.ts";
import { rewrite, type Rewrite } from "./rewrite.ts";

export interface MemberJob {
  readonly desired: Desired;
  readonly handle: ObjectHandle;
  readonly setId: string;
  readonly policy: Policy;
  readonly ledger: Ledger;
  readonly isAutoscaled: () => Promise<boolean>;
}

/** The answer to a read of the whole object. `seen` is undefined if it is absent. */
export interface Reading {
  readonly seen: Seen | undefined;
}

const DELETED: Drift = { change: "deleted", fields: [], managers: [] };

/** Carries out one step. Undefined when it needs a `reading` first. */
export async function perform(
  job: MemberJob,
  step: Exclude<Step, { do: "refuse" }>,
  reading: Reading | undefined,
): Promise<Outcome | undefined> {
  const ref = job.desired;
  const seen = reading?.seen;
  switch (step.do) {
    case "nothing":
      return { ref, action: "unchanged" };
    case "ignore":
      return { ref, action: "ignored", reason: step.reason };
    case "outwait":
      throw new SyncError(
        "ObjectTerminating",
        `it is ${whyStillHere(step.live)}. It is created again once it is gone.`,
        { retry: true },
      );
    case "create":
      return create(job, { ref, action: "created" });
    case "restore":
      if (!reading) return undefined;
      if (job.policy.drift === "report") return { ref, action: "drifted", drift: DELETED, fighting: false };
      return create(job, { ref, action: "repaired", drift: DELETED });
    case "mark":
      return mark(job, step.live);
    case "update":
    case "adopt":
      return update(job, step.live, seen, step.do === "adopt");
    case "inspect":
      return seen && inspect(job, seen);
  }
}

function accept({ ledger, desired }: MemberJob, { live }: Seen): void {
  ledger.set(desired.hashTag, live.stamp);
}

async function create(job: MemberJob, outcome: Outcome): Promise<Outcome> {
  accept(job, await job.handle.apply(bodyOf(job.desired, job.setId), ONLY_IF_ABSENT, { metadataOnly: true }));
  return outcome;
}

/** Sets our marks and Git's markers, and leaves the content alone. */
async function mark({ desired, handle, setId }: MemberJob, live: Live): Promise<Outcome> {
  const markers = markerChanges(desired, live);
  const isNew = live.setId !== setId;
  const dropped = pickBy(markers, (value) => value === null);
  const labels = { ...mapValues(dropped, () => null), [LABEL.partOf]: setId };
  await handle.patchMetadata(
    { labels, annotations: { ...markers, ...(isNew && { [ANNOTATION.hash]: desired.hash }) } },
    live.resourceVersion,
  );
  return { ref: desired, action: isNew ? "adopted" : "updated" };
}

async function update(
  job: MemberJob,
  live: Live,
  seen: Seen | undefined,
  isAdoption: boolean,
): Promise<Outcome | undefined> {
  const { desired, handle, policy, setId } = job;
  const handedOver = await handedOverFields(job, live);
  const isEdited = live.managers.some((manager) => isPerson(manager, policy.editors));
  if (!seen && (isAdoption || isEdited || !live.ownsFields || handedOver.length > 0)) return undefined;

  // A container that the live object lacks may simply be new in Git, so here only a person's additions give way.
  const displaced = (object: JsonObject, body: JsonObject): Claim => {
    const claim = displacing(object, body, false);
    return (leaf, entry) => isPerson(managerOf(entry), policy.editors) && claim(leaf, entry);
  };
  const after = seen
    ? await rewrite(handle, seen, planRewrite(job, seen, handedOver, isAdoption, displaced))
    : await handle.apply(bodyOf(desired, setId), live.resourceVersion, { metadataOnly: true });
  accept(job, after);
  if (live.setId !== setId) return { ref: desired, action: "adopted" };
  return { ref: desired, action: after.live.resourceVersion === live.resourceVersion ? "unchanged" : "updated" };
}

async function inspect(job: MemberJob, seen: Seen): Promise<Outcome> {
  const { desired: ref, handle, policy } = job;
  const plan = planRewrite(job, seen, await handedOverFields(job, seen.live), false, (object, body) =>
    displacing(object, body, false),
  );
  if (policy.drift === "report") {
    const drift = await findDrift(handle, seen, plan.body);
    if (drift) return { ref, action: "drifted", drift, fighting: false };
    accept(job, seen);
    return { ref, action: "unchanged" };
  }
  const { after, drift } = await repairDrift(handle, seen, plan, () => surplus(policy, plan.body));
  accept(job, after);
  return drift ? { ref, action: "repaired", drift } : { ref, action: "unchanged" };
}

function surplus({ drift, editors }: Policy, body: JsonObject): Claim {
  return drift === "strict" ? addedByPeople(body, editors) : anyOf();
}

function planRewrite(
  job: MemberJob,
  seen: Seen,
  handedOver: readonly string[][],
  isAdoption: boolean,
  displaced: (object: JsonObject, body: JsonObject) => Claim,
): Rewrite {
  const declared = bodyOf(job.desired, job.setId);
  // Dropping `replicas` while we alone own it would reset the count to 1.
  const counted = handedOver.includes(REPLICAS)
    ? { ...declared, spec: { ...objectAt(declared, "spec"), replicas: null } }
    : declared;
  const body = withLiveValues(counted, seen.object, handedOver);
  const inheritance = isAdoption || !seen.live.ownsFields ? [inherited(body)] : [];
  return {
    body,
    claim: (object) => anyOf(...inheritance, surplus(job.policy, body), displaced(object, body)),
    spares: (leaf) => isHandedOver(leaf, handedOver),
  };
}

async function handedOverFields({ desired, handle, policy, isAutoscaled }: MemberJob, live: Live): Promise<string[][]> {
  const ignored = ignoredFields(policy.ignore, desired);
  const setsReplicas = handle.kind.scalable && (live.ownsReplicas || declaresReplicas(desired));
  return setsReplicas && (await isAutoscaled()) ? [...ignored, REPLICAS] : ignored;
}
