// Which revision runs where. An app is what its source says, whatever its syncs are called.

import { compact, countBy, groupBy, maxBy, uniq } from "es-toolkit";
import { inNameOrder, lossOf, type Deployment, type ShownWait } from "./deployment.ts";
import type { Health } from "./health.ts";
import { normalUrl } from "./repo-url.ts";
import { formatCharts } from "./revision.ts";
import { isChartRepo } from "./source-id.ts";
import { shortId } from "./source.ts";

export interface AppRevisions {
  /** The chart or the path, with `*` for the part that differs between its syncs. */
  readonly name: string;
  readonly repo: string;
  /** In the order in which a release goes through them, and then the newest first. */
  readonly groups: readonly RevisionGroup[];
}

/** The syncs of an app that are in the same state at the same revision. */
export interface RevisionGroup {
  readonly revision: string | undefined;
  /** The short id, or the version of a chart. */
  readonly version: string | undefined;
  readonly phase: string;
  readonly health: Health | undefined;
  /** Their cluster is lost, so `revision` is what they last had. */
  readonly isUnreachable: boolean;
  /** Another sync of the app has moved on from their last release. */
  readonly isBehind: boolean;
  readonly isPinned: boolean;
  readonly needsAttention: boolean;
  readonly trying: string | undefined;
  readonly waiting: ShownWait | undefined;
  readonly places: readonly Place[];
}

type GroupState = Omit<RevisionGroup, "places">;

export interface Place {
  readonly cluster: string;
  readonly sync: string;
  /** The cluster, and the sync too where that alone does not say which is meant. */
  readonly label: string;
  /** Counted from 1, if promotion links the app's syncs. */
  readonly stage: number | undefined;
  /** Its step in a rollout. */
  readonly step: number | undefined;
}

/** `isShown` narrows the table. What is behind is still judged by all. */
export function revisionsByApp<T extends Deployment>(
  all: readonly T[],
  isShown: (it: T) => boolean = () => true,
): AppRevisions[] {
  const stages = stagesOf(all);
  const isOneCluster = all.every(({ cluster }) => cluster === all[0]?.cluster);
  const apps = appsOf(all).flatMap((syncs) => {
    const groups = groupsOf(syncs, isShown, stages, isOneCluster);
    return groups.length > 0 ? [{ name: nameOf(syncs), repo: syncs[0]?.source.repo ?? "", groups }] : [];
  });
  const namesakes = countBy(apps, ({ name }) => `/${name}`);
  return apps
    .map((it) => (namesakes[`/${it.name}`] === 1 ? it : { ...it, name: qualified(it.repo, it.name) }))
    .toSorted((a, b) => inNameOrder(a.name, b.name));
}

/** The words beside a group's health. `when` words a time. */
export function remarksOn(group: RevisionGroup, when: (time: string) => string): string[] {
  const { phase, isUnreachable, isBehind, isPinned, trying, waiting } = group;
  const isPlain = phase === "Synced" || (phase === "Waiting" && waiting) || (phase === "Syncing" && trying);
  return [
    isUnreachable ? "unreachable" : !isPlain && phase,
    isBehind && "behind",
    isPinned && "pinned",
    trying && `${phase === "Failed" ? "tried" : "trying"} ${shortId(trying)}`,
    waiting && describeWait(waiting, when),
  ].filter((it) => typeof it === "string");
}

/** "Soaking (5d0c1e2 in shop-staging), ends in 12m" */
function describeWait({ reason, revision, sync, until }: ShownWait, when: (time: string) => string): string {
  const awaited = compact([revision && shortId(revision), sync]).join(" in ");
  return reason + (awaited && ` (${awaited})`) + (until === undefined ? "" : `, ends ${when(until)}`);
}

/** Syncs of one source, but for a folder that is named after their cluster, and the stages and steps that promotion links. */
function appsOf<T extends Deployment>(all: readonly T[]): T[][] {
  const known = all.filter(({ source }) => source.repo !== "");
  const keys = new Map(known.map((it) => [it.id, `${repoOf(it)} ${patternOf(it).join("/")}`]));
  const byName = new Map(known.map((it) => [it.id, it]));
  const joined = new Map<string, string>();
  const rootOf = (key = ""): string => (joined.has(key) ? rootOf(joined.get(key)) : key);
  const firstOfRollout = new Map(known.toReversed().map((it) => [it.step?.of, it.id]));
  for (const sync of known) {
    const linked = [...sync.promoteFrom, sync.step && firstOfRollout.get(sync.step.of)];
    for (const earlier of linked.flatMap((name) => byName.get(name ?? "") ?? [])) {
      const [one, other] = [rootOf(keys.get(sync.id)), rootOf(keys.get(earlier.id))];
      if (one !== other && isOverlayOf(sync, earlier)) joined.set(one, other);
    }
  }
  return Object.values(groupBy(known, ({ id }) => rootOf(keys.get(id))));
}

function repoOf({ source }: Deployment): string {
  return normalUrl(source.repo.replace(/\/+$/, ""));
}

function foldersOf({ source }: Deployment): string[] {
  return source.path.split("/").filter((it) => it !== "" && it !== ".");
}

