// The rows of the list as a tree whose branches can be closed.

import type { Branch } from "../../../model/branches.ts";
import type { SyncRow } from "../../protocol.ts";

export interface Line {
  readonly row: SyncRow;
  readonly depth: number;
  /** How many syncs it declares, at any depth, and how many of those need attention. */
  readonly syncs: number;
  readonly attention: number;
  readonly isClosed: boolean;
}

/** Leaves out what is below the `closed` ones. */
export function linesOf(branches: readonly Branch<SyncRow>[], closed: ReadonlySet<string>): Line[] {
  const lines: Line[] = [];
  const above: { -readonly [Key in keyof Line]: Line[Key] }[] = [];
  for (const { item: row, depth } of branches) {
    above.length = depth;
    for (const it of above) {
      it.syncs++;
      it.attention += Number(row.needsAttention);
    }
    const line = { row, depth, syncs: 0, attention: 0, isClosed: closed.has(row.id) };
    if (!above.some(({ isClosed }) => isClosed)) lines.push(line);
    above.push(line);
  }
  return lines;
}

/** Stands after the first few of a long run of syncs that need nobody, and opens or closes the rest. */
export interface Fold {
  /** The sync that declares them. */
  readonly parent: string;
  readonly depth: number;
  readonly amount: number;
  readonly isOpen: boolean;
}

const RUN = { shown: 5, leastFolded: 10 };

/** Trouble comes first only among siblings. Hundreds of well syncs in one branch must not bury that of the next. */
export function withFolds(lines: readonly Line[], open: ReadonlySet<string>): (Line | Fold)[] {
  const isUrgent = ({ row, attention }: Line): boolean => row.needsAttention || attention > 0;
  const end = lines.findLastIndex(isUrgent);
  const result: (Line | Fold)[] = [];
  const quiet = new Map<string, number>();
  let foldedUntil = 0;
  for (const [at, line] of lines.entries()) {
    const { depth, row } = line;
    const parent = at < end && at >= foldedUntil && depth > 0 && !isUrgent(line) ? row.parent : undefined;
    if (parent !== undefined) quiet.set(parent, (quiet.get(parent) ?? 0) + 1);
    if (parent !== undefined && quiet.get(parent) === RUN.shown + 1) {
      const amount = lines.slice(at).findIndex((it) => it.depth < depth || isUrgent(it));
      const isOpen = open.has(parent);
      if (amount >= RUN.leastFolded) result.push({ parent, depth, amount, isOpen });
      if (amount >= RUN.leastFolded && !isOpen) foldedUntil = at + amount;
    }
    if (at >= foldedUntil) result.push(line);
  }
  return result;
}
