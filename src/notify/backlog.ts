import { randomUUID } from "node:crypto";
import { isEqual, pick } from "es-toolkit";
import * as z from "zod";
import { canonicalJson } from "../model/digest.ts";
import type { FailureReason } from "../model/errors.ts";
import { parseJson } from "../model/json.ts";
import { NOTICE_KINDS } from "../settings/on-call.ts";
import { reportSchema, type Report } from "../state/report.ts";
import { headlineOf } from "../status/headline.ts";
import type { Step } from "../status/news.ts";
import { hasGoneWithCluster, hasLostTouch } from "../status/outage.ts";
import { commitStatesAfter, commitStateSchema } from "./commit-states.ts";
import { countsAsIll, noticesOf } from "./notices.ts";
import { permitSchema, type Permit } from "./permits.ts";

/** The key of the backlog in the data of the status ConfigMap. */
export const BACKLOG_KEY = "notifications.json";
const MOST_BYTES = 32 * 1024;
const FACTS = { health: true, revision: true, attemptedRevision: true, heldId: true } as const;

/** Failures that tend to end with nobody's help. */
const OUTAGES = new Set<string>([
  "RepoUnreachable",
  "ClusterUnreachable",
  "DiscoveryFailed",
  "ChartUnavailable",
] satisfies FailureReason[]);

/** A request that fails may be the first sign that a whole cluster is lost, which takes up to 10 s to find out. */
const LEAST_REMOTE_GRACE_MS = 15_000;

/** `to` names the recipients that have not had it yet. */
const addressed = z.object({ id: z.uuid(), to: z.array(z.string()) });
const pendingStatus = addressed.extend({ ...commitStateSchema.shape, permit: permitSchema });
const pendingNotice = addressed.extend({
  kind: z.enum(NOTICE_KINDS),
  /** Set for another cluster than the agent's own. */
  cluster: z.string().optional(),
  /** Set if it is about that whole cluster. Its other syncs then hold a copy with the same id. */
  about: z.literal("cluster").optional(),
  time: z.string(),
  facts: reportSchema.pick(FACTS).extend({ reason: z.string(), message: z.string(), phase: z.string() }),
  /** An outage is told only if it lasts, so that one lost poll pages nobody. `errors` is what was told before it. */
  grace: z.object({ untilMs: z.number(), errors: reportSchema.shape.errors }).optional(),
});
const backlogSchema = z.object({
  owed: z.array(z.union([pendingNotice, pendingStatus])),
  /** What was last told of health and of a commit. Each is present only where the report would suggest otherwise. */
  wasIll: z.boolean().optional(),
  lastCommit: commitStateSchema.pick({ commit: true, state: true }).optional(),
  /** While the sync's cluster is lost: the notice of that, and whom this sync has it for. */
  outage: addressed.extend({ cluster: z.string(), untilMs: z.number() }).optional(),
  /** What was last told of the sync's own errors, while those of its cluster stand in their place. */
  ownErrors: reportSchema.shape.errors.optional(),
});

/** What one sync has yet to send, oldest first. It is saved in the same write as the report that it follows from. */
export type Backlog = Readonly<z.infer<typeof backlogSchema>>;
export type PendingNotice = z.infer<typeof pendingNotice>;
export type PendingStatus = z.infer<typeof pendingStatus>;
export type PendingNotification = PendingNotice | PendingStatus;

export interface BacklogOptions {
  readonly nowMs: number;
  readonly graceMs: number;
  /** Undefined if the sync gets no commit statuses. */
  readonly permit: Permit | undefined;
  readonly recipientsOf: (item: PendingNotification) => string[];
}

