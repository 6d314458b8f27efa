import { randomUUID } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { attempt } from "es-toolkit";
import { LRUCache } from "lru-cache";
import type { Call } from "../kube/client.ts";
import type { Leases, LeaseState } from "../kube/lease.ts";
import { shortDigest } from "../model/digest.ts";
import { isProcessGone } from "../model/process.ts";
import { rest } from "../time/waits.ts";

/** How often a process that waits for a Lease reads it. */
export const LOOK_EVERY_MS = 750;

const [, BOOT] = attempt(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8"));
const [, PROCESS_NAMESPACE] = attempt(() => readlinkSync("/proc/self/ns/pid"));
/** Process ids mean the same only here. Cloned hosts share their name, and all hosts the id of their first namespace. */
const MACHINE = `${hostname()}_${shortDigest(`${BOOT} ${PROCESS_NAMESPACE}`, 6)}`;

export function newHolder(): string {
  return `${MACHINE}/${process.pid}/${randomUUID().slice(0, 8)}`;
}

export function mayBeRunning(holder: string): boolean {
  const [machine, pid] = holder.split("/");
  // This spares a restart the wait for its predecessor's Lease.
  return machine === MACHINE ? !isProcessGone(Number(pid)) : holder !== "";
}

/** Other processes' Leases. One expires when we have seen it unchanged for its duration, so no clocks need agree. */
export class LeaseObserver {
  readonly #leases: Leases;
  readonly #observations = new LRUCache<string, { readonly lease: LeaseState; readonly sinceMs: number }>({
    max: 1000,
  });
  readonly #renewals = new LRUCache<string, number>({ max: 1000 });
  readonly #checks = new Map<string, Promise<boolean>>();
  readonly #waiting = new Map<string, Set<() => void>>();

  constructor(leases: Leases) {
    this.#leases = leases;
  }

  see(lease: LeaseState): void {
    if (lease.holder !== "") this.#renewals.set(lease.holder, lease.renewedMs);
    const last = this.#observations.get(lease.name)?.lease;
    if (last?.renewTime !== lease.renewTime || last.holder !== lease.holder)
      this.#observations.set(lease.name, { lease, sinceMs: performance.now() });
  }

  /** When that process was last seen to renew a Lease, by the API server's clock. */
  lastRenewalOf(holder: string): number | undefined {
    return this.#renewals.get(holder);
  }

  /** After the cluster was out of reach, when no holder could renew, each gets its full duration again. */
  forget(): void {
    this.#observations.clear();
  }

  /** Who holds it by the last sighting, unless that has expired. */
  holderOf(name: string): string | undefined {
    const seen = this.#observations.get(name);
    if (!seen || performance.now() - seen.sinceMs >= seen.lease.seconds * 1000) return undefined;
    return mayBeRunning(seen.lease.holder) ? seen.lease.holder : undefined;
  }

  /** An expired Lease is deleted, or a holder that was only paused could renew it and write on. */
  async survives(lease: LeaseState, call: Call): Promise<boolean> {
    this.see(lease);
    if (lease.holder === "") return false;
    return this.holderOf(lease.name) !== undefined || !(await this.#leases.remove(lease, call));
  }

  /** Syncs that ask together share one read. */
  isAlive(name: string, call: Call): Promise<boolean> {
    const check =
      this.#checks.get(name) ??
      this.#leases
        .read(name, call)
        .then((lease) => lease !== undefined && this.survives(lease, call))
        .finally(() => this.#checks.delete(name));
    this.#checks.set(name, check);
    return check;
  }

  /** Calls back once the Lease is free. Answers with a function that ends the wait. */
  whenGone(name: string, callback: () => void, signal: AbortSignal): () => void {
    const callbacks = this.#waiting.get(name) ?? new Set();
    callbacks.add(callback);
    if (!this.#waiting.has(name)) void this.#outlast(name, callbacks, signal);
    return () => void callbacks.delete(callback);
  }

  async #outlast(name: string, callbacks: Set<() => void>, signal: AbortSignal): Promise<void> {
    this.#waiting.set(name, callbacks);
    while ((await rest(LOOK_EVERY_MS, signal)) && callbacks.size > 0) {
      if (!(await this.isAlive(name, { signal, priority: "direct" }).catch(() => true))) break;
    }
    this.#waiting.delete(name);
    if (!signal.aborted) for (const callback of callbacks) callback();
  }
}
