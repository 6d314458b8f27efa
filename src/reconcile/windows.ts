// node-cron, which runs the schedules, can only count from now. A window needs the next match after any given time.
import { Cron } from "croner";
import cron from "node-cron";
import { timestamp } from "../model/text.ts";
import { parseDuration } from "../time/duration.ts";

export interface SyncWindow {
  readonly kind: "allow" | "deny";
  readonly schedule: string;
  readonly duration: string;
  readonly timezone: string;
}

/** Windows that leave no gap would be followed for ever. */
const MOST_HOPS = 200;
const MINUTE_MS = 60_000;

const FIELDS = ["second", "minute", "hour", "dayOfMonth", "month", "dayOfWeek"] as const;

/** Has node-cron read the schedule, as it does one for polling, since croner knows no `22-2` or `Monday`. */
function spelledOut(schedule: string): string {
  const values = cron.parse(schedule);
  const written = schedule.trim().split(/\s+/);
  const fields = FIELDS.slice(-written.length);
  // A star in one day field leaves the other to decide alone.
  return written.map((text, at) => (/^[*?@]/.test(text) ? text : values[fields[at] ?? "second"].join())).join(" ");
}

/**
 * When new commits may next go: `nowMs` itself if they may now. A deny window beats an allow window.
 * `isOpen` is false if no opening was found up to `atMs`, which is then the time to look again.
 */
export function nextOpening(windows: readonly SyncWindow[], nowMs: number): { atMs: number; isOpen: boolean } {
  const spans = windows.map(({ kind, schedule, duration, timezone }) => {
    const matches = new Cron(spelledOut(schedule), { timezone });
    const lengthMs = parseDuration(duration) ?? 0;
    const firstAfter = (atMs: number): number => matches.nextRun(new Date(atMs))?.getTime() ?? Infinity;
    /** The earliest occurrence that has not ended at that time. */
    const startMs = (atMs: number): number => firstAfter(atMs - lengthMs);
    // Where occurrences overlap, as with "* * * * 6" for an hour, the earliest alone would advance a minute a hop.
    const endMs = (atMs: number): number =>
      Math.max(...[startMs(atMs), firstAfter(atMs - MINUTE_MS)].map((it) => (it <= atMs ? it + lengthMs : atMs)));
    return { kind, startMs, endMs };
  });
  const allowing = spans.filter(({ kind }) => kind === "allow");
  const denying = spans.filter(({ kind }) => kind === "deny");
  const skipClosed = (atMs: number): number =>
    Math.max(
      atMs,
      allowing.length > 0 ? Math.min(...allowing.map((it) => it.startMs(atMs))) : atMs,
      ...denying.map((it) => it.endMs(atMs)),
    );
  let atMs = nowMs;
  for (let hops = 0; hops < MOST_HOPS && atMs < Infinity; hops++) {
    const nextMs = skipClosed(atMs);
    if (nextMs === atMs) return { atMs, isOpen: true };
    atMs = nextMs;
  }
  return { atMs, isOpen: false };
}

export function describeOpening({ atMs, isOpen }: ReturnType<typeof nextOpening>): string {
  const time = Number.isFinite(atMs) ? timestamp(new Date(atMs)) : undefined;
  return isOpen ? `The next opens at ${time}.` : `None opens ${time ? `before ${time}` : "again"}.`;
}
