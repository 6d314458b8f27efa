import { mapValues, omit, pick } from "es-toolkit";
import { resumeMsOf, type Controls } from "../applyset/marks.ts";
import type { Found } from "../applyset/search.ts";
import type { DesiredSet } from "../desired/desired.ts";
import { ClusterOutage, HOME, type ClusterIdentity } from "../model/cluster.ts";
import type { Scope } from "../model/desired.ts";
import { canonicalJson, tagOf } from "../model/digest.ts";
import type { SyncError } from "../model/errors.ts";
import type { Forges } from "../model/forge.ts";
import { keyOf } from "../model/identity.ts";
import type { Lineage } from "../model/interpreted.ts";
import type { LeftOut } from "../model/manifest.ts";
import type { Outcome } from "../model/outcome.ts";
import type { Lag } from "../model/revision.ts";
import type { Commit } from "../model/source.ts";
import type { Tenancy } from "../model/tenancy.ts";
import { printable } from "../model/text.ts";
import { joinScopes, scopeOf } from "../objects/placement.ts";
import type { ScopeSettings } from "../settings/digests.ts";
import { afterHealth, type HealthReading } from "./health.ts";
import { inherited, type Inheritance } from "./inheritance.ts";
import { withLineage } from "./interpreted.ts";
import { withApproval, withEntry, withRequests, withSteering } from "./journal.ts";
import { withoutStaleRest } from "./long-lists.ts";
import { isIn, recordFor } from "./move.ts";
import { afterDrift, afterPass, afterRemoval, objected, whileApplying, type PassResult } from "./pass-result.ts";
import type { Holds, SetRecord } from "./record.ts";
import { isSynced, type JournalEntry, type PendingPlan, type Progress, type Report } from "./report.ts";
import { aheadOf } from "./revision-summary.ts";
import { withFailedRelease } from "./trial.ts";
import { withSettings, type TriedSettings } from "./tried-settings.ts";
import { besideNewerCommit, whileHeldBack, type Waiting } from "./wait.ts";

/** What happens to a sync that it must remember in order to act safely. */
export type RecordEvent =
  | { readonly type: "BecameWriter"; readonly tenancy: Tenancy | undefined }
  | {
      readonly type: "ClusterReached";
      readonly cluster: ClusterIdentity | undefined;
      readonly reached: Progress["reached"];
    }
  | ({ readonly type: "LeftClustersPruned" } & Changed<"left">)
  | { readonly type: "MembersFound"; readonly found: Found }
  | ({ readonly type: "Inherited" } & Inheritance)
  /** Its removal has deleted members. If it is declared again, that is an install, and no drift. */
  | { readonly type: "Uninstalled" }
  | ({ readonly type: "CommitAdmitted"; readonly renderSettings: string } & Changed<"clusterSecrets" | "admitted">)
  | ({ readonly type: "SecretMembersNoted" } & Changed<"secretMembers">)
  | { readonly type: "ScopeWidened"; readonly scope: Scope }
  | { readonly type: "WritesBegun"; readonly scopeSettings: ScopeSettings }
  /** It `hasRetired` a version of some member that had been applied. */
  | ({ readonly type: "CommitEnforced"; readonly declared: DesiredSet; readonly hasRetired: boolean } & Changed<
      "enforcedCommit" | "releases" | "protectKinds" | "pruneLimit" | "driftRules"
    >)
  | { readonly type: "ManifestsLetIn" }
  | ({ readonly type: "HooksAdvanced" } & Changed<"hooks">)
  | ({ readonly type: "DeleteHooksSaved" } & Changed<"hasDeleteHooks">)
  | ({ readonly type: "RecreationsChanged" } & Changed<"carried">)
  | ({ readonly type: "NamespacesLabelled" } & Changed<"labelledNamespaces">)
  | ({ readonly type: "JobsEnded" } & Changed<"failedJobs">)
  | ({ readonly type: "ConfigUsersNoted" } & Changed<"configUsers">)
  | ({ readonly type: "PrunesHeld" } & Changed<"holds">)
  | ({ readonly type: "DeletesDeferred" } & Changed<"waiting">)
  | ({ readonly type: "ApprovalUsed" } & Changed<"usedApproval">)
  /** Each member that a change of settings or releases may have dropped has been seen, and held. */
  | ({ readonly type: "RemovalsJudged" } & Changed<"scopeSettings" | "releases">)
  | ({ readonly type: "ScopeNarrowed" } & Changed<"scope" | "memberCount" | "skipped">);

