import { setTimeout as sleep } from "node:timers/promises";

export interface WaitOptions {
  timeoutMs?: number;
  intervalMs?: number;
  /** Added to the error when time runs out. */
  explain?: () => string | Promise<string>;
}

/** Polls until `probe` gives something truthy, and returns that. */
export async function waitFor<T>(what: string, probe: () => T | Promise<T>, options: WaitOptions = {}) {
  const { timeoutMs = 30_000, intervalMs = 25, explain = () => "" } = options;
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Waited ${timeoutMs} ms for ${what}\n${await explain()}`.trim());
    await sleep(intervalMs);
  }
}
