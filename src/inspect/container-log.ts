import { setTimeout as sleep } from "node:timers/promises";
import { isEqual } from "es-toolkit";
import { core, uidOf, type Api } from "../kube/api.ts";
import { clusterNowMs } from "../kube/clock.ts";
import { ApiError, hasCode } from "../kube/errors.ts";
import { podLog, Silence, type LogRequest } from "../kube/pod-log.ts";
import { messageOf } from "../model/errors.ts";
import { count, printable, timestamp } from "../model/text.ts";
import { backoffMs } from "../time/backoff.ts";
import { LONGEST_TIMER_MS, rest } from "../time/waits.ts";
import {
  containersOf,
  formatExit,
  hasStarted,
  latestExit,
  runsAfterCrash,
  type Container,
  type Exit,
} from "./containers.ts";
import type { LogEntry, LoggedPod, LogQuery, LogSink, LogSource, NoticeReason } from "./log-entry.ts";
import { LineSplitter, LogCursor, parseLine } from "./log-text.ts";

const SILENCE_MS = 30_000;
const RETRY_MS = { first: 200, longest: 5000, forbidden: 30_000 };
/** The last lines of a pod that has left the tree may still be on their way. */
const LAST_LINES_MS = 5000;
const REPORT_LAG_MS = 2000;
/** A container runtime may store a longer line in pieces, and the node counts each piece as a line of the tail. */
const PIECE_BYTES = 8192;

type Reading = Pick<LogRequest, "previous" | "follow" | "tailLines">;

/** The log of one container of one pod, through all its runs. */
export class ContainerLog {
  readonly #source: LogSource;
  readonly #cursor = new LogCursor();
  #container: Container;
  /** The run that is being read, and the last one that has been read to its end. */
  #run: number | undefined;
  #endedRun = -1;
  #hasBacklog = false;
  #isFollowing = false;
  #isLeftOut = false;
  #isClosed = false;
  #isLeaving = false;
  /** What has been said to be in the way, so that it is said once. */
  #obstacle: NoticeReason | undefined;
  #connection = new AbortController();
  #news = new AbortController();

  constructor(
    private readonly api: () => Api,
    private readonly pod: LoggedPod,
    container: Container,
    private readonly query: LogQuery,
    private readonly sink: LogSink,
  ) {
    this.#source = { namespace: pod.namespace, pod: pod.name, container: container.name };
    this.#container = container;
  }

