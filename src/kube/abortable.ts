import pTimeout from "p-timeout";

/** Ends the wait, and leaves the work to finish for the others who share it. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  work.catch(() => undefined);
  return pTimeout(work, { milliseconds: Infinity, signal });
}