function patternOf(sync: Deployment): string[] {
  return foldersOf(sync).map((it) => (it === sync.cluster ? "*" : it));
}

/** As `shop/staging` and `shop/prod`. A stage may also wait for another app, such as a test suite. */
function isOverlayOf(one: Deployment, other: Deployment): boolean {
  const [ours, theirs] = [patternOf(one), patternOf(other)];
  const differences = ours.filter((it, at) => it !== theirs[at] && it !== "*" && theirs[at] !== "*");
  return repoOf(one) === repoOf(other) && differences.length <= 1;
}

function nameOf(syncs: readonly Deployment[]): string {
  const [first = [], ...others] = syncs.map(foldersOf);
  const { repo = "" } = syncs[0]?.source ?? {};
  const path = first.map((it, at) => (others.every((other) => other[at] === it) ? it : "*")).join("/");
  return isChartRepo(repo) || path === "" ? lastPartOf(repo) : path;
}

function qualified(repo: string, name: string): string {
  return name === lastPartOf(repo) ? repo.replace(/^[\w+]+:\/\//, "") : `${lastPartOf(repo)}/${name}`;
}

export function lastPartOf(repo: string): string {
  return repo.replace(/(\.git)?\/*$/, "").replace(/.*[/:]/, "");
}

/** How many stages come before each sync. */
function stagesOf(all: readonly Deployment[]): Map<string, number> {
  const earlier = new Map(all.map(({ id, promoteFrom }) => [id, promoteFrom]));
  const stages = new Map<string, number>();
  const visit = (name: string): number => {
    if (!stages.has(name)) {
      // A loop ends here.
      stages.set(name, 0);
      stages.set(name, Math.max(0, ...(earlier.get(name) ?? []).map((it) => visit(it) + 1)));
    }
    return stages.get(name) ?? 0;
  };
  for (const { id } of all) visit(id);
  return stages;
}

function groupsOf<T extends Deployment>(
  syncs: readonly T[],
  isShown: (it: T) => boolean,
  stages: ReadonlyMap<string, number>,
  isOneCluster: boolean,
): RevisionGroup[] {
  const passed = new Set(syncs.flatMap(passedBy));
  const inCluster = countBy(syncs, ({ cluster }) => `/${cluster}`);
  const order = uniq(syncs.map(({ id }) => stages.get(id) ?? 0)).toSorted((a, b) => a - b);
  const placeOf = ({ id, object, cluster, step }: Deployment): Place => {
    const name = object?.replace(" ", "/") ?? id;
    const label = isOneCluster ? name : inCluster[`/${cluster}`] === 1 ? cluster : `${cluster} (${name})`;
    const stage = order.length > 1 ? order.indexOf(stages.get(id) ?? 0) + 1 : undefined;
    return { cluster, sync: id, label, stage, step: step?.index };
  };
  const entries = syncs
    .filter(isShown)
    .map((it) => ({
      stage: stages.get(it.id) ?? 0,
      step: it.step?.index ?? 0,
      state: stateOf(it, passed),
      place: placeOf(it),
    }))
    .toSorted(
      (a, b) =>
        a.stage - b.stage ||
        a.step - b.step ||
        Number(a.state.isBehind) - Number(b.state.isBehind) ||
        inNameOrder(a.place.label, b.place.label),
    );
  const likeness = ({ waiting, ...state }: GroupState): string =>
    JSON.stringify([state, waiting?.reason, waiting?.revision]);
  return Object.values(groupBy(entries, ({ state }) => likeness(state))).flatMap((alike) => {
    const waiting = sharedWait(alike.flatMap(({ state }) => state.waiting ?? []));
    return alike[0] ? [{ ...alike[0].state, waiting, places: alike.map(({ place }) => place) }] : [];
  });
}

/** It ends when the last of them does. */
function sharedWait(waits: readonly ShownWait[]): ShownWait | undefined {
  const [first] = waits;
  const ends = waits.map(({ until }) => until);
  const until = ends.includes(undefined) ? undefined : maxBy(ends, (it) => Date.parse(it ?? ""));
  return first && { ...first, sync: waits.every(({ sync }) => sync === first.sync) ? first.sync : undefined, until };
}

/** The releases that a sync has left behind. A pin goes back, and so shows nothing. */
function passedBy({ releases: [last, ...earlier], pin }: Deployment): string[] {
  return pin === undefined ? uniq(earlier).filter((it) => it !== last) : [];
}

function stateOf(sync: Deployment, passed: ReadonlySet<string>): GroupState {
  const { revision, phase, health, needsAttention, trying, waiting, releases } = sync;
  return {
    revision,
    version: versionOf(sync),
    phase,
    health,
    isUnreachable: lossOf(sync) !== undefined,
    isBehind: passed.has(releases[0] ?? ""),
    isPinned: sync.pin !== undefined,
    needsAttention,
    trying,
    waiting,
  };
}

function versionOf({ source, revision, charts }: Deployment): string | undefined {
  if (revision === undefined || charts.length === 0) return revision && shortId(revision);
  const versions = charts.length === 1 ? (charts[0]?.version ?? "") : formatCharts(charts);
  return isChartRepo(source.repo) ? versions : `${shortId(revision)} (${versions})`;
}