  /** One that is left out keeps its place, and goes on from there when it is let in again. */
  update(container: Container, isLeftOut: boolean): void {
    if (isEqual(container, this.#container) && isLeftOut === this.#isLeftOut) return;
    // A stream that was opened before the kubelet reported a restart is the new run's, and would never end.
    const hasRestarted = container.restarts > (this.#run ?? Infinity);
    if (this.#isFollowing && (isLeftOut || hasRestarted)) this.#connection.abort();
    this.#container = container;
    this.#isLeftOut = isLeftOut;
    this.#news.abort();
  }

  async leave(): Promise<void> {
    this.#isLeaving = true;
    this.#news.abort();
    await sleep(LAST_LINES_MS, undefined, { ref: false });
    this.close();
  }

  close(): void {
    this.#isClosed = true;
    this.#connection.abort();
    this.#news.abort();
  }

  /** Tells what is there already. It never fails. */
  async readBacklog(): Promise<void> {
    await this.#backlog(this.#container).catch((error: unknown) => this.#fail(error));
  }

  /** Until the pod is gone, or this is closed. It never fails. */
  async follow(): Promise<void> {
    this.#isFollowing = true;
    for (let tries = 1; !this.#isClosed; tries++) {
      const startedMs = performance.now();
      this.#news = new AbortController();
      let pauseMs = backoffMs(tries, RETRY_MS.first, RETRY_MS.longest, Math.random());
      try {
        if (this.#isIdle() && !this.#isLeaving) pauseMs = LONGEST_TIMER_MS;
        else {
          const container = await this.#lookAgain();
          if (!container) return await this.#say("Gone", "The pod is gone.");
          await (this.#hasBacklog ? this.#goOn(container) : this.#backlog(container));
        }
      } catch (error) {
        if (hasCode(error, 403)) pauseMs = RETRY_MS.forbidden;
        if (!(error instanceof Silence)) await this.#fail(error);
      }
      if (performance.now() - startedMs > RETRY_MS.longest || !(await rest(pauseMs, this.#news.signal))) tries = 0;
    }
  }

  /** Whether only a change of the pod can bring more lines. */
  #isIdle(): boolean {
    const container = this.#container;
    if (this.#isLeftOut || !hasStarted(container)) return true;
    return container.state !== "running" && container.restarts <= this.#endedRun;
  }

  async #backlog(container: Container): Promise<void> {
    const { run } = this.query;
    if (run === "previous" && !container.previous)
      return this.#say("NoPreviousRun", "It has not been restarted, so there is no previous run.");
    if (!hasStarted(container)) {
      this.#hasBacklog = true;
      return this.#say("NotStarted", `It has not started${container.reason ? `: ${container.reason}` : " yet"}.`);
    }
    if (run === "previous" || (run === "telling" && runsAfterCrash(container, clusterNowMs()))) {
      await this.#readTail(true);
      await this.#sayExit(container.previous);
      if (run === "previous") return;
      await this.#sayRestart(container);
    }
    this.#run = container.restarts;
    await this.#readTail(false);
    this.#hasBacklog = true;
    await this.#endRun(container);
  }

  /** One line more is asked for. It shows whether the tail is all there is, and marks the place even for a tail of none. */
  async #readTail(previous: boolean): Promise<void> {
    const { tail, sinceMs, follow } = this.query;
    let total = 0;
    const held: LogEntry[] = [];
    // A long tail is passed on as it comes, since it could fill the memory.
    const isHeld = tail !== undefined && tail <= 1000;
    try {
      for await (const entries of this.#read({ previous, follow: false, tailLines: isHeld ? tail + 1 : tail })) {
        total += entries.length;
        // Should it break off from here on, the rest is read from the cursor.
        if (!previous && total > 0) this.#hasBacklog = true;
        if (isHeld) held.push(...entries);
        else await this.#tell(entries);
      }
    } finally {
      const isCut = isHeld && held.filter(({ type }) => type === "line").length > tail;
      if (isCut && tail > 0) await this.#say("Cut", `Only the last ${count(tail, "line")}.`);
      if (!isCut && held.some((it) => it.type === "line" && Buffer.byteLength(it.text) > PIECE_BYTES))
        await this.#say("Cut", "There may be earlier lines, since the node counts a long one as several.");
      await this.#tell(isCut ? held.slice(1) : held);
    }
    if (total === 0 && (previous || !follow))
      await this.#say("Empty", `It has printed nothing${sinceMs === undefined ? "" : " in that time"}.`);
  }

  async #goOn(container: Container): Promise<void> {
    if (!hasStarted(container)) return;
    const { restarts, state } = container;
    if (restarts > (this.#run ?? 0)) await this.#catchUp(container);
    this.#run = restarts;
    for await (const entries of this.#read({ previous: false, follow: state === "running" })) await this.#tell(entries);
    await this.#endRun(container);
    if (state === "running") await this.#awaitExit(restarts);
  }

  /** A stream ends with its run, which the kubelet reports a little later. Asked at once, the node might give the next run. */
  async #awaitExit(run: number): Promise<void> {
    const { state, restarts } = this.#container;
    if (state !== "running" || restarts !== run || this.#isLeaving || this.#isClosed) return;
    await rest(REPORT_LAG_MS, (this.#news = new AbortController()).signal);
  }

  /** After an outage the watch of pods may lag, and a restart that it has missed would cost the end of the run before. */
  async #lookAgain(): Promise<Container | undefined> {
    const { namespace, name, id } = this.pod;
    try {
      const call = { signal: this.#newSignal(), timeoutMs: RETRY_MS.longest };
      const pod = await this.api().get(core("pods", namespace, name), call);
      if (!pod || uidOf(pod) !== id) return undefined;
      return containersOf(pod).find((it) => it.name === this.#container.name);
    } catch (error) {
      if (hasCode(error, 403)) return this.#isLeaving ? undefined : this.#container;
      throw error;
    }
  }

  /** Reads the rest of the run before the latest one, which is all that a node keeps. */
  async #catchUp(container: Container): Promise<void> {
    const { restarts, state, previous } = container;
    const isKept = state !== "waiting" && previous !== undefined && this.#endedRun < restarts - 1;
    const lost = restarts - 1 - this.#endedRun - (isKept ? 1 : 0);
    if (lost > 0) await this.#say("Cut", `${count(lost, "run")} ended unseen, and the node no longer has the rest.`);
    if (isKept) {
      for await (const entries of this.#read({ previous: true, follow: false })) await this.#tell(entries);
      await this.#sayExit(previous);
    }
    this.#endedRun = restarts - 1;
    await this.#sayRestart(container);
  }

  async #endRun(container: Container): Promise<void> {
    const exit = latestExit(container);
    if (container.restarts > this.#endedRun) await this.#sayExit(exit);
    this.#endedRun = Math.max(this.#endedRun, container.restarts - (exit ? 0 : 1));
  }

  /** The lines after the cursor. */
  async *#read(reading: Reading): AsyncGenerator<LogEntry[]> {
    const { sinceMs, silenceMs = SILENCE_MS } = this.query;
    const sinceTime = this.#cursor.rewind() ?? (sinceMs === undefined ? undefined : timestamp(new Date(sinceMs)));
    const splitter = new LineSplitter();
    const entriesOf = (lines: readonly string[]): LogEntry[] =>
      lines.flatMap((raw): LogEntry | [] => {
        const line = parseLine(raw);
        if (!line) return raw === "" ? [] : this.#notice("Unavailable", `The node says: ${raw}`);
        return this.#cursor.advance(line)
          ? { type: "line", ...this.#source, isPrevious: reading.previous, ...line }
          : [];
      });
    const request = { ...this.#source, ...reading, sinceTime };
    const texts = await podLog(this.api(), request, { signal: this.#newSignal(), silenceMs });
    if (this.#obstacle) await this.#say("Reconnected", "Reconnected.");
    this.#obstacle = undefined;
    for await (const text of texts) yield entriesOf(splitter.push(text));
    // The API server ends a stream in good order even if the node broke off in mid-line. That line will come again.
    if (!reading.follow) yield entriesOf([splitter.rest]);
  }

  #newSignal(): AbortSignal {
    this.#connection = new AbortController();
    if (this.#isClosed) this.#connection.abort();
    return this.#connection.signal;
  }

  async #fail(error: unknown): Promise<void> {
    if (this.#connection.signal.aborted) return;
    const [reason, message] = explain(error, this.pod.namespace);
    if (reason === this.#obstacle || (reason === "Gone" && this.query.follow)) return;
    this.#obstacle = reason;
    await this.#say(reason, message);
  }

  async #sayExit(exit: Exit | undefined): Promise<void> {
    if (exit) await this.#say("Exited", `It ${formatExit(exit)}.`);
  }

  #sayRestart({ restarts }: Container): Promise<void> {
    return this.#say("Restarted", `It has started again, after ${count(restarts, "restart")} in all.`);
  }

  #say(reason: NoticeReason, message: string): Promise<void> {
    return this.#tell([this.#notice(reason, message)]);
  }

  #notice(reason: NoticeReason, message: string): LogEntry {
    return { type: "notice", ...this.#source, reason, message: printable(message) };
  }

  async #tell(entries: readonly LogEntry[]): Promise<void> {
    if (entries.length > 0 && !this.#isClosed) await this.sink(entries);
  }
}

function explain(error: unknown, namespace: string): [NoticeReason, string] {
  const detail = messageOf(error);
  if (!(error instanceof ApiError)) {
    const isLate = detail.includes("no answer for");
    return ["Unavailable", isLate ? "Its node, or the API server, does not answer." : `The log broke off: ${detail}`];
  }
  if (error.reason === "Forbidden")
    return ["Forbidden", `You may not read logs in the namespace ${namespace}: that takes "get" on pods/log.`];
  if (error.code === 404 && detail.startsWith("pods ")) return ["Gone", "The pod is gone."];
  return ["Unavailable", `${error.code >= 500 ? "Its node does not answer" : "Its log cannot be read"}: ${detail}`];
}
