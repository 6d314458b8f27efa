import { delay, groupBy, sumBy } from "es-toolkit";
import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../model/errors.ts";
import type { LogRow, LogWish } from "../../panel/protocol.ts";
import { server } from "../live.ts";

export interface Log {
  /** In the order of time. */
  readonly rows: readonly LogRow[];
  readonly chars: number;
  /** How many of the oldest had to make room. */
  readonly dropped: number;
  readonly isLoaded: boolean;
  /** What keeps lines from coming now, by source. */
  readonly obstacles: ReadonlyMap<string, string>;
  readonly error?: string;
}

/** Rows are drawn, and dropped, in blocks of this many. */
export const BLOCK_ROWS = 250;
const MOST = { rows: 200_000, chars: 48 * 1024 * 1024 };
/** A busy log is drawn this often, and not for each line. */
const PACE_MS = 100;
const EMPTY: Log = { rows: [], chars: 0, dropped: 0, isLoaded: false, obstacles: new Map() };

/** With only another `tail`, the lines stay that the node no longer has, as of a pod that is gone. */
export function useLog(wish: LogWish): Log {
  const [shown, setShown] = useState(EMPTY);
  const subject = JSON.stringify({ ...wish, tail: undefined });
  const lastSubject = useRef(subject);
  useEffect(() => {
    let isWanted = true;
    let log = lastSubject.current === subject ? { ...shown, isLoaded: false, obstacles: EMPTY.obstacles } : EMPTY;
    lastSubject.current = subject;
    const earlier = new WeakSet(log.rows);
    const follow = async (): Promise<void> => {
      for (;;) {
        const { rows, isLoaded } = await server.readLogs();
        if (!isWanted) return;
        if (!log.isLoaded) log = withoutReplaced(log, earlier, rows);
        setShown((log = { ...withRows(log, rows), isLoaded, obstacles: obstaclesAfter(log.obstacles, rows) }));
        await delay(isLoaded ? PACE_MS : 0);
        if (!isWanted) return;
      }
    };
    setShown(log);
    void server.openLogs(wish);
    follow().catch((error: unknown) => isWanted && setShown({ ...log, error: messageOf(error) }));
    return () => {
      isWanted = false;
      void server.openLogs(null);
    };
  }, [subject, wish.tail]);
  return shown;
}

function obstaclesAfter(before: Log["obstacles"], added: readonly LogRow[]): Log["obstacles"] {
  const obstacles = new Map(before);
  for (const [, source, text, notice] of added) {
    if (notice === "Forbidden" || notice === "Unavailable" || notice === "LeftOut") obstacles.set(source, text);
    if (notice === "Reconnected" || notice === "Gone" || notice === "AllFollowed") obstacles.delete(source);
  }
  return obstacles;
}

/** Of the `earlier` rows of a source that is being read again, only the lines before its first new one stay. */
function withoutReplaced(log: Log, earlier: WeakSet<LogRow>, added: readonly LogRow[]): Log {
  const bySource = Object.entries(groupBy(added, ([, source]) => source));
  const starts = new Map(bySource.map(([source, rows]) => [source, rows.find((it) => !it[3])?.[0]]));
  const rows = log.rows.filter((row) => {
    const [time, source, , notice] = row;
    const start = starts.get(source);
    return !earlier.has(row) || !starts.has(source) || (!notice && (start === undefined || time < start));
  });
  return { ...log, rows, chars: charsOf(rows) };
}

function charsOf(rows: readonly LogRow[]): number {
  return sumBy(rows, (it) => it[2].length);
}

function withRows(log: Log, added: readonly LogRow[]): Log {
  if (added.length === 0) return log;
  const rows = merged(log.rows, added.toSorted(byTime));
  let [chars, dropped] = [log.chars + charsOf(added), 0];
  for (; rows.length - dropped > MOST.rows || chars > MOST.chars; dropped += BLOCK_ROWS)
    chars -= charsOf(rows.slice(dropped, dropped + BLOCK_ROWS));
  return { ...log, rows: dropped > 0 ? rows.slice(dropped) : rows, chars, dropped: log.dropped + dropped };
}

/** Only the end is sorted again, from where the new rows begin. */
function merged(rows: readonly LogRow[], added: readonly LogRow[]): LogRow[] {
  const from = rows.findLastIndex((it) => added[0] !== undefined && byTime(it, added[0]) <= 0) + 1;
  return rows.slice(0, from).concat(rows.slice(from).concat(added).toSorted(byTime));
}

function byTime(a: LogRow, b: LogRow): number {
  return a[0] < b[0] ? -1 : Number(a[0] > b[0]);
}
