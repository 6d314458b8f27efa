import { groupBy, isEqual, mapValues, omit, partition } from "es-toolkit";
import { configMap } from "../harness/objects.ts";
import { type Changes, toYaml } from "../harness/repo.ts";
import {
  isLasting,
  manifestOf,
  type Name,
  NAMES,
  REPO_OF,
  type RepoName,
  REPOS,
  syncsOn,
  POLICY,
  type SyncName,
  SYNCS,
  VALUE,
} from "./cast.ts";

export interface Entry {
  sync: SyncName;
  file: string;
  value: number;
  policy?: "abandon" | "delete";
}

export const BREAKAGES = ["syntax", "duplicate", "refused", "empty", "missing"] as const;
export type Breakage = (typeof BREAKAGES)[number];

/** What the repositories say between them. Each sync has a folder of its own name. */
export interface Tree {
  entries: Partial<Record<Name, Entry>>;
  broken: Partial<Record<SyncName, Breakage>>;
}

export type Edit =
  | ({ put: Name } & Entry)
  /** `by` counts places in `SYNCS`, round and round. */
  | { move: Name; by: number }
  | { drop: Name }
  | { break: SyncName; how: Breakage }
  | { mend: SyncName };

export const FIRST_TREE: Tree = {
  entries: Object.fromEntries(SYNCS.map((sync) => [`${sync}-anchor`, { sync, file: "anchor.yaml", value: 0 }])),
  broken: {},
};

export function edited(tree: Tree, edit: Edit): Tree {
  const { entries, broken } = tree;
  if ("break" in edit) return { entries, broken: { ...broken, [edit.break]: edit.how } };
  if ("mend" in edit) return { entries, broken: omit(broken, [edit.mend]) };
  if ("drop" in edit) return { entries: omit(entries, [edit.drop]), broken };
  if ("move" in edit) {
    const entry = entries[edit.move];
    if (!entry) return tree;
    return edited(tree, {
      put: edit.move,
      ...entry,
      sync: SYNCS[(SYNCS.indexOf(entry.sync) + edit.by) % SYNCS.length],
    });
  }
  const { put, ...entry } = edit;
  const policy = isLasting(put) && entry.policy === "delete" ? undefined : entry.policy;
  return { entries: { ...entries, [put]: { ...entry, policy } }, broken };
}

export const isBroken = ({ broken }: Tree) => Object.keys(broken).length > 0;

export const entriesOf = (tree: Tree) => Object.entries(tree.entries) as [Name, Entry][];

/** A file that does not parse still declares what it holds. A folder with no manifests declares nothing. */
export function declares(tree: Tree, name: Name) {
  const entry = tree.entries[name];
  return entry !== undefined && !["empty", "missing"].includes(tree.broken[entry.sync] ?? "");
}

export function declaresIn(repo: RepoName, tree: Tree, name: Name) {
  return declares(tree, name) && REPO_OF[tree.entries[name]!.sync] === repo;
}

/**
 * The repositories that a change needs a commit in, or the first if it changes nothing. One that takes an object from
 * the other comes first, as a careful person would push.
 */
export function pushOrder(before: Tree | undefined, after: Tree): RepoName[] {
  if (!before) return REPOS;
  const changed = REPOS.filter((repo) => !isEqual(changesFor(repo, before, ""), changesFor(repo, after, "")));
  const takes = (repo: RepoName) =>
    NAMES.some((name) => declaresIn(repo, after, name) && declares(before, name) && !declaresIn(repo, before, name));
  return changed.length > 0 ? partition(changed, takes).flat() : REPOS.slice(0, 1);
}

function folderOf(tree: Tree, sync: SyncName, home: string): Record<string, string> {
  const own = entriesOf(tree).filter(([, entry]) => entry.sync === sync);
  const manifest = ([name, { value, policy }]: [Name, Entry]) =>
    manifestOf(name, home, { [VALUE]: `${value}`, ...(policy && { [POLICY]: policy }) });
  const files = mapValues(
    groupBy(own, ([, { file }]) => file),
    (group) => toYaml(group.map(manifest)),
  );
  switch (tree.broken[sync]) {
    case "syntax":
      return { ...files, [own.at(-1)![1].file]: `${files[own.at(-1)![1].file]}oops: [\n` };
    case "duplicate":
      return { ...files, "again.yaml": files["anchor.yaml"] };
    case "refused":
      return { ...files, "refused.yaml": toYaml(configMap(`${sync}-refused`, undefined, { unknownField: 1 })) };
    case "empty":
      return { "README.md": "Nothing here.\n" };
    case "missing":
      return {};
    default:
      return files;
  }
}

/** Replaces every folder of the repository. */
export const changesFor = (repo: RepoName, tree: Tree, home: string): Changes =>
  Object.fromEntries(
    syncsOn(repo).flatMap((sync) => [
      [sync, null],
      ...Object.entries(folderOf(tree, sync, home)).map(([file, text]) => [`${sync}/${file}`, text]),
    ]),
  );
