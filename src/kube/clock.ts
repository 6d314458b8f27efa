import { clamp } from "es-toolkit";

let aheadMs = 0;

/** The API server's time, to a second: the one clock that an agent and those who steer it have in common. */
export function clusterNowMs(): number {
  return Date.now() + aheadMs;
}

/** What this machine's clock shows when the API server's shows `clusterMs`. */
export function onOwnClockMs(clusterMs: number): number {
  return clusterMs - aheadMs;
}

/**
 * Takes in the `Date` of an answer, which names a whole second between the request and now. The clock is moved no
 * further than that proves it wrong, so a late answer does not move it, and clocks that agree stay as they are.
 */
export function setClusterClock(date: string | undefined, sentMs: number): void {
  const answeredMs = Date.parse(date ?? "");
  if (answeredMs) aheadMs = clamp(aheadMs, answeredMs - Date.now(), answeredMs + 1000 - sentMs);
}