type Changed<Field extends keyof SetRecord> = { readonly [Key in Field]: SetRecord[Key] };

/** What is seen of the members, at the end of a pass or between passes. */
export interface Observation {
  /** All the members that are now left as they are. Undefined if only health has been looked at. */
  readonly standing: readonly Outcome[] | undefined;
  /** What has been done since the last observation. */
  readonly outcomes: readonly Outcome[];
  readonly health: HealthReading | undefined;
}

/** No pass can begin, and nothing is known of the members. */
interface Unusable {
  readonly error: SyncError;
  readonly controls: Controls;
  readonly isSuspended: boolean;
}

/** What happens to a sync that people and other syncs are to hear of. */
export type ProgressEvent =
  | ({ readonly type: "ClusterUnusable" } & Unusable)
  | { readonly type: "RenderDelayed"; readonly waiting: Waiting }
  | ({ readonly type: "SettingsTried" } & TriedSettings)
  | { readonly type: "Planned"; readonly plan: PendingPlan | undefined }
  | { readonly type: "DefinerSeen"; readonly definedBy: string | undefined; readonly definition?: string | undefined }
  | ({ readonly type: "Approved" } & Pick<JournalEntry, "of" | "id" | "revision">)
  | { readonly type: "ReleaseChanged"; readonly release: Progress["release"] }
  | { readonly type: "ProofChanged"; readonly proof: Progress["proof"] }
  | { readonly type: "PromotionChanged"; readonly promotion: Progress["promotion"] }
  | { readonly type: "RolloutBegun"; readonly commit: Commit }
  | { readonly type: "WaitChanged"; readonly waiting: Waiting | undefined }
  | ({
      readonly type: "PassEnded";
      readonly result: PassResult;
      readonly controls: Controls;
      /** Why it is not at what is declared, although the pass may have succeeded: a rollback, or a bad definition. */
      readonly objections: readonly SyncError[];
      /** Set while it is pinned. */
      readonly lag?: Lag | undefined;
      readonly lineage?: Lineage | undefined;
      /** That of the commit which is enforced. */
      readonly leftOut?: readonly LeftOut[] | undefined;
      readonly readiness?: Progress["readiness"];
      readonly forges?: Forges | undefined;
    } & Observation)
  | ({ readonly type: "Observed" } & Observation)
  | {
      readonly type: "Suspended";
      readonly controls: Controls;
      readonly isDeclared?: boolean | undefined;
      readonly lineage?: Lineage | undefined;
    }
  /** The ref of a suspended sync has moved. */
  | { readonly type: "TipSeen"; readonly tip: string }
  | { readonly type: "ReadinessChanged"; readonly readiness: Progress["readiness"] }
  /** `advice` replaces the usual message. */
  | { readonly type: "Orphaned"; readonly advice: string | undefined; readonly controls: Controls }
  /** The agent has tried to prune the members of an orphan, and some are left. */
  | { readonly type: "RemovalTried"; readonly outcomes: readonly Outcome[] }
  | {
      readonly type: "DefinitionRefused";
      readonly error: SyncError;
      readonly lineage?: Lineage | undefined;
      /** Set if it only lacks an object that is yet to be declared. It is then no failure. */
      readonly waiting?: Waiting | undefined;
    };

export type SyncEvent = RecordEvent | ProgressEvent;

/** The state with the details that are only for people. */
export interface WholeState extends SyncState {
  readonly progress: Report;
}

