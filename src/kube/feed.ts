import { SyncError } from "../model/errors.ts";
import type { JsonObject } from "../model/json.ts";
import { backoffMs } from "../time/backoff.ts";
import { rest } from "../time/waits.ts";
import { versionOf, type Api, type ApiCall, type Collection } from "./api.ts";
import { ApiError, hasCode, isWarmingUp } from "./errors.ts";

interface FeedOptions<T> {
  /** Asked at each listing. `isLost` after a 404, which may only mean that this version is no longer served. */
  readonly locate: (isLost: boolean) => Promise<Collection>;
  /** Once a function answers differently, the next `ready` lists again. */
  readonly selector?: string | (() => string | undefined);
  /** Whether listings leave out the content, as events do unless `wholeEvents` is set. */
  readonly metadataOnly: boolean;
  readonly wholeEvents?: boolean;
  /** Goes into every request. */
  readonly call?: Omit<ApiCall, "signal">;
  readonly onFailure?: (error: unknown) => void;
  /** Called whenever the watch has shown that it is alive. */
  readonly onAlive?: () => void;
  readonly keep: (item: JsonObject) => T;
  readonly onList: (items: T[], version: string) => void;
  /** Without it the feed only lists. */
  readonly onEvent: ((object: JsonObject, isGone: boolean) => void) | undefined;
}

const LATE_END_MS = 3000;
const LONGEST_BACKOFF_MS = 15_000;
const LONGEST_PAUSE_MS = 90_000;
const LONGEST_ECHO_MS = 5000;

/** For ordering versions, which may have more digits than a double holds. NaN if it is not a number. */
export function rankOf(version: string | undefined): bigint | number {
  return version !== undefined && /^\d{16,}$/.test(version) ? BigInt(version) : Number(version);
}

/** Whether `version` came after `other`. Versions that are not numbers cannot be ordered, so any other is newer. */
export function isNewer(version: string, other: string): boolean {
  return version !== other && !(rankOf(version) <= rankOf(other));
}

/** Lists a collection and watches it, as client-go's reflector does, through cut connections, 410s and restarts. */
export class Feed<T> {
  readonly #life = new AbortController();
  #connection = new AbortController();
  #listed: Promise<Collection> | undefined;
  #selector: string | undefined;
  #listedWith: string | undefined;
  #version = "";
  #isFollowing = false;
  #isListing = false;
  #away: Promise<unknown> | undefined;
  #echoTimer: NodeJS.Timeout | undefined;
  #expected = "";

  constructor(
    private readonly api: Api,
    private readonly options: FeedOptions<T>,
  ) {}

  /** Whether the last listing was made with the selector that is wanted now. */
  get isCurrent(): boolean {
    return this.#listedWith === this.#wantedSelector();
  }

