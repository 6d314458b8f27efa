import { shortId } from "../model/source.ts";
import { count } from "../model/text.ts";
import { isReadyForDependents, isSynced, waitsForDependency, type Progress } from "../state/report.ts";
import { withoutStageWait, type AwaitedDependencies, type Wait } from "../state/wait.ts";

/** Where other syncs stand, whichever process runs them. */
export interface SyncIndex {
  /** Undefined if there is no such sync. */
  read(sync: string): Promise<PublishedState | undefined>;
}

export interface PublishedState {
  /** Undefined until it has something to say about the present. */
  readonly progress: Progress | undefined;
  readonly dependsOn: readonly string[];
  /** When this was learnt. */
  readonly seenMs: number;
  /** Words that follow its name, for when it is not ready. */
  readonly whyNotReady: string;
}

/** Every sync that can be reached through `dependsOn`. One that does not exist is undefined. */
export type Ancestry = ReadonlyMap<string, PublishedState | undefined>;

export interface Dependent {
  readonly name: string;
  readonly dependsOn: readonly string[];
  readonly commitId: string;
  /** The dependencies on the same repository that have yet to reach the commit. */
  readonly behind: readonly string[];
  readonly isDegraded: boolean;
  /** Set if an interpreted object declares it: the syncs above it. Its dependencies may then be yet to be declared. */
  readonly above?: readonly string[] | undefined;
}

export async function ancestryOf(
  { dependsOn, above }: Pick<Dependent, "dependsOn" | "above">,
  others: SyncIndex,
): Promise<Ancestry> {
  const ancestry = new Map<string, PublishedState | undefined>();
  const visit = async (name: string): Promise<void> => {
    if (ancestry.has(name)) return;
    ancestry.set(name, undefined);
    const other = await others.read(name);
    ancestry.set(name, other);
    await Promise.all([...(other?.dependsOn ?? []), ...partsOf(name, other, above)].map(visit));
  };
  await Promise.all(dependsOn.map(visit));
  return ancestry;
}

/** The syncs that count towards this one's readiness. One that is `above` the dependent would have it wait for itself. */
function partsOf(name: string, other: PublishedState | undefined, above: Dependent["above"]): readonly string[] {
  return above?.includes(name) ? [] : (other?.progress?.readiness?.syncs ?? []);
}

/** What a new commit has to wait for, if anything. */
export function dependencyWait(dependent: Dependent, ancestry: Ancestry): Wait | undefined {
  const heldBy = (blocking: string[]): AwaitedDependencies => ({
    blocking,
    behind: dependent.behind,
    all: [...ancestry.keys()],
  });
  const path = pathIntoCycle([dependent.name], dependent.dependsOn, ancestry, new Set());
  if (path) {
    const cycle = path.slice(path.indexOf(path.at(-1) ?? ""));
    const message = `The syncs depend on each other: ${cycle.join(" → ")}. Break the cycle in "dependsOn".`;
    return { reason: "DependencyCycle", message, dependencies: { ...heldBy([]), intoCycle: path[1] } };
  }
  const missing = dependent.dependsOn.find((name) => !ancestry.get(name));
  if (missing !== undefined && !dependent.above)
    return {
      reason: "DependencyNotFound",
      message: `Waiting for ${missing}, ${NOT_FOUND}`,
      dependencies: heldBy([missing]),
    };
  const [first, ...others] = blockersOf(dependent, ancestry);
  if (first === undefined) return undefined;
  const more = others.length > 0 ? ` And for ${count(others.length, "more sync")}.` : "";
  const message = `Waiting for ${explain(first, ancestry, dependent)}${more}`;
  const dependencies = heldBy([first, ...others]);
  const theirs = ancestry.get(first)?.progress?.waiting;
  // A window may stay closed for days with nothing amiss.
  if (theirs?.reason === "WindowClosed")
    return {
      reason: "WindowClosed",
      message,
      dependencies,
      untilMs: theirs.until ? Date.parse(theirs.until) : Infinity,
    };
  // So may a stage soak for days.
  return { reason: "DependencyNotReady", message, dependencies, ...(theirs?.awaited && { untilMs: Infinity }) };
}

const NOT_FOUND = 'which does not exist. Declare it, or correct "dependsOn".';

function blockersOf(dependent: Dependent, ancestry: Ancestry): string[] {
  const awaited = new Set(dependent.dependsOn);
  const blockers: string[] = [];
  for (const name of awaited) {
    const other = ancestry.get(name);
    // What a suspended sync had deployed still serves those who wait for the one that declares it.
    const isResting = other?.progress?.activity === "suspended" && !dependent.dependsOn.includes(name);
    if (isResting) continue;
    if (holdsBack(name, other, dependent)) blockers.push(name);
    else for (const part of partsOf(name, other, dependent.above)) if (part !== dependent.name) awaited.add(part);
  }
  return blockers;
}

function holdsBack(
  name: string,
  other: PublishedState | undefined,
  { behind, isDegraded, commitId, above }: Dependent,
): boolean {
  const progress = other?.progress && withoutStageWait(other.progress);
  if (!progress || behind.includes(name) || !isSynced(progress)) return true;
  if (above?.includes(name)) return false;
  // A broken dependent may be the cause of its dependency's illness, and this commit the cure for both.
  const mayBeFix = isDegraded && progress.history[0]?.revision !== commitId;
  return !isReadyForDependents(progress) && !mayBeFix;
}

/** It ends with the first sync that it meets twice. */
function pathIntoCycle(
  path: readonly string[],
  next: readonly string[],
  ancestry: Ancestry,
  cleared: Set<string>,
): string[] | undefined {
  for (const name of next) {
    if (path.includes(name)) return [...path, name];
    if (cleared.has(name)) continue;
    const longer = pathIntoCycle([...path, name], ancestry.get(name)?.dependsOn ?? [], ancestry, cleared);
    if (longer) return longer;
    cleared.add(name);
  }
  return undefined;
}

/** Follows the chain of waiting syncs to the one at its root. */
function explain(name: string, ancestry: Ancestry, dependent: Dependent, seen: readonly string[] = []): string {
  const other = ancestry.get(name);
  if (!other) return `${name}, ${dependent.above ? "which no sync has declared yet." : NOT_FOUND}`;
  const { progress, dependsOn, whyNotReady } = other;
  const mayWait = !progress || isReadyForDependents(progress) || waitsForDependency(progress);
  const next = mayWait
    ? dependsOn.find((it) => !seen.includes(it) && !isReadyForDependents(ancestry.get(it)?.progress))
    : undefined;
  const label = progress?.object ?? name;
  if (next !== undefined) return `${label}, which waits for ${explain(next, ancestry, dependent, [...seen, name])}`;
  const isLate = isReadyForDependents(progress);
  return `${label}, ${isLate ? `which has not reached ${shortId(dependent.commitId)} yet.` : whyNotReady}`;
}
