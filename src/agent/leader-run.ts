import pRetry from "p-retry";
import pTimeout from "p-timeout";
import type { Logger } from "pino";
import { Catalog } from "../catalog/catalog.ts";
import { ShardExchange } from "../claims/exchange.ts";
import { Manager, type ManagerOptions } from "../controller/manager.ts";
import { remoteOf } from "../model/cluster.ts";
import { messageOf } from "../model/errors.ts";
import { statusName } from "../model/names.ts";
import { count, printable } from "../model/text.ts";
import { followsConfigMaps, type SyncSettings } from "../settings/schema.ts";
import { CATALOG } from "../state/wait.ts";
import { UNTIL_IT_WORKS } from "../time/backoff.ts";
import type { Job } from "../time/work-queue.ts";
import { Orphans } from "./orphans.ts";
import { Poller } from "./poller.ts";
import { Roster } from "./roster.ts";
import type { SettingsFile } from "./settings-file.ts";
import { Shards } from "./shards.ts";

export interface LeaderRunParts extends Pick<ManagerOptions, "cluster" | "sources" | "holder" | "audience"> {
  readonly agent: string;
  readonly file: SettingsFile;
  readonly log: Logger;
  readonly onStart: (settings: SyncSettings) => void;
  readonly onListing: () => void;
}

export const FAREWELL_MS = 3000;
/** Each batch of syncs that start lists the members again, so news of statuses is gathered. */
const GATHER_MS = 200;

/** All that an agent does for as long as it holds its Lease. */
export class LeaderRun {
  readonly manager: Manager;
  readonly catalog: Catalog;
  readonly roster: Roster;
  readonly orphans: Orphans;
  readonly shards: Shards | undefined;
  readonly poller = new Poller();
  readonly #parts: LeaderRunParts;
  readonly #reviewing: Job;
  #state: "starting" | "serving" | "over" = "starting";

  constructor(parts: LeaderRunParts) {
    const { agent, file, holder } = parts;
    const { namespace, sharding } = file.settings;
    const manager = (this.manager = new Manager({ ...parts, namespace, watch: true, fleet: () => this.catalog }, []));
    const { cluster, sources, inputs, directory, queue, parents, signal } = manager;
    this.#parts = parts;
    this.#reviewing = queue.job("review", () => this.#review());
    this.shards = sharding
      ? new Shards(holder, agent, (name) => remoteOf(this.catalog.listing.syncs.get(name)?.settings ?? {}))
      : undefined;
    const isOurs = (name: string): boolean => this.shards?.has(name) ?? true;
    const around = {
      sources,
      inputs,
      directory,
      queue,
      signal,
      watch: true,
      api: () => cluster.api,
      statuses: () => parents.known,
    };
    this.catalog = new Catalog(file.settings, around, () => this.#takeListing());
    this.roster = new Roster({ ...parts, manager, isOurs, onStopped: () => this.#reviewAfter(GATHER_MS) });
    this.orphans = new Orphans({
      ...parts,
      manager,
      catalog: this.catalog,
      isOurs: (name) => isOurs(name) && !this.roster.isBusyWith(name),
      reviewAfter: (delayMs) => this.#reviewAfter(Math.max(delayMs, GATHER_MS)),
    });
  }

  /** Takes up the file's new settings. */
  reload(): void {
    if (this.#state !== "serving") return;
    void this.catalog.follow(this.#parts.file.settings);
    this.manager.directory.changed();
  }

  /** Until the Lease is lost, or the signal fires. */
  async serve(signal: AbortSignal): Promise<void> {
    const { manager, catalog } = this;
    // A process that held on to its Lease after a fault here would keep its syncs from running, with no sign of it.
    void this.#start().catch((error: unknown) => {
      if (!manager.signal.aborted) throw error;
    });
    await manager.holder.keep(signal, () => {
      manager.reconnect();
      catalog.definitions?.feed.reconnect();
    });

    this.#state = "over";
    this.poller.follow([], []);
    catalog.close();
    this.orphans.close();
    void this.#reviewing.close();
    const farewell = this.roster.windDown().then(() => manager.audience.events.flush());
    await pTimeout(farewell, { milliseconds: FAREWELL_MS }).catch(() => undefined);
    manager.close();
  }

  async #start(): Promise<void> {
    const { file, log } = this.#parts;
    const { parents, signal } = this.manager;
    parents.listen((name) => name.endsWith(statusName("")) && this.#reviewAfter(GATHER_MS));
    this.manager.destinations.onSpent(() => this.#review());
    void this.shards?.follow((shards) => {
      log.info("The syncs are split among %s.", count(shards, "shard"));
      this.#review();
    }, signal);

    // Without the statuses, a newcomer could be given a name that a running sync has, or a shard a sync that another has.
    const { generators = [], sharding } = file.settings;
    if (generators.length > 0 || followsConfigMaps(file.settings) || sharding) {
      await pRetry(() => parents.feed.ready(), {
        ...UNTIL_IT_WORKS,
        signal,
        onFailedAttempt: ({ error, attemptNumber }) => {
          if (attemptNumber === 1) log.error("Cannot list the statuses: %s", printable(messageOf(error)));
        },
      });
    }
    if (this.#state === "over") return;
    this.#state = "serving";
    const following = this.catalog.follow(file.settings);
    if (this.shards) this.#joinShards(this.shards);
    await following;
  }

  #joinShards(shards: Shards): void {
    const { cluster, namespace, holder, parents, queue, board, signal } = this.manager;
    const settingsDigest = (): string => this.catalog.digest;
    const parts = { api: cluster.api, namespace, holder, parents, queue, shards, settingsDigest, signal };
    board.joinShards(new ShardExchange({ ...parts, agent: this.#parts.agent }, (...args) => board.answer(...args)));
  }

  #takeListing(): void {
    if (this.#state !== "serving") return;
    this.#review(true);
    this.manager.states.changed(CATALOG);
    this.#parts.onListing();
  }

  #reviewAfter(delayMs: number): void {
    this.#reviewing.addAfter(delayMs, "soon");
  }

  #review(isNewListing = false): void {
    if (this.#state !== "serving") return;
    const { catalog, roster, orphans, manager } = this;
    const isFree = (name: string): boolean =>
      !orphans.isBusyWith(name) &&
      !manager.ended.isBusyWith(name) &&
      !this.shards?.isAnothers(manager.parents.get(name)?.lease);
    if (roster.follow(catalog.listing.syncs, isFree) || isNewListing)
      this.poller.follow(roster.controllers, catalog.generators);
    orphans.tend();
  }
}
