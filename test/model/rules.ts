// The promises, as pure functions. Nothing under test/model imports the product.
import type { KubeObject } from "../harness/objects.ts";
import type { Status } from "../harness/status.ts";
import {
  GUARDED_KINDS,
  type Name,
  nameOf,
  PART_OF,
  PEER_KEEP,
  POLICY,
  REPO_OF,
  type RepoName,
  REPOS,
  SET_ID,
  type SyncName,
  VALUE,
} from "./cast.ts";
import { declares, declaresIn, entriesOf, type Tree } from "./tree.ts";

export type Statuses = Map<SyncName, Status>;

/** What each repository holds after one push. A commit has no id until it has been pushed. */
export type Moment = Record<RepoName, { tree: Tree; id?: string }>;

/** A sync was pinned to the commit that has this tree. */
export interface Pin {
  sync: SyncName;
  tree: Tree;
}

export class Violation extends Error {
  constructor(
    readonly kind: "wrong deletion" | "orphan" | "bad revision" | "no convergence",
    detail: string,
  ) {
    super(`${kind}: ${detail}`);
  }
}

export const title = ({ kind, metadata }: KubeObject) => `${kind} ${metadata.name}`;
export const isApplied = (live: KubeObject) => live.metadata.annotations?.[VALUE] !== undefined;

const isKept = ({ metadata: { annotations } }: KubeObject) =>
  annotations?.[POLICY] === "abandon" || annotations?.[PEER_KEEP] === "keep";

const isGuarded = (live: KubeObject) =>
  GUARDED_KINDS.includes(live.kind) && live.metadata.annotations?.[POLICY] !== "delete";

/**
 * A pinned sync may delete what its commit declares in no folder, whatever its own folder has at the tip. But no other
 * sync may declare it now: each repository must have had a moment in `current` without such a claim.
 */
function isRolledBack(name: Name, { sync, tree }: Pin, current: Moment[]) {
  if (tree.broken[sync] || declaresIn(REPO_OF[sync], tree, name)) return false;
  const isClaimed = (repo: RepoName, now: Tree) => declaresIn(repo, now, name) && now.entries[name]!.sync !== sync;
  return REPOS.every((repo) => current.some((moment) => !isClaimed(repo, moment[repo].tree)));
}

/**
 * `live` is the object at the instant of its deletion. No agent can know of a push that it has not yet polled, so
 * `current` holds every moment from the newest that the owner is known to have seen, to the one when it sent the
 * request. At one and the same of these, the owner's repository must be whole for it and declare the object in no
 * folder. Each other repository must lack it then or later.
 */
export function whyNotDelete(live: KubeObject, owner: SyncName | undefined, current: Moment[], pins: Pin[]) {
  const name = nameOf(live);
  if (!name || !isApplied(live)) return "the agent never applied it";
  if (!owner) return "it is no member";
  if (isKept(live)) return "it is marked to be kept";
  if (isGuarded(live)) return "its kind is guarded";
  if (pins.some((pin) => pin.sync === owner && isRolledBack(name, pin, current))) return undefined;
  const own = REPO_OF[owner];
  if (current.every((moment) => moment[own].tree.broken[owner])) return `the folder of ${owner} is broken`;
  const lacks = (repo: RepoName) => (moment: Moment) => !declaresIn(repo, moment[repo].tree, name);
  const at = current.findIndex((moment) => !moment[own].tree.broken[owner] && lacks(own)(moment));
  if (at < 0) return "its own repository declares it";
  return REPOS.every((repo) => current.slice(at).some(lacks(repo))) ? undefined : "another repository declares it";
}

export const setOf = (live: KubeObject): string => live.metadata.labels?.[PART_OF] ?? "";
const isParent = (status: Status, live: KubeObject) => status.labels[SET_ID] === setOf(live);

export interface Sight {
  tree: Tree;
  objects: KubeObject[];
  statuses: Statuses;
  /** Those of names that the settings no longer have. */
  orphaned: Status[];
  owners: Map<string, SyncName>;
  /** UIDs of members whose label someone removed, perhaps just as they left Git. */
  disowned: Set<string>;
  /** Whether the first search for members was disturbed, so that what it finds later is rightly held. */
  mayHoldAny: boolean;
}

/** How the declared objects differ from Git. */
export function differences({ tree, objects, statuses }: Sight) {
  return entriesOf(tree).flatMap(([name, { sync, value, policy }]) => {
    const live = objects.find((it) => nameOf(it) === name);
    if (!live) return [`${name} is missing`];
    const { [VALUE]: liveValue, [POLICY]: livePolicy } = live.metadata.annotations ?? {};
    if (!isParent(statuses.get(sync)!, live)) return [`${name} is no member of ${sync}`];
    const [actual, wanted] = [[liveValue, livePolicy].join(), [value, policy].join()];
    return actual === wanted ? [] : [`${name} is ${actual} and not ${wanted}`];
  });
}

function isInScope({ apiVersion, kind, metadata }: KubeObject, { annotations }: Status) {
  const listed = (key: string) => annotations[`applyset.kubernetes.io/${key}`]?.split(",") ?? [];
  const kindId = [kind, ...apiVersion.split("/").slice(0, -1)].join(".");
  return (
    listed("contains-group-kinds").includes(kindId) &&
    (!metadata.namespace || listed("additional-namespaces").includes(metadata.namespace))
  );
}

function whyOrphan(live: KubeObject, { tree, statuses, orphaned, owners, disowned, mayHoldAny }: Sight) {
  const owner = owners.get(setOf(live));
  const status = [...statuses.values(), ...orphaned].find((it) => isParent(it, live));
  if (owner && !(status && isInScope(live, status))) return `is outside the recorded scope of ${owner}`;
  if (declares(tree, nameOf(live)!)) return undefined;
  if (!status) return isKept(live) || disowned.has(live.metadata.uid) ? undefined : "was let go with no keep marker";
  if (isKept(live)) return "was not released";
  const isListed = JSON.stringify(status.detail?.held ?? []).includes(live.metadata.name);
  if (!isListed) return "has left Git, and is neither pruned nor held";
  return isGuarded(live) || mayHoldAny ? undefined : "is held for no reason";
}

/** What the agent applied and no longer accounts for. */
export const orphans = (sight: Sight) =>
  sight.objects.filter(isApplied).flatMap((live) => {
    const why = whyOrphan(live, sight);
    return why ? [`${title(live)} ${why}`] : [];
  });
