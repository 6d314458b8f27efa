// What a sync can show to the stages after it: at which commits it has been Synced and Healthy, and for how long.
// It counts that time itself, while it watches. So a reader needs no clock, and cannot take stale health for proof.

import { isEqual, minBy, partition, uniq } from "es-toolkit";
import * as z from "zod";

/** A commit, and a time at which it was the head of its ref. That orders commits, also those of a registry. */
export const datedCommit = z.object({ id: z.string(), atMs: z.number() });
/** One thing that a sync follows. `name` is that of its part in the sync's commit ids. */
const followed = z.object({ name: z.string(), repo: z.string(), ref: z.string().optional() });

/** A time in which the sync had one output, and was Healthy without a break. */
const spell = z.object({
  output: z.string(),
  /** Those that were applied in whole meanwhile, the newest first. */
  commits: z.array(datedCommit),
  sources: z.array(followed),
  /** How much of it was watched, up to `countedMs`. */
  healthyMs: z.number(),
  countedMs: z.number(),
  /** Set if the output was rolled back, and a person has had it tried again. That counts for steps, and not for stages. */
  isRetry: z.boolean().optional(),
  /** The process that is counting on from there. */
  watcher: z.string().optional(),
  /** When another output took its place or, if that came first, when other settings were declared. */
  endedMs: z.number().optional(),
});

/** What was let in last. `output` and `settings` are digests. */
const applied = datedCommit.extend({
  output: z.string(),
  settings: z.string(),
  sources: z.array(followed),
  /** The pin that it came by. */
  pin: z.string().optional(),
  isWhole: z.boolean().optional(),
  /** Set once the output has been Healthy. */
  isUp: z.boolean().optional(),
  /** Set while other settings are declared: the last time at which they are known not to have been. */
  outdatedMs: z.number().optional(),
});

export const proofSchema = z.object({
  applied: applied.optional(),
  /** The newest first. */
  spells: z.array(spell),
  /** The outputs that were rolled back, until a new one has been Healthy. */
  rejected: z.array(z.string()).optional(),
  /** The commits that a rollback or a revert has taken back, for stages further down. */
  withdrawn: z.array(z.string()).optional(),
  /** How many outputs in a row were replaced before any soak had ended. */
  cutShort: z.number().optional(),
});

export type DatedCommit = z.infer<typeof datedCommit>;
export type Followed = z.infer<typeof followed>;
export type Spell = z.infer<typeof spell>;
export type Applied = z.infer<typeof applied>;
export type Proof = z.infer<typeof proofSchema>;

export const NO_PROOF: Proof = { spells: [] };
const MOST = { spells: 8, commits: 20, rejected: 10 };

/** The one that is still going on. */
export function openSpell(proof: Proof | undefined): Spell | undefined {
  const [last] = proof?.spells ?? [];
  return last?.endedMs === undefined ? last : undefined;
}

export function isRejected({ applied: last, rejected = [] }: Proof = NO_PROOF): boolean {
  return last !== undefined && rejected.includes(last.output);
}

/** When a spell will have lasted that long, if all stays as it is. Undefined while nobody counts. */
export function soakEndMs({ healthyMs, countedMs, watcher }: Spell, soakMs: number): number | undefined {
  return watcher === undefined ? undefined : countedMs + soakMs - healthyMs;
}

function withOpen(proof: Proof, change: (open: Spell) => Spell | undefined): Proof {
  const open = openSpell(proof);
  return open ? { ...proof, spells: [change(open) ?? [], proof.spells.slice(1)].flat() } : proof;
}

/** Adds the time that was watched up to `untilMs`. From `nowMs` on it is `watcher` who counts, or nobody. */
export function counted(proof: Proof, untilMs: number, nowMs: number, watcher: string | undefined): Proof {
  return withOpen(proof, (open) => {
    const moreMs = open.watcher === undefined ? 0 : Math.max(0, Math.floor(untilMs - open.countedMs));
    const countedMs = watcher === undefined ? open.countedMs + moreMs : nowMs;
    return { ...open, healthyMs: open.healthyMs + moreMs, countedMs, watcher };
  });
}

/** It is not Healthy, or not as Git has it. All of its time at this output is void. */
export function broken(proof: Proof): Proof {
  return withOpen(proof, () => undefined);
}

/** It is Synced and Healthy. */
export function healthy(proof: Proof, nowMs: number, watcher: string): Proof {
  const { applied: last, spells } = proof;
  if (!last?.isWhole) return proof;
  const isRetry = isRejected(proof) || undefined;
  const { id, atMs, output, sources } = last;
  const open = openSpell(proof) ?? { output, commits: [], sources, healthyMs: 0, countedMs: nowMs, watcher };
  const earlier = isEqual(open.sources, sources) ? open.commits.filter((it) => it.id !== id) : [];
  const current = { ...open, isRetry, sources, commits: someCommits([{ id, atMs }, ...earlier]) };
  return {
    ...proof,
    applied: { ...last, isUp: true },
    withdrawn: isRetry ? proof.withdrawn : withdrawing(proof, [], id),
    spells: few([current, ...spells.filter((it) => it !== open)]),
    rejected: last.pin === undefined && !isRetry ? undefined : proof.rejected,
  };
}

