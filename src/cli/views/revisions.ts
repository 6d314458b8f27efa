import { remarksOn, type AppRevisions, type RevisionGroup } from "../../model/app-revisions.ts";
import { listSome } from "../../model/text.ts";
import { relative, styleOfState, tabulate, type Column } from "./layout.ts";

interface Line extends RevisionGroup {
  readonly app: string;
}

/** As many names as fit in this are given, and the rest are counted. */
const MOST_PLACE_CHARS = 44;

/** One line for each state that an app is in somewhere, so that its length does not grow with the clusters. */
export function revisionsTable(apps: readonly AppRevisions[], width: number): string[] {
  const isPipe = width === Infinity;
  const lines = apps.flatMap(({ name, groups }) =>
    groups.map((group, at): Line => ({ ...group, app: at === 0 || isPipe ? name : " " })),
  );
  const columns: Column<Line>[] = [
    { title: "APP", text: ({ app }) => app, style: () => "bold" },
    { title: "REVISION", text: ({ version }) => version, style: ({ isBehind }) => (isBehind ? "yellow" : undefined) },
    {
      title: "HEALTH",
      text: ({ health, isUnreachable }) => (isUnreachable ? "Unknown" : health),
      style: ({ health }) => styleOfState(health),
    },
    { title: "WHERE", text: (it) => listPlaces(it, Math.min(MOST_PLACE_CHARS, width / 4)) },
    { title: "MESSAGE", text: (it) => (it.needsAttention ? "! " : "") + remarksOn(it, relative).join("; ") },
  ];
  return tabulate(lines, columns, width);
}

function listPlaces({ places }: RevisionGroup, mostChars: number): string {
  const labels = places.map(({ label }) => label);
  let most = Math.min(labels.length, mostChars);
  while (most > 1 && listSome(labels, most).length > mostChars) most--;
  return listSome(labels, Math.max(1, most));
}
