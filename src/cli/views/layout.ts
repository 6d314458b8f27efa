import cliTruncate from "cli-truncate";
import { minBy, sumBy, without } from "es-toolkit";
import ms from "ms";
import { getBorderCharacters, table } from "table";
import wrapAnsi from "wrap-ansi";
import { clusterNowMs } from "../../kube/clock.ts";
import { printable } from "../../model/text.ts";
import { paint, type Style } from "../terminal.ts";

export interface Column<T> {
  readonly title: string;
  readonly text: (row: T) => string | undefined;
  readonly style?: (row: T) => Style | undefined;
  /** On a narrow terminal, the lowest goes first. Without it a column always stays. */
  readonly worth?: number;
}

const GAP = 2;
const LEAST_PROSE = 20;

const STYLES: Partial<Record<string, Style>> = {
  Synced: "green",
  Healthy: "green",
  Reachable: "green",
  Unreachable: "red",
  Syncing: "cyan",
  Progressing: "cyan",
  Failed: "red",
  Degraded: "red",
  AgentDead: "red",
};

export function styleOfState(state: string | undefined): Style {
  return state === undefined ? "dim" : (STYLES[state] ?? "yellow");
}

/** A header and one line for each row. The last column is prose, and gets the room that the others leave. */
export function tabulate<T>(rows: readonly T[], columns: readonly Column<T>[], width: number): string[] {
  const measured = columns.map((column) => {
    const texts = [column.title, ...rows.map((row) => printable(column.text(row) || "-", 4000))];
    return { ...column, texts, size: Math.max(...texts.map(({ length }) => length)) + GAP };
  });
  const [prose] = measured.slice(-1);
  const kept = fitting(measured.slice(0, -1), width - Math.min(LEAST_PROSE, prose?.size ?? 0));
  const cells = [undefined, ...rows].map((row, index) =>
    kept.map(({ texts, style }) => paint(row && style?.(row), texts[index] ?? "")),
  );
  const lines = aligned(cells).split("\n", cells.length);
  return lines.map((line, index) => cut(line + prose?.texts[index], width));
}

function fitting<C extends { size: number; worth?: number }>(columns: readonly C[], room: number): readonly C[] {
  const least = minBy(columns, ({ worth = Infinity }) => worth);
  if (!least?.worth || sumBy(columns, ({ size }) => size) <= room) return columns;
  return fitting(without(columns, least), room);
}

export function cut(line: string, width: number): string {
  return width === Infinity ? line : cliTruncate(line, width);
}

/** Words stay whole, to be copied. */
export function wrap(text: string, width: number): string {
  return width === Infinity ? text : wrapAnsi(text, Math.max(width, LEAST_PROSE));
}

/** Text after a label of `indent` columns, with later lines aligned under it. */
export function hang(label: string, indent: number, text: string, width: number): string {
  return label + wrap(text, width - indent).replaceAll("\n", `\n${" ".repeat(indent)}`);
}

export function age(time: string | undefined): string | undefined {
  const elapsedMs = clusterNowMs() - Date.parse(time ?? "");
  return Number.isNaN(elapsedMs) ? undefined : ms(Math.max(Math.abs(elapsedMs), 1000));
}

/** "5m ago" or "in 2h" */
export function relative(time: string): string {
  if (age(time) === undefined) return time;
  return Date.parse(time) > clusterNowMs() + 5000 ? `in ${age(time)}` : `${age(time)} ago`;
}

/** One line for each row, with every cell padded to its column. */
export function aligned(rows: readonly (readonly unknown[])[]): string {
  return table(rows, {
    border: getBorderCharacters("void"),
    columnDefault: { paddingLeft: 0, paddingRight: GAP },
    drawHorizontalLine: () => false,
  });
}