/** Stands for a setting that has had two values since the last prune. */
const MIXED = "mixed";
const UNKNOWN_HEALTH = { health: undefined, ailing: undefined, unhealthy: [] } satisfies Partial<Report>;
const NOTHING_THERE = {
  ...UNKNOWN_HEALTH,
  activity: "syncing",
  revision: undefined,
  heldId: undefined,
  held: [],
  counts: {},
} satisfies Partial<Report>;
const MOST_CHARS = { reason: 300, pin: 4000, message: 800 };

/** The state after the event. `now` is an ISO time. A part that the event does not concern stays the same object. */
export function reduce(state: WholeState, event: SyncEvent, now: string): WholeState {
  const { record, progress } = state;
  const recorded = (changes: Partial<SetRecord>): WholeState => ({ progress, record: { ...record, ...changes } });
  const reported = (next: Report): WholeState => ({ record, progress: dated(progress, withoutStaleRest(next), now) });
  switch (event.type) {
    case "ClusterReached": {
      if (!event.cluster && !record.cluster && !progress.reached && !progress.outage) return state;
      const elsewhere = !isIn(record, event.cluster) && progress.revision !== undefined && NOTHING_THERE;
      // No pass follows that would take the outage's error away.
      const isOver = progress.activity === "suspended" && progress.outage;
      const back = isOver && { outage: undefined, errors: [], counts: omit(progress.counts, ["failed"]) };
      const [from = HOME, to = HOME] = [record.cluster?.name, event.cluster?.name];
      const noted = elsewhere ? withEntry(progress, { kind: "move", time: now, from, to }) : progress;
      const next = { ...noted, ...back, ...elsewhere, reached: event.reached };
      return { record: recordFor(record, event.cluster), progress: dated(progress, next, now) };
    }
    case "ClusterUnusable":
      return reported(withSteering(progress, unusable(progress, event, now), event.controls, now));
    case "MembersFound":
      return recorded(withFound(record, event.found));
    case "Inherited":
      return {
        progress: {
          ...progress,
          ...pick(event.progress, ["history", "journal", "attemptedSettings", "revisionSettings", "release", "proof"]),
          drift: { ...progress.drift, repaired: event.progress.drift.repaired },
          // A commit that has only moved its folder takes the place of the one that was promoted.
          promotion: event.enforcedCommit === undefined ? { taken: event.progress.promotion?.taken } : undefined,
        },
        record: inherited(record, event),
      };
    case "Uninstalled":
      return recorded({ ledger: new Map(), memberCount: 0, hooks: undefined, enforcedCommit: undefined });
    case "ScopeWidened":
      return recorded({ scope: joinScopes(record.scope, event.scope) });
    case "ManifestsLetIn":
      return record.withholdsBeside ? recorded({ withholdsBeside: undefined }) : state;
    case "WritesBegun":
      return recorded({
        // Guard: the settings of an unfinished pass are remembered.
        scopeSettings: mixed(record.scopeSettings, event.scopeSettings),
      });
    case "CommitEnforced": {
      const { type: _, declared, hasRetired, ...changes } = event;
      const isNew = progress.history[0]?.revision !== event.enforcedCommit;
      const isEntryDue = hasRetired || (isNew && declared.size !== (progress.counts.objects ?? 0));
      return {
        record: { ...record, ...changes, holds: withoutDeclared(record.holds, declared) },
        progress: isEntryDue ? { ...progress, isEntryDue } : progress,
      };
    }
    case "BecameWriter":
    case "LeftClustersPruned":
    case "CommitAdmitted":
    case "SecretMembersNoted":
    case "HooksAdvanced":
    case "DeleteHooksSaved":
    case "RecreationsChanged":
    case "NamespacesLabelled":
    case "JobsEnded":
    case "ConfigUsersNoted":
    case "PrunesHeld":
    case "DeletesDeferred":
    case "ApprovalUsed":
    case "RemovalsJudged":
    case "ScopeNarrowed": {
      const { type: _, ...changes } = event;
      return recorded(changes);
    }
    case "RenderDelayed":
      // A sync that is failing, or is waiting for something else, keeps saying so.
      if (!isSynced(progress) && progress.waiting?.reason !== "Rendering") return state;
      return reported({ ...progress, activity: "waiting", waiting: event.waiting });
    case "SettingsTried":
      return reported(withSettings(progress, event));
    case "Planned":
      return event.plan || progress.plan ? reported({ ...progress, plan: event.plan }) : state;
    case "DefinerSeen": {
      const { definedBy, definition } = event;
      const isKnown = definedBy === progress.definedBy && definition === progress.definition;
      return isKnown ? state : reported({ ...progress, definedBy, definition });
    }
    case "Approved":
      return reported(withApproval(progress, omit(event, ["type"]), now));
    case "ReleaseChanged":
      return reported({ ...progress, release: event.release });
    case "ProofChanged":
      return reported({ ...progress, proof: event.proof });
    case "PromotionChanged":
      return reported({ ...progress, promotion: event.promotion });
    case "RolloutBegun":
      return reported(whileApplying(progress, event.commit));
    case "WaitChanged":
      return reported({ ...progress, waiting: event.waiting });
    case "PassEnded": {
      const { result, controls } = event;
      const { pause, newer } = result;
      const passed =
        pause?.when === "before" ? whileHeldBack(progress, pause.waiting) : afterPass(progress, result, controls, now);
      const seen = observed(newer ? besideNewerCommit(passed, newer.waiting) : passed, event, now);
      const lastResync = controls.resync ?? progress.lastResync;
      const ahead = aheadOf(event.lag, progress.ahead, now);
      const next = {
        ...withFailedRelease(seen),
        ...steered(controls),
        ahead,
        suspension: undefined,
        outage: undefined,
        lastResync,
        readiness: event.readiness,
        // Until a commit has been read under new settings, those on show are of the repository before.
        forges: result.commit ? event.forges : progress.forges,
      };
      const noted = withRequests(progress, withSteering(progress, next, controls, now), result, controls, now);
      return reported(objected(withLineage(noted, event.lineage, event.leftOut), event.objections));
    }
    case "Observed":
      return reported(observed(progress, event, now));
    case "Suspended": {
      const { controls, isDeclared, lineage } = event;
      const next = suspended(isDeclared ? withLineage(progress, lineage) : progress, controls, isDeclared);
      return reported(withSteering(progress, next, controls, now));
    }
    case "TipSeen": {
      const tip = event.tip === progress.revision ? undefined : event.tip;
      return progress.suspension ? reported({ ...progress, suspension: { ...progress.suspension, tip } }) : state;
    }
    case "ReadinessChanged":
      return reported({ ...progress, readiness: event.readiness });
    case "Orphaned": {
      const message = event.advice && printable(event.advice, MOST_CHARS.message);
      const earlier = progress.waiting?.reason === "Orphaned" ? progress.waiting : { since: now };
      const waiting = message ? ({ ...earlier, reason: "Orphaned", message } as const) : undefined;
      return reported({
        ...progress,
        activity: "orphaned",
        waiting,
        plan: undefined,
        lastRefresh: event.controls.refresh,
      });
    }
    case "RemovalTried":
      return reported(afterRemoval(progress, event.outcomes, now));
    case "DefinitionRefused": {
      const { error, lineage, waiting } = event;
      const counts = omit(progress.counts, ["failed"]);
      // A sync that does not run cannot tell whether its cluster is back.
      const unknown = progress.outage && { outage: undefined, reached: undefined };
      const stopped = withLineage({ ...progress, ...unknown, waiting, errors: [], counts, plan: undefined }, lineage);
      return reported(
        waiting ? { ...stopped, activity: "waiting" } : objected({ ...stopped, activity: "idle" }, [error]),
      );
    }
  }
}

