import { LRUCache } from "lru-cache";
import { SyncError } from "../model/errors.ts";
import type { Snapshot, TreeEntry } from "../model/source.ts";
import { parseTree, subjectOf, targetOf } from "./objects.ts";
import type { Source } from "./source.ts";

export type Folders = LRUCache<string, ReadonlyMap<string, TreeEntry>>;

const REMEMBERED_ENTRIES = 20_000;
/** Git knows the empty tree without storing it. */
const EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

export function createFolders(): Folders {
  // Even a huge folder must fit, or every sync beneath it would parse it again.
  const sizeCalculation = ({ size }: ReadonlyMap<string, TreeEntry>): number =>
    Math.min(size + 2, REMEMBERED_ENTRIES / 2);
  return new LRUCache({ maxSize: REMEMBERED_ENTRIES, sizeCalculation });
}

export async function openSnapshot(source: Source, commitId: string, folders: Folders): Promise<Snapshot> {
  const commit = source.read(commitId) ?? (await source.recover(commitId, commitId));
  if (commit.type !== "commit") {
    throw new SyncError(
      "RefNotFound",
      `${commitId} in ${source.label} is a ${commit.type}. Set ref to a branch, a tag's name or a commit id.`,
    );
  }
  return {
    commit: { id: commitId, subject: subjectOf(commit) },
    rootId: targetOf(commit),
    read: async (id) => (source.read(id) ?? (await source.recover(id, commitId))).data,
    async list(id) {
      const known = id === EMPTY_TREE ? new Map<string, TreeEntry>() : folders.get(id);
      if (known) return known;
      const tree = source.read(id) ?? (await source.recover(id, commitId));
      const entries = folders.get(id) ?? parseTree(tree.data);
      folders.set(id, entries);
      return entries;
    },
  };
}
