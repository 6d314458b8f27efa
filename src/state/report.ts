import * as z from "zod";
import type { FailureReason } from "../model/errors.ts";
import { HEALTHS } from "../model/health.ts";
import { awaitedSchema, passedGateSchema, promotionSchema } from "./promotion.ts";
import { proofSchema } from "./proof.ts";

const note = z.object({ object: z.string(), reason: z.string() });
const driftEntry = z.object({
  object: z.string(),
  change: z.enum(["edited", "deleted"]),
  fields: z.array(z.string()),
  managers: z.array(z.string()),
});
const counts = z.record(z.string(), z.number());
const charts = z.array(z.object({ name: z.string(), version: z.string() }));
/** A `Lag`, and when it began. */
const ahead = z.object({
  since: z.string(),
  tip: z.string().optional(),
  commits: z.number().optional(),
  settings: z.array(z.string()).optional(),
});

export const planSummarySchema = z.object({
  commit: z.object({ id: z.string(), subject: z.string() }).optional(),
  charts: charts.optional(),
  /** The keys in which its settings differ from those in force. */
  changedSettings: z.array(z.string()).optional(),
  /** For a pin or a promotion: the windows and gates that would hold it back. */
  passedOver: z.array(passedGateSchema).optional(),
  errors: z.array(z.string()),
  /** By action, `unchanged` included. Empty if the commit could not be planned at all. */
  counts,
  /** Cut to a bound, with what would be deleted first. */
  objects: z.array(z.object({ object: z.string(), action: z.string(), reason: z.string().optional() })),
  /** The objects past that bound, packed. */
  rest: z.string().optional(),
});

/** A newer version may have written a code that this one does not know, which then matches no case. */
function code<Code extends string>(): z.ZodType<Code> {
  return z.custom<Code>((it) => typeof it === "string");
}

/** Why a sync cannot go on yet. The status reference explains each. */
export type WaitReason =
  | "DependencyNotFound"
  | "DependencyNotReady"
  | "DependencyCycle"
  | "Soaking"
  | "StageNotReady"
  | "StageFailed"
  | "StageNotFound"
  | "StageCycle"
  | "StageSourceDiffers"
  | "WaitingForStep"
  | "RolloutStopped"
  | "WindowClosed"
  | "ApprovalNeeded"
  | "Rendering"
  | "WaitingForHealth"
  | "WaitingForHook"
  | "WaitingForSync"
  | "WaitingForInput"
  | "WaitingForSource"
  | "OtherToolRuns"
  | "Orphaned";

export type PinKind = "pin" | "rollback" | "autoRollback";
/** What brought a revision. `reapply` is the one before it once more, as after a failure or a change of an input. */
export type RevisionKind = PinKind | "commit" | "settings" | "chart" | "promotion" | "reapply";
export type JournalKind = PinKind | "unpin" | "approval" | "resync" | "suspension" | "resume" | "move";

const journalEntry = z.object({
  kind: code<JournalKind>(),
  time: z.string(),
  revision: z.string().optional(),
  changes: counts.optional(),
  /** The reason for a suspension, or the failure behind an automatic rollback. */
  why: z.string().optional(),
  until: z.string().optional(),
  /** Of an approval: what it was for, the id that it named, and the first of the objects that it pruned. */
  of: code<"prunes" | "plan" | "manifests">().optional(),
  id: z.string().optional(),
  objects: z.array(z.string()).optional(),
  /** Of a move: the names of the two clusters. They are the same if another cluster has come to answer to the name. */
  from: z.string().optional(),
  to: z.string().optional(),
});

/** Under `onFailure: rollback`: what was let in last. `settings` and `output` are digests. */
const release = z.object({
  commit: z.string(),
  settings: z.string(),
  output: z.string(),
  /** The revision to go back to. */
  good: z.object({ commit: z.string(), settings: z.string().optional() }).optional(),
  trial: z
    .object({
      /** The one that brought the output. Later ones may have left that as it was. */
      commit: z.string(),
      since: z.string(),
      /** Set once its rollout has ended or stalled. */
      until: z.string().optional(),
      /** The tags of the members that were ill before. */
      unwell: z.array(z.number()),
      /** Set if the release before has left a member Degraded. This one then has its whole time to reach that. */
      isRepair: z.boolean().optional(),
      /** Set once all other members have been Healthy. */
      isUp: z.boolean().optional(),
    })
    .optional(),
  /** Set from when it has failed until a pass begins with its pin. */
  failure: z.string().optional(),
});

