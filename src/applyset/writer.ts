import { randomUUID } from "node:crypto";
import { readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt } from "es-toolkit";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { LEASE_SECONDS, Leases, type LeaseState } from "../kube/lease.ts";
import { SyncError } from "../model/errors.ts";
import { shortDigest, tagOf } from "../plan/digest.ts";

export type WriterRole = "run" | "once";

const RENEW_EVERY_MS = 4000;
/** Writes stop this long before others may take the Lease, to allow for clocks and for requests under way. */
const MARGIN_MS = 3000;

/** Process ids mean the same only on one machine, in one process namespace. */
const MACHINE = `${hostname()}_${shortDigest(attempt(() => readlinkSync("/proc/self/ns/pid"))[1] ?? "", 6)}`;

export function isAgentLease(lease: string): boolean {
  return lease.startsWith("setpoint-run-");
}

/**
 * This process's right to write: one Lease for all its syncs, which their status ConfigMaps name.
 * Processes with the same syncs compete for the same Lease.
 */
export class Writer {
  readonly lease: string;
  readonly #holder = `${MACHINE}/${process.pid}/${randomUUID().slice(0, 8)}`;
  readonly #cluster: Cluster;
  readonly #namespace: string;
  readonly #leases: Leases;
  #held: LeaseState | undefined;
  #validUntilMs = 0;

  constructor(cluster: Cluster, namespace: string, role: WriterRole, syncs: readonly string[]) {
    this.lease = `setpoint-${role}-${tagOf(syncs.toSorted().join()).toString(36)}`;
    this.#cluster = cluster;
    this.#namespace = namespace;
    this.#leases = new Leases(cluster.api, namespace);
  }

  /** Takes or renews the Lease. Answers with its holder if another process has it. */
  async take(signal: AbortSignal): Promise<string | undefined> {
    const call = { signal, priority: "direct", timeoutMs: RENEW_EVERY_MS } as const;
    const startedMs = performance.now();
    let held = this.#held && (await this.#leases.write(this.lease, this.#holder, this.#held, call));
    while (!held) {
      const seen = await this.#leases.read(this.lease, call);
      // Whoever held it meanwhile may have changed anything, so a Lease once lost is not quietly taken back.
      if (seen && seen.holder !== this.#holder && (this.#held || isAlive(seen))) return this.#lose(seen.holder);
      if (!seen) await this.#cluster.namespaces.ensure(this.#namespace, call);
      held = await this.#leases.write(this.lease, this.#holder, seen, call);
    }
    this.#held = held;
    this.#validUntilMs = startedMs + LEASE_SECONDS * 1000 - MARGIN_MS;
    return undefined;
  }

  /** Renews until another process has the Lease, or the signal fires. `onRecovery` follows a spell of failures. */
  async keep(signal: AbortSignal, onRecovery: () => void): Promise<void> {
    let isFailing = false;
    while (!signal.aborted) {
      try {
        await sleep(isFailing ? 500 : RENEW_EVERY_MS, undefined, { signal });
        if ((await this.take(signal)) !== undefined) return;
        if (isFailing) onRecovery();
        isFailing = false;
      } catch {
        isFailing = true;
      }
    }
  }

  fence(): void {
    if (performance.now() < this.#validUntilMs) return;
    throw new SyncError(
      "WriterBusy",
      `The Lease ${this.lease} could not be renewed, so writes have stopped until it is.`,
      { retry: true },
    );
  }

  /** Whether the Lease is that of another process which is still alive. */
  async hasRival(lease: string, call: Call): Promise<boolean> {
    return lease !== this.lease && isHeld(this.#leases, lease, call);
  }

  async release(signal: AbortSignal): Promise<void> {
    if (!this.#held) return;
    this.#lose("");
    const call = { signal, priority: "direct" } as const;
    const seen = await this.#leases.read(this.lease, call);
    if (seen?.holder === this.#holder) await this.#leases.remove(this.lease, seen, call);
  }

  #lose(holder: string): string {
    this.#held = undefined;
    this.#validUntilMs = 0;
    return holder;
  }
}

export async function isHeld(leases: Leases, lease: string, call: Call): Promise<boolean> {
  const seen = await leases.read(lease, call);
  return seen !== undefined && isAlive(seen);
}

function isAlive({ holder, expiresMs }: LeaseState): boolean {
  if (holder === "" || expiresMs < Date.now()) return false;
  const [machine, pid] = holder.split("/");
  if (machine !== MACHINE) return true;
  // Signal 0 only asks whether the process exists. It spares a restart the wait for its predecessor's Lease.
  const [error] = attempt<boolean, NodeJS.ErrnoException>(() => process.kill(Number(pid), 0));
  return error?.code !== "ESRCH";
}
