import type { SyncDiff } from "../diff/result.ts";
import { UsageError } from "../model/errors.ts";
import { describeCommit, type Revision } from "../model/revision.ts";
import { printable } from "../model/text.ts";
import { viewNamed } from "../steer/exchange.ts";
import { subjectOf } from "../steer/history.ts";
import { compareRevisions, type Comparison, type Ends } from "../ui/comparison.ts";
import { withBoard } from "./board.ts";
import { withFinder } from "./finder.ts";
import type { Flags } from "./flags.ts";

/** What `diff --from` finds. */
export interface Compared {
  readonly diffs: readonly SyncDiff[];
  /** For the JSON. */
  readonly comparison: Omit<Comparison, "diff" | "obstacle">;
}

export async function compareEnds(wanted: string | undefined, ends: Ends, flags: Flags): Promise<Compared> {
  if (wanted === undefined) throw new UsageError("Name the sync whose revisions are to be compared.");
  let compared: Compared | undefined;
  await withBoard(flags, { names: [wanted], watch: false }, (board, signal, cluster, [name = wanted]) =>
    withFinder(flags, { board, cluster }, signal, async ({ finder }) => {
      const view = viewNamed(board, name);
      if (view.unreadable) throw new Error(view.unreadable);
      const { diff, obstacle = "", ...comparison } = await compareRevisions(finder, view, ends, signal);
      const named = ({ commit }: Revision): SyncDiff["commit"] => ({
        id: commit,
        subject: subjectOf(view.report, commit) ?? "",
      });
      const sides = { base: named(comparison.from), commit: named(comparison.to) };
      const errors = [`The objects were not compared. ${obstacle}`];
      const shown = diff ?? { sync: name, ...sides, notes: [], errors, objects: [], unchanged: 0 };
      compared = { diffs: [{ ...shown, notes: [...notesOn(comparison), ...shown.notes] }], comparison };
    }),
  );
  if (!compared) throw new Error("Nothing was compared.");
  return compared;
}

function notesOn({ between, isBackwards, facts, urls }: Compared["comparison"]): string[] {
  const verb = isBackwards ? "Takes away" : "Brings";
  const steps = between.map((it) => `${verb}: ${it.label} ${describeCommit(it.revision, it.title)}`);
  return [...steps, ...facts, ...urls.map((url) => `All commits: ${url}`)].map((it) => printable(it));
}