/** How far a sync has come. */
const progressSchema = z.object({
  source: z.object({ repo: z.string(), ref: z.string().optional(), path: z.string() }),
  settingsHash: z.string(),
  /** The name that its settings give for another cluster than the agent's own. */
  cluster: z.string().optional(),
  /** Who last answered to that name, and where. `secret` names the kubeconfig as a sync's `cluster` may. */
  reached: z.object({ id: z.string(), server: z.string(), secret: z.string().optional() }).optional(),
  /** Set while that whole cluster cannot be used. `errors` says why, and health is unknown. */
  outage: z.object({ since: z.string() }).optional(),
  /** The syncs among its `dependsOn`. */
  dependsOn: z.array(z.string()).optional(),
  promoteFrom: z.array(z.string()).optional(),
  soak: z.string().optional(),
  step: z
    .object({ of: z.string(), index: z.number(), atOnce: z.union([z.number(), z.string()]).optional() })
    .optional(),
  /** Set with `promoteFrom`. */
  promotion: promotionSchema.optional(),
  /** Set while later stages or steps go by this sync. */
  proof: proofSchema.optional(),
  /** The interpreted object that declares the sync, and the sync whose output has that. */
  object: z.string().optional(),
  parent: z.string().optional(),
  /** The sync that applies the ConfigMap with its definition. */
  definedBy: z.string().optional(),
  /** The name of that ConfigMap. */
  definition: z.string().optional(),
  /** How what its dependents wait for differs from its being Synced and Healthy. */
  readiness: z
    .object({
      ignoresHealth: z.boolean().optional(),
      /** These must be ready too. */
      syncs: z.array(z.string()).optional(),
      /** Words on the first of its `readyChecks` that does not hold. */
      failedCheck: z.string().optional(),
    })
    .optional(),
  activity: z.enum(["idle", "syncing", "waiting", "suspended", "orphaned"]),
  /** What a pass waits for: before it starts if `activity` is waiting, part-way if it is syncing. */
  waiting: z
    .object({
      reason: code<WaitReason>(),
      /** Tells two waits of one reason apart. */
      id: z.string().optional(),
      /** Set if it waits for earlier stages or steps. */
      awaited: awaitedSchema.optional(),
      /** The syncs that hold it back, if it waits for dependencies. */
      blockers: z.array(z.string()).optional(),
      /** The command that would let the commit past a window. */
      bypass: z.object({ verb: code<"pin" | "promote">(), commit: z.string() }).optional(),
      message: z.string(),
      since: z.string(),
      until: z.string().optional(),
      overdue: z.boolean().optional(),
    })
    .optional(),
  pin: z.string().optional(),
  ahead: ahead.optional(),
  release: release.optional(),
  health: z.enum(HEALTHS).optional(),
  /** Present while it is not Healthy. `overdue` once that has outlasted the sync's `timeout`, or is `final`: waiting cannot help. */
  ailing: z.object({ since: z.string(), overdue: z.boolean(), final: z.boolean().optional() }).optional(),
  revision: z.string().optional(),
  attemptedRevision: z.string().optional(),
  /** The ids of the output settings that go with those two commits. */
  revisionSettings: z.string().optional(),
  attemptedSettings: z.string().optional(),
  lastResync: z.string().optional(),
  lastRefresh: z.string().optional(),
  /** `owner` is the other sync that has the object. `hook` is the key of the hook that was run and has not succeeded. */
  errors: z.array(
    z.object({
      reason: code<FailureReason>(),
      message: z.string(),
      object: z.string().optional(),
      owner: z.string().optional(),
      hook: z.string().optional(),
    }),
  ),
  drift: z.object({
    open: z.array(driftEntry.extend({ fighting: z.boolean() })),
    repaired: z.array(driftEntry.extend({ time: z.string() })),
  }),
  history: z.array(
    z.object({
      revision: z.string(),
      subject: z.string(),
      time: z.string(),
      outcome: z.string(),
      changes: counts,
      /** Absent while all entries have `attemptedSettings`. */
      settings: z.string().optional(),
      changedSettings: z.array(z.string()).optional(),
      charts: charts.optional(),
      passedOver: z.array(passedGateSchema).optional(),
      health: z.enum(HEALTHS).optional(),
      kind: code<RevisionKind>().optional(),
      /** How many more prunes have been held since this revision. */
      held: z.number().optional(),
      /** The failure behind an automatic rollback. */
      why: z.string().optional(),
    }),
  ),
  /** What has happened beside the revisions, newest first. */
  journal: z.array(journalEntry).optional(),
  /** A commit that changes members is being applied. Whichever pass ends next adds it to `history`, even if it finds all done. */
  isEntryDue: z.boolean().optional(),
});

