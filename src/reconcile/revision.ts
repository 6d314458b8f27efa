import type { DesiredSet } from "../desired/desired.ts";
import type { Order } from "../desired/order.ts";
import { syncNameOf } from "../model/interpreted.ts";
import type { Rendered } from "../model/manifest.ts";
import type { Revision } from "../model/revision.ts";
import { commitOf } from "../model/source-id.ts";
import { shortId } from "../model/source.ts";
import { changedScopeSettings } from "../prune/accidental-removal.ts";
import type { Loaded, Renders } from "../render/renders.ts";
import { scopeSettingsOf } from "../settings/digests.ts";
import { syncsIn } from "../settings/order.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { isSameRepository } from "../source/git/repo-name.ts";
import { displayUrl } from "../source/git/url.ts";
import type { TrackedRef } from "../source/ref.ts";
import { hasNewRenderSettings } from "../state/record.ts";
import type { SyncState } from "../state/reducer.ts";
import type { Wait } from "../state/wait.ts";
import { ancestryOf, dependencyWait, type PublishedState, type SyncIndex } from "./depends-on.ts";
import { startWait } from "./start-after.ts";
import { describeOpening, nextOpening } from "./windows.ts";

/** The commit that a pass is to work on, if any, and what the newest one has to wait for, if anything. */
export type Choice =
  | { readonly commitId: string; readonly wait?: Wait | undefined }
  | { readonly commitId?: undefined; readonly wait: Wait };

export type RevisionPolicy = () => Promise<Choice>;

/** The chosen commit, rendered and given its identity in the cluster. */
export interface PlacedCommit extends Loaded {
  readonly desired: DesiredSet;
  readonly order: Order;
  /** What a newer commit waits for. */
  readonly newer: Wait | undefined;
}

/** Where earlier stages, or a person who promotes, have a sync go in place of the head of its ref. */
export interface Lead {
  /** Undefined while a new stage has nothing to take. */
  readonly revision: Revision | undefined;
  /** When its commit was the head. */
  readonly atMs: number | undefined;
  /** What the revisions after it wait for. */
  readonly wait?: Wait | undefined;
  /** Set while an earlier stage has yet to speak, as after a restart. What it had proven may be back in a moment. */
  readonly isProvisional?: boolean;
  /** Set if a person has asked for it. It then passes every gate. */
  readonly isForced?: boolean;
}

/** What the choice of a running sync's commit rests on. */
export interface RevisionFacts {
  readonly settings: SyncSettings;
  readonly state: SyncState;
  readonly pin: string | undefined;
  /** What the commit that was let in last renders to. */
  readonly enforced: Rendered | undefined;
  readonly renders: Renders;
  readonly others: SyncIndex;
  /** Whether Flux or Argo CD has its object in the cluster, and so has started it already. */
  readonly isTakenOver: () => boolean;
  /** Under `apply: manual`: what the commit waits for, unless its plan is approved. Throws if it has none. */
  readonly askPerson: (commitId: string) => Promise<Wait | undefined>;
  /** Under `apply: manual`: whether a commit that was let in has since come to stand for other objects. */
  readonly needsNewApproval: (commitId: string) => Promise<boolean>;
  readonly lead: Lead | undefined;
  /** In a rollout in steps: what the commit waits for, unless it is the sync's turn. */
  readonly stepWait: (commitId: string) => Promise<Wait | undefined>;
  /** For the objects in `dependsOn`. */
  readonly objectWait: () => Promise<Wait | undefined>;
  readonly signal: AbortSignal;
}

/** Says what a new commit has to wait for. */
type Gate = (commitId: string, facts: RevisionFacts) => Promise<Wait | undefined>;

/** The first gate to return a wait decides. */
const GATES: readonly Gate[] = [earlierStep, unapprovedPlan, closedWindow, unreadyDependency, unreadyStart];

/** The head of the sync's ref, or what has been promoted to it, once that has passed every gate. */
export async function followRef(facts: RevisionFacts): Promise<Choice> {
  const { settings, state, pin, lead, renders } = facts;
  if (lead?.wait && !lead.revision) return { wait: lead.wait };
  const commitId = lead?.revision?.commit ?? (await renders.ref.head(pin, state.record.enforcedCommit));
  const hasSameSettings = !hasNewRenderSettings(settings, state.record);
  const begun = hasSameSettings ? unfinishedCommit(settings, state) : undefined;
  // A pin waits for nothing: it is the way out of an incident. Nor does a rollout that has begun.
  const wasLetIn = hasSameSettings && [state.record.enforcedCommit, begun].includes(commitId);
  const isFree = pin !== undefined || lead?.isForced || (wasLetIn && !(await facts.needsNewApproval(commitId)));

  let wait: Wait | undefined;
  for (const gate of isFree ? [] : GATES) wait ??= await gate(commitId, facts);
  if (!wait) return { commitId, wait: lead?.wait };

  const mayGoOn = begun !== undefined && !changedScopeSettings(state.record.scopeSettings, scopeSettingsOf(settings));
  if (mayGoOn && (await renderOf(facts, begun)) && !(await facts.needsNewApproval(begun)))
    return { commitId: begun, wait };
  // A chart may look up what its dependency has yet to create. Anything else can be ready when the wait ends.
  if (
    wait.dependencies?.blocking.length &&
    !wait.awaited &&
    !settings.helm &&
    !settings.sources &&
    settings.renderer !== "helm"
  )
    void renderOf(facts, commitId);
  return { wait };
}

