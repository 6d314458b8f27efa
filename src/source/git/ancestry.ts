import { pacer } from "../../time/pacer.ts";
import type { ObjectSource } from "./object-source.ts";

const MOST_COMMITS = 10_000;

/** The steps from `tip` along first parents to `base`. Undefined if the commits that are at hand do not lead there. */
export async function countCommits(source: ObjectSource, base: string, tip: string): Promise<number | undefined> {
  const pause = pacer();
  let id: string | undefined = tip;
  for (let steps = 0; id !== undefined && steps <= MOST_COMMITS; steps++) {
    if (id === base) return steps;
    const commit = await source.peek(tip, id);
    id = /^tree \w+\nparent (\w+)\n/.exec(commit?.bytes.toString("latin1", 0, 128) ?? "")?.[1];
    await pause();
  }
  return undefined;
}

/** Whether `tip` has `base` in its history. Undefined if the commits that are at hand do not tell. */
export async function isAncestor(source: ObjectSource, base: string, tip: string): Promise<boolean | undefined> {
  const pause = pacer();
  /** Gives `from` and its ancestors, short of those in `known`. It `isWhole` if none was out of reach. */
  const walk = async (from: string, known: ReadonlySet<string>): Promise<{ ids: Set<string>; isWhole: boolean }> => {
    const ids = new Set([from]);
    let isWhole = true;
    for (const id of ids) {
      if (known.has(id)) continue;
      if (ids.size > MOST_COMMITS || (from !== base && ids.has(base))) return { ids, isWhole: false };
      const header = (await source.peek(from, id))?.bytes.toString("latin1").split("\n\n", 1)[0];
      isWhole &&= header !== undefined;
      for (const [, parent = ""] of header?.matchAll(/^parent (\w+)$/gm) ?? []) ids.add(parent);
      await pause();
    }
    return { ids, isWhole };
  };
  if ((await walk(tip, new Set())).ids.has(base)) return true;
  // No path to a commit leads through one of its own ancestors.
  const { ids, isWhole } = await walk(tip, (await walk(base, new Set())).ids);
  return ids.has(base) || (isWhole ? false : undefined);
}