/** The progress, with details that are only for people. Every list is cut to a bound, and `counts` has the true numbers. */
export const reportSchema = progressSchema.extend({
  labels: z.record(z.string(), z.string()).optional(),
  /** See `Forges`. */
  forges: z.record(z.string(), z.object({ type: z.string(), url: z.string() })).optional(),
  /** Whether the settings change any built-in verdict on health. */
  hasHealthRules: z.boolean().optional(),
  /** The setting `drift`. An older agent did not save it. */
  driftMode: code<"repair" | "report" | "strict">().optional(),
  suspension: z
    .object({
      reason: z.string().optional(),
      until: z.string().optional(),
      /** The settings ask for it, so no annotation ends it. */
      isDeclared: z.boolean().optional(),
      /** Where the ref has moved to meanwhile. */
      tip: z.string().optional(),
    })
    .optional(),
  /** The fields and objects of an interpreted tool that are not honoured. */
  unsupported: z
    .array(z.object({ object: z.string(), field: z.string(), effect: z.string(), stops: z.boolean() }))
    .optional(),
  /** Those of its objects that are left out at no loss. */
  notes: z.array(note).optional(),
  /** The subject of `attemptedRevision`. */
  subject: z.string().optional(),
  /** Those of `revision`. */
  charts: charts.optional(),
  /** What an approval has to name: the held prunes or, with none, what is `withheld`. */
  heldId: z.string().optional(),
  /** What waits for an approval, under `apply: manual`. */
  plan: planSummarySchema.extend({ id: z.string() }).optional(),
  /** The manifests beside an upstream chart that wait for a person. They have no id if they do not render. */
  withheld: z
    .object({ id: z.string().optional(), objects: z.array(z.string()), problem: z.string().optional() })
    .optional(),
  counts,
  times: z.object({ changed: z.string(), applied: z.string().optional(), readyChanged: z.string() }),
  unhealthy: z.array(
    z.object({
      object: z.string(),
      health: z.enum(HEALTHS),
      why: z.string(),
      pod: z.object({ name: z.string(), why: z.string() }).optional(),
    }),
  ),
  /** One that `isForgotten` stands for the members in a former cluster, of which an approval deletes none. */
  held: z.array(note.extend({ approvable: z.boolean(), isForgotten: z.boolean().optional() })),
  leaving: z.array(note.extend({ stuck: z.boolean() })),
  retained: z.array(note),
  ignored: z.array(note),
  skipped: z.array(z.object({ file: z.string(), why: z.string() })),
  /** The entries past each list's bound, packed, by the list's name in `counts`. */
  rest: z.record(z.string(), z.string().optional()).optional(),
});

export type Progress = Readonly<z.infer<typeof progressSchema>>;
export type Report = Readonly<z.infer<typeof reportSchema>>;
/** As much of a plan as a status holds. */
export type PlanSummary = Readonly<z.infer<typeof planSummarySchema>>;
export type PendingPlan = NonNullable<Report["plan"]>;
export type Release = z.infer<typeof release>;
export type Ahead = z.infer<typeof ahead>;
export type JournalEntry = z.infer<typeof journalEntry>;
export type DriftEntry = z.infer<typeof driftEntry>;
/** What a report repeats of the sync's settings. */
export type SettingsSummary = Pick<
  Report,
  | "source"
  | "settingsHash"
  | "cluster"
  | "labels"
  | "dependsOn"
  | "promoteFrom"
  | "soak"
  | "step"
  | "hasHealthRules"
  | "driftMode"
  | "object"
  | "parent"
>;

export function blankReport(summary: SettingsSummary, now: string): Report {
  return {
    ...summary,
    activity: "syncing",
    counts: {},
    times: { changed: now, readyChanged: now },
    unhealthy: [],
    errors: [],
    held: [],
    leaving: [],
    retained: [],
    ignored: [],
    skipped: [],
    drift: { open: [], repaired: [] },
    history: [],
  };
}

/** The `id` of an orphan's wait, once the agent has judged its members in order to prune them. */
export const REMOVAL = "removal";

export function isBeingRemoved({ activity, waiting }: Progress): boolean {
  return activity === "orphaned" && waiting?.id === REMOVAL;
}

export function isSynced({ activity, errors, drift }: Progress): boolean {
  return activity === "idle" && errors.length === 0 && drift.open.length === 0;
}

/** Whether an approval would apply manifests, and delete nothing. */
export function approvesManifests({ heldId, withheld }: Pick<Report, "heldId" | "withheld">): boolean {
  return heldId !== undefined && heldId === withheld?.id;
}

export function isReady(progress: Progress | undefined): boolean {
  return progress?.health === "Healthy" && isSynced(progress);
}

/** Whether it lets its dependents go on, leaving aside the syncs that its `readiness` names. */
export function isReadyForDependents(progress: Progress | undefined): boolean {
  if (!progress || progress.readiness?.failedCheck !== undefined) return false;
  return progress.readiness?.ignoresHealth ? isSynced(progress) : isReady(progress);
}

export function waitsForDependency({ waiting }: Progress): boolean {
  const reason = waiting?.reason;
  return reason === "DependencyNotFound" || reason === "DependencyNotReady" || reason === "DependencyCycle";
}
