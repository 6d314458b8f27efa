import { groupBy, median } from "es-toolkit";
import { getBorderCharacters, table } from "table";
import type { Figure } from "./scenario.ts";

const format = (value: number) => value.toLocaleString("en", { maximumSignificantDigits: 3 });

export const describeFigure = ({ name, value, unit }: Figure) => `${name}: ${format(value)} ${unit}`;

function verdict({ atMost, atLeast }: Figure, value: number) {
  if (atMost !== undefined) return [`≤ ${atMost}`, value <= atMost ? "met" : "MISSED"];
  if (atLeast !== undefined) return [`≥ ${atLeast}`, value >= atLeast ? "met" : "MISSED"];
  return ["", ""];
}

function row(runs: Figure[]) {
  const values = runs.map(({ value }) => value);
  const spread = `${format(Math.min(...values))} – ${format(Math.max(...values))}`;
  return [runs[0].name, `${format(median(values))} ${runs[0].unit}`, spread, ...verdict(runs[0], median(values))];
}

/** A ratio is taken within each run, so its spread is that of like against like. */
export function tabulate(title: string, figures: Figure[]) {
  const rows = Object.values(groupBy(figures, ({ name }) => name)).map(row);
  const layout = { border: getBorderCharacters("norc"), drawHorizontalLine: (at, size) => at < 2 || at === size };
  return table([[title, "median", "spread", "target", ""], ...rows], layout);
}
