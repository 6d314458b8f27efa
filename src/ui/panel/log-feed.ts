import { once, EventEmitter } from "node:events";
import { noop } from "es-toolkit";
import type { LogEntry, LoggedPod } from "../../inspect/log-entry.ts";
import { Logs } from "../../inspect/logs.ts";
import { clusterNowMs } from "../../kube/clock.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { LogBatch, LogRow, LogWish } from "./protocol.ts";

/** What the page takes at once without a stutter. */
const MOST = { rows: 10_000, chars: 2 * 1024 * 1024 };
/** An empty answer then keeps the page's call from timing out. */
const LONGEST_WAIT_MS = 20_000;
/** These belong after the last line of their container, and any other notice at the present. */
const IN_PLACE = new Set(["Cut", "Exited", "Restarted"]);

/** Holds log lines until the page asks for them, and stops reading while it holds enough. */
export class LogFeed {
  readonly #logs: Logs;
  readonly #turns = new EventEmitter().setMaxListeners(0);
  readonly #lastTimes = new Map<string, string>();
  #rows: LogRow[] = [];
  #chars = 0;
  #isLoaded = false;
  #isToldLoaded = false;
  #isClosed = false;

  constructor(
    readonly wish: LogWish,
    cluster: () => Cluster | undefined,
  ) {
    this.#logs = new Logs(cluster, { ...wish, follow: true }, (entries) => this.#take(entries));
  }

  cover(pods: readonly LoggedPod[]): void {
    const { pod } = this.wish;
    void this.#logs.cover(pods.filter(({ name }) => name === (pod ?? name))).then(() => {
      if (this.#isLoaded) return;
      this.#isLoaded = true;
      this.#turns.emit("filled");
    });
  }

  async read(): Promise<LogBatch> {
    if (this.#rows.length === 0 && this.#isLoaded === this.#isToldLoaded && !this.#isClosed)
      await once(this.#turns, "filled", { signal: AbortSignal.timeout(LONGEST_WAIT_MS) }).catch(noop);
    const batch = { rows: this.#rows, isLoaded: this.#isLoaded };
    [this.#rows, this.#chars, this.#isToldLoaded] = [[], 0, this.#isLoaded];
    this.#turns.emit("emptied");
    return batch;
  }

  close(): void {
    this.#isClosed = true;
    this.#logs.close();
    for (const turn of ["filled", "emptied"]) this.#turns.emit(turn);
  }

  async #take(entries: readonly LogEntry[]): Promise<void> {
    for (const entry of entries) {
      const row = this.#rowOf(entry);
      this.#rows.push(row);
      this.#chars += row[2].length;
    }
    this.#turns.emit("filled");
    if (!this.#isClosed && (this.#rows.length >= MOST.rows || this.#chars >= MOST.chars))
      await once(this.#turns, "emptied");
  }

  #rowOf(entry: LogEntry): LogRow {
    const source = entry.pod && `${entry.pod}/${entry.container}`;
    if (entry.type === "line") {
      this.#lastTimes.set(source, entry.time);
      return [entry.time, source, entry.text];
    }
    const now = new Date(clusterNowMs()).toISOString();
    const time = IN_PLACE.has(entry.reason) ? (this.#lastTimes.get(source) ?? "") : now;
    return [time, source, entry.message, entry.reason];
  }
}