/** The backlog with what one change of the report adds to it, and without what that makes obsolete. */
export function backlogAfter(backlog: Backlog, step: Step, options: BacklogOptions): Backlog {
  const { sync, before, after } = step;
  const impliedBy = (report: Report): Backlog["lastCommit"] => commitStatesAfter(undefined, report, sync).at(-1);
  const wasIll = backlog.wasIll ?? countsAsIll(before, false);
  const withheld = backlog.owed.find((it) => !isOfCluster(it) && graceLeftMs(it, options.nowMs) > 0);
  const grace = withheld && "kind" in withheld ? withheld.grace : undefined;
  const ownErrors = before.outage ? (backlog.ownErrors ?? []) : (grace?.errors ?? before.errors.slice(0, 1));
  const own = (report: Report): Report => (report.outage ? { ...report, errors: ownErrors } : report);
  const ownStep = { ...step, before: own(before), after: own(after) };
  const notices = hasGoneWithCluster(after) ? [] : pendingNotices(ownStep, wasIll, grace, options);

  const { permit } = options;
  const last = backlog.lastCommit ?? impliedBy(before);
  const states = permit ? commitStatesAfter(last, after, sync) : [];
  const statuses = permit ? states.map((state) => ({ ...state, id: randomUUID(), to: [], permit })) : [];
  const [told, implied] = [states.at(-1) ?? last, impliedBy(after)].map((it) => it && pick(it, ["commit", "state"]));

  const isReplaced = (item: PendingNotification): boolean =>
    "commit" in item && states.some(({ commit }) => commit === item.commit);
  const fresh = [...notices, ...statuses].map((item) => ({ ...item, to: options.recipientsOf(item) }));
  return {
    owed: [...backlog.owed.filter((it) => it !== withheld && !isReplaced(it)), ...fresh],
    wasIll: countsAsIll(after, wasIll) === countsAsIll(after, false) ? undefined : true,
    lastCommit: permit && !isEqual(told, implied) ? told : undefined,
    outage: backlog.outage,
    ownErrors: after.outage && ownErrors.length > 0 ? ownErrors : undefined,
  };
}

/** During an outage's `grace`, each step is judged as if the outage began with it, but keeps the first deadline. */
function pendingNotices(
  step: Step,
  wasIll: boolean,
  grace: PendingNotice["grace"],
  options: BacklogOptions,
): PendingNotice[] {
  const { sync, after } = step;
  const before = grace ? { ...step.before, errors: grace.errors } : step.before;
  const isWithheld = isOutage(after) && (grace !== undefined || !isOutage(before));
  const graceMs = hasLostTouch(after) ? Math.max(options.graceMs, LEAST_REMOTE_GRACE_MS) : options.graceMs;
  const wait = grace ?? { untilMs: options.nowMs + graceMs, errors: before.errors.slice(0, 1) };
  const { health, revision, attemptedRevision, heldId } = after;
  return noticesOf({ ...step, before }, wasIll).map(({ kind, reason, message }) => ({
    id: randomUUID(),
    to: [],
    kind,
    cluster: after.cluster,
    time: after.times.changed,
    facts: { reason, message, phase: headlineOf(after, sync).phase, health, revision, attemptedRevision, heldId },
    grace: kind === "failed" && isWithheld ? wait : undefined,
  }));
}

function isOutage(report: Report): boolean {
  const { errors } = report;
  return hasLostTouch(report) || (errors.length > 0 && errors.every(({ reason }) => OUTAGES.has(reason)));
}

export function isOfCluster(item: PendingNotification): item is PendingNotice & { about: "cluster" } {
  return "kind" in item && item.about === "cluster";
}

/** Positive while the item must not be sent. */
export function graceLeftMs(item: PendingNotification, nowMs: number): number {
  return "kind" in item && item.grace ? item.grace.untilMs - nowMs : 0;
}

/** The oldest items, which have to go for the rest to fit. */
export function overflowOf(owed: readonly PendingNotification[]): PendingNotification[] {
  let bytes = 0;
  return owed.toReversed().filter((item) => (bytes += Buffer.byteLength(JSON.stringify(item))) > MOST_BYTES);
}

/** Undefined if there is nothing to save. */
export function encodeBacklog(backlog: Backlog): string | undefined {
  const { owed, ...remembered } = backlog;
  return owed.length > 0 || Object.values(remembered).some(Boolean) ? canonicalJson(backlog) : undefined;
}

/** Undefined if the text is damaged. */
export function decodeBacklog(text: string): Backlog | undefined {
  return backlogSchema.safeParse(parseJson(text)).data;
}