/** `before` itself if nothing differs. The times move only with a change. */
function dated(before: Report, after: Report, now: string): Report {
  if (canonicalJson(before) === canonicalJson(after)) return before;
  const readyChanged = isSynced(before) === isSynced(after) ? before.times.readyChanged : now;
  return { ...after, times: { ...after.times, changed: now, readyChanged } };
}

function observed(report: Report, { standing, outcomes, health }: Observation, now: string): Report {
  const drifted = standing ? afterDrift(report, standing, outcomes, now) : report;
  return health ? afterHealth(drifted, health, now) : drifted;
}

function steered({ pin, refresh }: Controls): Pick<Report, "pin" | "lastRefresh"> {
  return { pin: pin && printable(pin, MOST_CHARS.pin), lastRefresh: refresh };
}

function suspended(report: Report, controls: Controls, isDeclared: boolean | undefined): Report {
  const { suspendReason, suspendUntil } = controls;
  const reason = suspendReason && printable(suspendReason, MOST_CHARS.reason);
  const until = resumeMsOf(controls) === undefined ? undefined : suspendUntil;
  const suspension = { ...report.suspension, reason, until, isDeclared };
  const asked = steered(controls);
  const ahead = asked.pin === report.pin ? report.ahead : undefined;
  return { ...report, ...asked, ahead, activity: "suspended", waiting: undefined, suspension };
}

