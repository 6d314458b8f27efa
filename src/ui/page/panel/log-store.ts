import { delay, sumBy } from "es-toolkit";
import { useEffect, useState } from "preact/hooks";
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
  readonly error?: string;
}

/** Rows are drawn, and dropped, in blocks of this many. */
export const BLOCK_ROWS = 250;
const MOST = { rows: 200_000, chars: 48 * 1024 * 1024 };
/** A busy log is drawn this often, and not for each line. */
const PACE_MS = 100;
const EMPTY: Log = { rows: [], chars: 0, dropped: 0, isLoaded: false };

export function useLog(wish: LogWish): Log {
  const [shown, setShown] = useState(EMPTY);
  useEffect(() => {
    let isWanted = true;
    let log = EMPTY;
    const follow = async (): Promise<void> => {
      for (;;) {
        const { rows, isLoaded } = await server.readLogs();
        if (!isWanted) return;
        setShown((log = { ...withRows(log, rows), isLoaded }));
        await delay(isLoaded ? PACE_MS : 0);
        if (!isWanted) return;
      }
    };
    setShown(EMPTY);
    void server.openLogs(wish);
    follow().catch((error: unknown) => isWanted && setShown({ ...log, error: messageOf(error) }));
    return () => {
      isWanted = false;
      void server.openLogs(null);
    };
  }, [JSON.stringify(wish)]);
  return shown;
}

function withRows(log: Log, added: readonly LogRow[]): Log {
  if (added.length === 0) return log;
  const charsOf = (rows: readonly LogRow[]): number => sumBy(rows, (it) => it[2].length);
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
