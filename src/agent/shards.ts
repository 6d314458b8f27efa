import { isEqual, maxBy } from "es-toolkit";
import type { LeaseHolder } from "../applyset/lease-holder.ts";
import { LOOK_EVERY_MS } from "../applyset/lease-observer.ts";
import type { ShardSplit } from "../claims/exchange.ts";
import { tagOf } from "../model/digest.ts";
import { LABEL } from "../model/names.ts";
import { rest } from "../time/waits.ts";

/** The live replicas of one agent, each known by its Lease. It may be wrong for a moment: the Lease that each status names decides who writes. */
export class Shards implements ShardSplit {
  leases: readonly string[] = [];
  readonly #holder: LeaseHolder;
  readonly #agent: string;
  readonly #clusterOf: (sync: string) => string | undefined;
  #verdicts = new Map<string, boolean>();

  /** `clusterOf` gives the other cluster that a sync deploys to, if any. */
  constructor(holder: LeaseHolder, agent: string, clusterOf: (sync: string) => string | undefined) {
    this.#clusterOf = clusterOf;
    this.#holder = holder;
    this.#agent = agent;
  }

  /** All the syncs of another cluster go to one shard, so that only that one watches it. */
  has(sync: string): boolean {
    const cluster = this.#clusterOf(sync);
    const share = cluster === undefined ? sync : `cluster ${cluster}`;
    const isOurs = this.#verdicts.get(share) ?? shardOf(share, this.leases) === this.#holder.lease;
    this.#verdicts.set(share, isOurs);
    return isOurs;
  }

  /** Whether the Lease is that of another live shard, which gives up by itself what is not its share. */
  isAnothers(lease: string | undefined): boolean {
    return lease !== undefined && lease !== this.#holder.lease && this.leases.includes(lease);
  }

  /** It waits before its first look, so that replicas that start together do not each begin with every sync. */
  async follow(onChange: (count: number) => void, signal: AbortSignal): Promise<void> {
    while (await rest(LOOK_EVERY_MS, signal)) {
      const leases = await this.#look(signal).catch(() => this.#holder.observer.forget());
      if (!leases || isEqual(leases, this.leases)) continue;
      this.leases = leases;
      this.#verdicts = new Map();
      onChange(leases.length);
    }
  }

  async #look(signal: AbortSignal): Promise<string[]> {
    const { leases, observer, lease: own } = this.#holder;
    const call = { signal, priority: "direct", timeoutMs: 4000 } as const;
    const listed = await leases.list({ ...call, selector: `${LABEL.agent}=${this.#agent}` });
    // A Lease with no suffix is that of a replica that runs without shards.
    const others = listed.filter(({ name }) => name !== own && name.includes("."));
    const isAlive = await Promise.all(others.map((it) => observer.survives(it, call)));
    return [own, ...others.filter((_, at) => isAlive[at]).map(({ name }) => name)].toSorted();
  }
}

/** Rendezvous hashing: a shard that comes or goes takes or leaves its own share, and no other sync moves. */
export function shardOf(sync: string, shards: readonly string[]): string | undefined {
  return maxBy(shards, (shard) => tagOf(`${shard} ${sync}`));
}