/** What it had applied and holds stays on show, since the cluster most likely still has that. */
function unusable(report: Report, { error, controls, isSuspended }: Unusable, now: string): Report {
  const outage = error instanceof ClusterOutage ? (report.outage ?? { since: now }) : undefined;
  const counts = omit(report.counts, ["failed", "unhealthy"]);
  // What it has applied is in some other cluster than the one that it names now.
  const revision = report.cluster !== undefined && !report.reached ? undefined : report.revision;
  const unknown = { ...report, ...UNKNOWN_HEALTH, revision, outage, counts, errors: [] };
  if (isSuspended) return objected(unknown, [error]);
  const lastResync = controls.resync ?? report.lastResync;
  const idle = { activity: "idle", waiting: undefined, suspension: undefined, lastResync } as const;
  return objected({ ...unknown, ...steered(controls), ...idle }, [error]);
}

/** A setting that differs matches no value until a prune, not even its earlier one. */
function mixed(before: ScopeSettings | undefined, now: ScopeSettings): ScopeSettings {
  return before
    ? mapValues({ ...now, ...before }, (digest, name) => (before[name] === now[name] ? digest : MIXED))
    : now;
}

/** Declaring an object again ends its hold. */
function withoutDeclared(holds: Holds, declared: DesiredSet): Holds {
  if (holds.tags.size === 0) return holds;
  const tags = new Set(Array.from(declared.keys(), (key) => tagOf(key)));
  return { ...holds, tags: new Set([...holds.tags].filter((tag) => !tags.has(tag))) };
}

/** Members that only a search found may have been held before, so they are held until Git declares them. */
function withFound(record: SetRecord, { members, unsearched }: Found): Partial<SetRecord> {
  const searched = { unsearched, scope: joinScopes(record.scope, scopeOf(members)) };
  // A search that had to be repeated also finds what has been applied since.
  // Guard: a member that the ledger does not know counts as found, even by a later search.
  const unknown = members.filter(({ hash = "" }) => !record.ledger.has(tagOf(hash)));
  if (unknown.length === 0) return searched;
  const tags = new Set([
    ...record.holds.tags,
    // Guard: members that are found after a lost status are held.
    ...unknown.map((live) => tagOf(keyOf(live))),
  ]);
  const because = "it was found after the status ConfigMap, with its record of earlier holds, was lost";
  return { ...searched, holds: { tags, because } };
}

/** All that one sync remembers from pass to pass, and all that its decisions may rest on. */
export interface SyncState {
  readonly record: SetRecord;
  readonly progress: Progress;
}