/** The first is the release itself, and the likeliest to be tagged later. */
function someCommits(all: DatedCommit[]): DatedCommit[] {
  return all.filter((_, at) => at < MOST.commits - 1 || at === all.length - 1);
}

function withdrawing({ withdrawn = [] }: Proof, more: readonly DatedCommit[], but?: string): string[] | undefined {
  const all = uniq([...more.map(({ id }) => id), ...withdrawn]).filter((id) => id !== but);
  return all.length > 0 ? all.slice(0, 2 * MOST.commits) : undefined;
}

/** A long soak must not lose its revision to many that were enough for a short one. */
function few(spells: Spell[]): Spell[] {
  const shortest = spells.length > MOST.spells && minBy(spells.slice(MOST.spells / 2), (it) => it.healthyMs);
  return spells.filter((it) => it !== shortest);
}

export interface Admission {
  readonly isRollback: boolean;
  /** The shortest soak that any later stage has. */
  readonly leastSoakMs: number;
  readonly nowMs: number;
}

/** A revision is let in. */
export function admitted(proof: Proof, next: Applied, { isRollback, leastSoakMs, nowMs }: Admission): Proof {
  const { applied: last } = proof;
  const isGood = (output: string): boolean => isRollback && output === next.output;
  const rejecting = (outputs: string[]): string[] | undefined => {
    const all = uniq([...outputs, ...(proof.rejected ?? [])]).filter((it) => !isGood(it));
    return all.length > 0 ? all.slice(0, MOST.rejected) : undefined;
  };
  if (last?.output === next.output) {
    const isWhole = last.id === next.id ? last.isWhole : undefined;
    return { ...proof, applied: { ...next, isWhole, isUp: last.isUp }, rejected: rejecting([]) };
  }

  const endedMs = Math.min(nowMs, last?.outdatedMs ?? nowMs);
  const hasSoaked = (openSpell(proof)?.healthyMs ?? -1) >= leastSoakMs;
  const { spells } = withOpen(proof, (open) => (hasSoaked ? { ...open, watcher: undefined, endedMs } : undefined));
  // Going back to an earlier output, also by a revert in Git, takes back all that came after it.
  const backTo = spells.findIndex((it) => it.output === next.output);
  const isTakenBack = (it: Spell, at: number): boolean =>
    backTo >= 0 ? at < backTo : isRollback && it.commits.some(({ atMs }) => atMs >= next.atMs);
  const left = [...(last ? [last.output] : []), ...spells.filter(isTakenBack).map(({ output }) => output)];
  const undone = [last ?? [], ...[openSpell(proof) ?? [], spells.filter(isTakenBack)].flat().map((it) => it.commits)];
  return {
    applied: next,
    withdrawn: withdrawing(proof, isRollback || backTo >= 0 ? undone.flat() : [], next.id),
    spells: spells.filter((it, at) => !isTakenBack(it, at)),
    rejected: rejecting(isRollback ? left : []),
    cutShort: hasSoaked || !last || isRollback ? undefined : (proof.cutShort ?? 0) + 1,
  };
}

/** A rollback has been asked for. That counts at once, also if it cannot be applied. */
export function takenBack(proof: Proof): Proof {
  const output = proof.applied?.output;
  if (output === undefined) return proof;
  const rejected = uniq([output, ...(proof.rejected ?? [])]).slice(0, MOST.rejected);
  const [undone, spells] = partition(proof.spells, (it) => it.output === output);
  return { ...proof, rejected, spells, withdrawn: withdrawing(proof, commitsIn({ ...proof, spells: undone })) };
}

/** For commits that a force-push has taken off the branch. */
export function withoutCommits(proof: Proof, gone: ReadonlySet<string>): Proof {
  const spells = proof.spells.map((it) => ({ ...it, commits: it.commits.filter(({ id }) => !gone.has(id)) }));
  return { ...proof, spells: spells.filter((it) => it.commits.length > 0 || it.endedMs === undefined) };
}

/** Those that it has been at, the newest first. */
export function commitsIn(proof: Proof | undefined): DatedCommit[] {
  return [proof?.applied ?? [], ...(proof?.spells ?? []).map(({ commits }) => commits)].flat();
}

/** When the commit was the head of its ref, if the sync has been at it. */
export function dateOf(proof: Proof | undefined, commitId: string): number | undefined {
  return commitsIn(proof).find(({ id }) => id === commitId)?.atMs;
}