/** Whether a gate can keep a new commit waiting. */
export function mayHoldBack({ apply, windows, dependsOn, promoteFrom = [], step }: SyncSettings): boolean {
  return apply !== "auto" || windows.length + dependsOn.length + promoteFrom.length > 0 || step !== undefined;
}

/** The commit that was let in last, while some of it is still to be applied. Only a sync that can hold one back has it. */
export function unfinishedCommit(settings: SyncSettings, { record, progress }: SyncState): string | undefined {
  if (!mayHoldBack(settings)) return undefined;
  const { activity, attemptedRevision: id, revision } = progress;
  return activity === "syncing" || (id === record.enforcedCommit && id !== revision) ? id : undefined;
}

/** A pass that has been aborted must not cancel the render of the next. */
async function renderOf({ renders, signal }: RevisionFacts, commitId: string): Promise<Rendered | undefined> {
  return signal.aborted ? undefined : (await renders.load(commitId).catch(() => undefined))?.rendered;
}

/** A commit that changes nothing here has nothing to wait for. */
async function changesNothing(commitId: string, facts: RevisionFacts): Promise<boolean> {
  return facts.enforced !== undefined && facts.enforced === (await renderOf(facts, commitId));
}

async function earlierStep(commitId: string, facts: RevisionFacts): Promise<Wait | undefined> {
  return !facts.settings.step || (await changesNothing(commitId, facts)) ? undefined : facts.stepWait(commitId);
}

/**
 * It comes before the window, so that a plan can be approved by day for the night. But until its dependencies are there,
 * a plan would be wrong: the commit may need their kinds, or look up their objects.
 */
async function unapprovedPlan(commitId: string, facts: RevisionFacts): Promise<Wait | undefined> {
  if (facts.settings.apply === "auto") return undefined;
  return (await unreadyDependency(commitId, facts)) ?? facts.askPerson(commitId);
}

async function closedWindow(commitId: string, facts: RevisionFacts): Promise<Wait | undefined> {
  const { settings } = facts;
  if (settings.windows.length === 0) return undefined;
  const nowMs = Date.now();
  const opening = nextOpening(settings.windows, nowMs);
  if ((opening.isOpen && opening.atMs === nowMs) || (await changesNothing(commitId, facts))) return undefined;

  // A Git server takes no short id, and the history does not have this commit yet.
  const bypass = { verb: facts.lead || settings.step ? "promote" : "pin", commit: commitId } as const;
  const message = `${shortId(commitId)} waits for a sync window. ${describeOpening(opening)}`;
  return { reason: "WindowClosed", message, bypass, untilMs: opening.atMs };
}

async function unreadyDependency(commitId: string, facts: RevisionFacts): Promise<Wait | undefined> {
  return (await unreadySync(commitId, facts)) ?? facts.objectWait();
}

export async function unreadySync(
  commitId: string,
  facts: Pick<RevisionFacts, "settings" | "state" | "renders" | "others"> & {
    readonly lead: Pick<Lead, "atMs"> | undefined;
  },
): Promise<Wait | undefined> {
  const { settings, state, renders, others, lead } = facts;
  const [{ name, lineage }, dependsOn] = [settings, syncsIn(settings.dependsOn)];
  if (dependsOn.length === 0) return undefined;
  const above = lineage && [lineage.root, ...lineage.above.map(syncNameOf)];
  const ancestry = await ancestryOf({ dependsOn, above }, others);
  const isAhead = (it: string): boolean =>
    (ancestry.get(it)?.progress?.promotion?.taken?.atMs ?? 0) > (lead?.atMs ?? Infinity);
  const lagging = await Promise.all(
    dependsOn.map(async (it) => !isAhead(it) && isBehind(ancestry.get(it), commitId, renders.ref)),
  );
  const behind = dependsOn.filter((_, at) => lagging[at]);
  return dependencyWait(
    { name, dependsOn, above, commitId, behind, isDegraded: state.progress.health === "Degraded" },
    ancestry,
  );
}

async function unreadyStart(
  _: string,
  { settings, state, others, isTakenOver }: RevisionFacts,
): Promise<Wait | undefined> {
  const { name, startAfter } = settings;
  if (!startAfter) return undefined;
  const isNew = state.record.enforcedCommit === undefined;
  const isStart = isNew ? !isTakenOver() : hasNewRenderSettings(settings, state.record);
  return isStart ? startWait(name, startAfter, others) : undefined;
}

/** One that is at the tip of its own ref is not behind: it has gone past the commit, or follows another ref. */
export async function isBehind(other: PublishedState | undefined, commitId: string, own: TrackedRef): Promise<boolean> {
  if (!other?.progress) return false;
  const { pin, source } = other.progress;
  const revision = other.progress.revision && commitOf(other.progress.revision);
  if (pin !== undefined || revision === commitOf(commitId)) return false;
  if (!isSameRepository(source.repo, displayUrl(own.settings.repo))) return false;
  return revision !== (await own.listOwn(Math.max(own.polledMs, other.seenMs), source.ref).catch(() => undefined));
}
