import { groupBy, mapValues, omit } from "es-toolkit";
import { configMap } from "../harness/objects.ts";
import { type Changes, toYaml } from "../harness/repo.ts";
import { isLasting, manifestOf, type Name, POLICY, type SyncName, SYNCS, VALUE } from "./cast.ts";

export interface Entry {
  sync: SyncName;
  file: string;
  value: number;
  policy?: "abandon" | "delete";
}

export const BREAKAGES = ["syntax", "duplicate", "refused", "empty", "missing"] as const;
export type Breakage = (typeof BREAKAGES)[number];

/** What one commit says. Each sync has a folder of its own name. */
export interface Tree {
  entries: Partial<Record<Name, Entry>>;
  broken: Partial<Record<SyncName, Breakage>>;
}

export type Edit =
  | ({ put: Name } & Entry)
  | { move: Name }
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
    return entry ? edited(tree, { put: edit.move, ...entry, sync: entry.sync === "left" ? "right" : "left" }) : tree;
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

/** Replaces both folders. */
export const changesFor = (tree: Tree, home: string): Changes =>
  Object.fromEntries(
    SYNCS.flatMap((sync) => [
      [sync, null],
      ...Object.entries(folderOf(tree, sync, home)).map(([file, text]) => [`${sync}/${file}`, text]),
    ]),
  );
