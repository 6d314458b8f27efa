import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { LEASE_SECONDS, Leases, type LeaseState, type LeaseTerms } from "../kube/lease.ts";
import { tagOf } from "../model/digest.ts";
import { SyncError } from "../model/errors.ts";
import { LABEL } from "../model/names.ts";
import { LeaseObserver, newHolder } from "./lease-observer.ts";

/** A command and a shard each have a Lease to themselves. The replicas of an agent with no shards compete for one. */
export type LeaseRole = "once" | "leader" | "shard";

/** Shares of the Lease's duration. Writes stop before others may take it, to allow for requests under way. */
const SHARE = { renewal: 4 / 15, writing: 12 / 15 };

export function isAgentLease(lease: string): boolean {
  return lease.startsWith("setpoint-run-");
}

/** This process's right to write: one Lease for all its syncs, which their status ConfigMaps name. */
export class LeaseHolder {
  readonly lease: string;
  readonly leases: Leases;
  readonly observer: LeaseObserver;
  readonly #role: LeaseRole;
  readonly #terms: LeaseTerms;
  readonly #cluster: Cluster;
  readonly #namespace: string;
  #held: LeaseState | undefined;
  #renewed = { steadyMs: -Infinity, wallMs: -Infinity };

  /** `names` are a command's syncs, or the name of an agent. */
  constructor(cluster: Cluster, namespace: string, role: LeaseRole, names: readonly string[], seconds = LEASE_SECONDS) {
    const name = names.toSorted().join();
    // A shard's name is never used again, so a claim that names a dead shard cannot come back to life.
    const suffix = role === "shard" ? `.${randomBytes(4).toString("hex")}` : "";
    this.lease = role === "once" ? `setpoint-once-${tagOf(name).toString(36)}` : `setpoint-run-${name}${suffix}`;
    const labels = role === "once" ? {} : { [LABEL.agent]: name };
    this.#terms = { name: this.lease, holder: newHolder(), seconds, labels };
    this.#role = role;
    this.#cluster = cluster;
    this.#namespace = namespace;
    this.leases = new Leases(cluster.api, namespace);
    this.observer = new LeaseObserver(this.leases);
  }

  /** Names this process in the Lease. */
  get id(): string {
    return this.#terms.holder;
  }

  get held(): LeaseState | undefined {
    return this.#held;
  }

  /** The steady clock stands still while the machine sleeps, and the wall clock can be set back. */
  get mayWrite(): boolean {
    const { steadyMs, wallMs } = this.#renewed;
    return Math.max(performance.now() - steadyMs, Date.now() - wallMs) < this.#ms("writing");
  }

  /** Takes or renews the Lease. Answers with its holder if another process has it, or has had it meanwhile. */
  async take(signal: AbortSignal): Promise<string | undefined> {
    const call = { signal, priority: "direct", timeoutMs: this.#ms("renewal") } as const;
    const started = { steadyMs: performance.now(), wallMs: Date.now() };
    let held = this.#held && (await this.leases.write(this.#terms, this.#held, call));
    while (!held) {
      const seen = await this.leases.read(this.lease, call);
      const rival = this.#rivalIn(seen);
      if (rival !== undefined) return this.#lose(rival);
      if (!seen) await this.#cluster.namespaces.ensure(this.#namespace, call);
      held = await this.leases.write(this.#terms, seen, call);
    }
    this.#held = held;
    this.#renewed = started;
    return undefined;
  }

  /** Renews until another process has the Lease, or the signal fires. `onRecovery` follows a spell of failures. */
  async keep(signal: AbortSignal, onRecovery: () => void): Promise<void> {
    let isFailing = false;
    while (!signal.aborted) {
      try {
        await sleep(isFailing ? 500 : this.#ms("renewal"), undefined, { signal });
        if ((await this.take(signal)) !== undefined) return;
        if (isFailing) onRecovery();
        isFailing = false;
      } catch {
        isFailing = true;
      }
    }
  }

  fence(): void {
    if (this.mayWrite) return;
    const message = `The Lease ${this.lease} could not be renewed, so writes have stopped until it is.`;
    throw new SyncError("WriterBusy", message, { retry: true });
  }

  /** Whether the Lease is that of another process which is still alive. */
  async hasRival(lease: string, call: Call): Promise<boolean> {
    return lease !== this.lease && this.observer.isAlive(lease, call);
  }

  async release(signal: AbortSignal): Promise<void> {
    if (!this.#held) return;
    this.#lose("");
    const call = { signal, priority: "direct" } as const;
    const seen = await this.leases.read(this.lease, call);
    if (seen?.holder !== this.#terms.holder) return;
    if (this.#role === "leader") await this.leases.write({ ...this.#terms, holder: "" }, seen, call);
    else await this.leases.remove(seen, call);
  }

  #rivalIn(seen: LeaseState | undefined): string | undefined {
    if (seen?.holder === this.#terms.holder) return undefined;
    if (seen) this.observer.see(seen);
    // Whoever held or deleted it meanwhile may have changed anything, so a Lease once lost is not quietly taken back.
    if (this.#held) return seen?.holder ?? (this.mayWrite ? undefined : "");
    // A leader empties its Lease when it stops. If the Lease was deleted instead, the leader is still writing.
    return seen || this.#role === "leader" ? this.observer.holderOf(this.lease) : undefined;
  }

  #ms(share: keyof typeof SHARE): number {
    return this.#terms.seconds * 1000 * SHARE[share];
  }

  #lose(holder: string): string {
    this.#held = undefined;
    this.#renewed = { steadyMs: -Infinity, wallMs: -Infinity };
    return holder;
  }
}