  /** Lists, unless the last listing is still being followed. */
  ready(): Promise<Collection> {
    if (this.#selector !== this.#wantedSelector()) this.distrust();
    this.#listed ??= this.#list().catch((error: unknown) => {
      this.#listed = undefined;
      this.options.onFailure?.(error);
      throw error;
    });
    return this.#listed;
  }

  /** Makes the next `ready` list again. */
  distrust(): void {
    this.#listed = undefined;
  }

  /** Has a feed that is following list again now, unless it is doing so already. */
  relist(): void {
    if (this.#isListing) return;
    this.distrust();
    this.reconnect();
  }

  /** A write of ours made this version. A watch that does not show it soon has gone silent. */
  expect(version: string): void {
    if (!this.#isFollowing) return;
    this.#expected = version;
    const seen = this.#version;
    this.#echoTimer ??= setTimeout(() => {
      this.#echoTimer = undefined;
      if (!isNewer(this.#expected, this.#version)) return;
      if (this.#version !== seen) return this.expect(this.#expected);
      this.api.client.noteSilence();
      this.reconnect();
    }, LONGEST_ECHO_MS).unref();
  }

  /** Stops watching during `work`, and lists again afterwards. */
  lookAway(work: Promise<unknown>): void {
    this.#away ??= work.catch(() => undefined);
    this.reconnect();
  }

  reconnect(): void {
    this.#connection.abort();
  }

  close(): void {
    clearTimeout(this.#echoTimer);
    this.#life.abort();
    this.reconnect();
  }

  #wantedSelector(): string | undefined {
    const { selector } = this.options;
    return typeof selector === "function" ? selector() : selector;
  }

  async #list(isLost = false): Promise<Collection> {
    const selector = (this.#selector = this.#wantedSelector());
    const { locate, call, metadataOnly, keep, onList, onEvent } = this.options;
    const before = this.#version;
    const collection = await locate(isLost);
    try {
      const { items, version } = await this.api.list(
        collection,
        { ...call, signal: this.#life.signal, selector, metadataOnly },
        keep,
      );
      // What only the new selector matches would pass for absent.
      if (selector !== this.#wantedSelector()) return await this.#list(isLost);
      this.#listedWith = selector;
      this.#version = version;
      // After a restore of etcd, versions are lower than those that we know, and yet newer.
      onList(items, rankOf(version) < rankOf(before) ? "Infinity" : version);
    } catch (error) {
      if (hasCode(error, 404) && !isLost) return this.#list(true);
      throw error;
    }
    // The listing may have brought back what was deleted meanwhile; watching from its version undoes that.
    this.reconnect();
    if (onEvent && !this.#isFollowing) void this.#follow(onEvent);
    return collection;
  }

  async #follow(onEvent: (object: JsonObject, isGone: boolean) => void): Promise<void> {
    this.#isFollowing = true;
    const { call: given, wholeEvents, onAlive } = this.options;
    const usualSeconds = given?.watchSeconds ?? this.api.client.watchSeconds;
    // One who may list but not watch then hears from the server as often as one who may.
    const longestBackoffMs = Math.min(LONGEST_BACKOFF_MS, usualSeconds * 1000);
    let failures = 0;
    while (!this.#life.signal.aborted) {
      if (this.#away) {
        await this.#away;
        this.#away = undefined;
        this.distrust();
      }
      const { signal } = (this.#connection = new AbortController());
      const startedMs = performance.now();
      let askedPauseMs = 0;
      try {
        this.#isListing = true;
        const collection = await this.ready().finally(() => (this.#isListing = false));
        // Spread, so that watches that began together do not all end together.
        const watchSeconds = Math.round(usualSeconds * (1 + Math.random() / 5));
        const call = {
          ...given,
          signal,
          selector: this.#selector,
          metadataOnly: !wholeEvents,
          watchSeconds,
          timeoutMs: watchSeconds * 1000 + LATE_END_MS,
        };
        await this.api.watch(collection, this.#version, call, ({ type, object }) => {
          if (signal.aborted) return;
          this.#version = versionOf(object);
          onAlive?.();
          if (type !== "BOOKMARK") onEvent(object, type === "DELETED");
        });
        onAlive?.();
      } catch (error) {
        if (breaksHistory(error)) this.distrust();
        if (error instanceof ApiError && !isWarmingUp(error))
          askedPauseMs = Math.min(error.retryAfterMs ?? 0, LONGEST_PAUSE_MS);
      }
      failures = performance.now() - startedMs > 4000 ? 0 : failures + 1;
      const pauseMs = Math.max(askedPauseMs, backoffMs(failures, 100, longestBackoffMs, Math.random()));
      await rest(pauseMs, signal);
    }
  }
}

/** A server that was away may be back from a backup. It then takes a watch from a future version, and sends nothing. */
function breaksHistory(error: unknown): boolean {
  if (hasCode(error, 429)) return false;
  return hasCode(error, 403, 404, 405, 410) || (error instanceof SyncError && error.reason === "ClusterUnreachable");
}
