import { printable } from "../model/text.ts";
import type { Awaited } from "./promotion.ts";
import type { PendingPlan, Progress, Report, WaitReason } from "./report.ts";

export type Waiting = NonNullable<Progress["waiting"]>;

/** Why a pass cannot go on yet. */
export interface Wait {
  readonly reason: WaitReason;
  readonly id?: string;
  readonly message: string;
  /** The keys of the members whose health it waits for. */
  readonly members?: readonly string[];
  readonly dependencies?: AwaitedDependencies | undefined;
  /** Set if it waits for earlier stages or steps. */
  readonly awaited?: Awaited;
  readonly bypass?: Waiting["bypass"];
  /** What a person is to approve. */
  readonly plan?: PendingPlan;
  /** For a wait whose end is known. Any other ends at the sync's `timeout`. */
  readonly untilMs?: number;
  /** Waiting longer will not help, so it is overdue at once. */
  readonly hasFailed?: boolean;
}

export interface AwaitedDependencies {
  /** The entries of `dependsOn` that hold the commit back. */
  readonly blocking: readonly string[];
  /** Those of them that have yet to reach the commit. */
  readonly behind: readonly string[];
  /** In a cycle nothing is `blocking`, since no sync's progress ends the wait. This entry leads into it. */
  readonly intoCycle?: string | undefined;
  /** Every sync that can be reached through `dependsOn`. A change of any may change the wait. */
  readonly all: readonly string[];
}

/** How a pass ended that could not go on: `before` it took up its commit, or `during` the rollout. */
export interface Pause {
  readonly when: "before" | "during";
  readonly wait: Wait;
  readonly waiting: Waiting;
}

/** Stands among the names of syncs for the list of them. No sync has this name. */
export const CATALOG = "*";

const MOST_MESSAGE_CHARS = 800;
const MOST_BLOCKERS = 50;

/** A wait that goes on keeps its start and so its deadline, also across a restart. */
export function waitingFor(wait: Wait, earlier: Waiting | undefined, timeoutMs: number, nowMs: number): Waiting {
  const { reason, id, awaited, untilMs } = wait;
  const since = earlier?.reason === reason ? earlier.since : new Date(nowMs).toISOString();
  const endMs = untilMs ?? Date.parse(since) + timeoutMs;
  return {
    reason,
    id,
    awaited,
    blockers: blockersIn(wait),
    bypass: wait.bypass,
    message: printable(wait.message, MOST_MESSAGE_CHARS),
    since,
    until: Number.isFinite(endMs) ? new Date(endMs).toISOString() : undefined,
    overdue: wait.hasFailed || (untilMs === undefined && nowMs >= endMs) || undefined,
  };
}

/** A wait for a step names none, or each member that arrives would have all the others write their status. */
function blockersIn({ awaited, dependencies }: Wait): string[] | undefined {
  if (awaited || !dependencies) return undefined;
  const { intoCycle, blocking } = dependencies;
  return intoCycle ? [intoCycle] : blocking.filter((it) => it !== CATALOG).slice(0, MOST_BLOCKERS);
}

/** A new commit is held back before anything of it is applied, so all that is known of the last one stands. */
export function whileHeldBack(report: Report, waiting: Waiting): Report {
  const errors = report.errors.filter(({ object }) => object !== undefined);
  const { failed: _, ...counts } = report.counts;
  return { ...report, activity: "waiting", waiting, errors, counts: errors.length > 0 ? report.counts : counts };
}

/** A rollout that is getting on has the first word. One that has ended or stalled keeps its errors behind the wait. */
export function besideNewerCommit(report: Report, newer: Waiting): Report {
  const { activity, waiting } = report;
  if (activity !== "syncing" || !waiting) return { ...report, activity: "waiting", waiting: newer };
  return { ...report, waiting: { ...waiting, message: withNewerCommit(waiting.message, newer) } };
}

export function withNewerCommit(message: string, newer: { readonly message: string } | undefined): string {
  return newer ? printable(`${message} A newer commit is held back: ${newer.message}`, MOST_MESSAGE_CHARS) : message;
}

/** A stage is nearly always behind its ref. For what it has taken, its wait for the next promotion does not count. */
export function withoutStageWait<Whole extends Progress>(progress: Whole): Whole {
  const { activity, waiting, promotion, revision } = progress;
  const isAtRest = activity === "waiting" && waiting?.awaited && waiting.awaited.step === undefined;
  return isAtRest && revision !== undefined && revision === promotion?.taken?.id
    ? { ...progress, activity: "idle", waiting: undefined }
    : progress;
}
