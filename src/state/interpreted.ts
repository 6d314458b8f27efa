// What a report says of interpreted objects: the one that declares the sync, and those in its output.

import { groupBy, sortBy } from "es-toolkit";
import { formatRef } from "../model/identity.ts";
import type { Lineage, Unsupported } from "../model/interpreted.ts";
import type { LeftOut } from "../model/manifest.ts";
import { listSome, printable } from "../model/text.ts";
import { restWith } from "./long-lists.ts";
import type { Report } from "./report.ts";

const MOST = { entries: 20, nameChars: 200, effectChars: 400 };

/** `leftOut` is that of the commit which is enforced. */
export function withLineage(report: Report, lineage: Lineage | undefined, leftOut: readonly LeftOut[] = []): Report {
  const lost = leftOut.filter(({ isMeant }) => !isMeant);
  const all: Unsupported[] = [
    ...sortBy(lineage?.unsupported ?? [], [({ stops }) => Number(!stops)]),
    ...lost.map(({ ref, field = "", why }) => ({ object: formatRef(ref), field, effect: why, stops: false })),
  ];
  const meant = groupBy(
    leftOut.filter(({ isMeant }) => isMeant),
    ({ why }) => why,
  );
  const notes = Object.entries(meant).map(([why, same]) => ({
    object: clip(
      listSome(
        same.map(({ ref }) => formatRef(ref)),
        2,
      ),
    ),
    reason: printable(why, MOST.effectChars),
  }));
  const { unsupported: _, ...counts } = report.counts;
  return {
    ...report,
    ...namesOf(lineage),
    unsupported: all.length > 0 ? all.slice(0, MOST.entries).map(clipped) : undefined,
    rest: restWith(report, { unsupported: all.slice(MOST.entries).map(clipped) }),
    notes: notes.length > 0 ? notes.slice(0, MOST.entries) : undefined,
    counts: all.length > 0 ? { ...counts, unsupported: all.length } : counts,
  };
}

export function namesOf(lineage: Lineage | undefined): Pick<Report, "object" | "parent"> {
  return { object: lineage && formatRef(lineage.ref), parent: lineage?.parent };
}

function clipped({ object, field, effect, stops }: Unsupported): Unsupported {
  return { object: clip(object), field: clip(field), effect: printable(effect, MOST.effectChars), stops };
}

function clip(text: string): string {
  return printable(text, MOST.nameChars);
}
