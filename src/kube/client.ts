import type http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { noop } from "es-toolkit";
import pRetry from "p-retry";
import { ClusterOutage } from "../model/cluster.ts";
import { messageOf, SyncError } from "../model/errors.ts";
import { isObject, parseJson, type JsonObject } from "../model/json.ts";
import { countRequest } from "../model/traffic.ts";
import { abortable } from "../time/waits.ts";
import { setClusterClock } from "./clock.ts";
import type { Line, Route } from "./credentials.ts";
import { dispatch, TIMEOUT_MS, type ApiRequest, type SendOptions } from "./dispatch.ts";
import { apiError, ApiError, hasCode, isWarmingUp } from "./errors.ts";
import { silenceWatchOf } from "./silence.ts";
import { Throttle, type Priority } from "./throttle.ts";

export type { ApiRequest };

/** How one request is to be sent. */
export interface Call extends SendOptions {
  readonly priority?: Priority | undefined;
  /** Asked just before each attempt is sent. It throws when this process may no longer write. */
  readonly fence?: (() => void) | undefined;
}

/** Stands between a client and another cluster than the agent's own. */
export interface Gate {
  /** The name under which requests are counted. */
  readonly cluster: string;
  /** Comes before each attempt, and throws if that is not to be made. */
  admit(request: ApiRequest, call: Call): Promise<void>;
  /** Follows an attempt that got no answer, or whose credentials were refused. */
  doubt(): void;
}

/**
 * A quiet watch looks like one whose connection was dropped, and it outlasts the rights that it was opened with. So the
 * server is asked to end each after about this long, and one that it does not end is dead. A gate follows its cluster
 * with one short watch for all.
 */
export const WATCH_SECONDS = { usual: 30, behindGate: 240 };
const RETRIES = { throttled: 8, failed: 2, warmingUp: 4 };
/** No server restarts within this time. */
const STAYS_STARTED_MS = 2000;
/** The checks of /readyz that fail only during a start. Others can fail for days, while rights are judged correctly. */
const STARTING = /\[-\](informer-sync|poststarthook)/;
/** Admission could not update the count. The object itself has not been looked at. */
const QUOTA_CONFLICT = /^Operation cannot be fulfilled on (cluster)?resourcequotas\b/;

/** Raw JSON on kept-alive connections. The library's typed clients silently drop fields that they do not know. */
export class Client {
  readonly throttle = new Throttle();
  #seenStartedMs = -Infinity;

  constructor(
    private readonly credentials: Line,
    private readonly gate?: Gate,
  ) {}

  get watchSeconds(): number {
    return this.gate ? WATCH_SECONDS.behindGate : WATCH_SECONDS.usual;
  }

  /** For a caller that knows one of its connections to be dead. The others are then looked at too. */
  noteSilence(): void {
    const atMs = performance.now();
    this.credentials.route().then(({ options }) => silenceWatchOf(options.agent).noteSilence(atMs), noop);
  }

  /** Every write carries a precondition, so repeating one whose answer was lost does no harm. */
  send(request: ApiRequest, call: Call): Promise<JsonObject> {
    const attempt = (number: number): Promise<JsonObject> =>
      this.throttle.run(call.priority ?? "normal", () => this.#exchange(request, { ...call, isRepeat: number > 1 }));
    return pRetry(attempt, {
      retries: RETRIES.throttled,
      minTimeout: 50,
      maxTimeout: 2000,
      randomize: true,
      signal: call.signal,
      shouldRetry: async ({ error, attemptNumber }) => {
        if (!isWorthRepeating(request, error, attemptNumber)) return false;
        if (error instanceof ApiError)
          await sleep(Math.min(error.retryAfterMs ?? 0, TIMEOUT_MS), undefined, { signal: call.signal });
        return true;
      },
    });
  }

  /** The body of a successful answer, as it arrives. `timeoutMs` is the longest silence. */
  async open(request: ApiRequest, call: Call): Promise<http.IncomingMessage> {
    if (this.gate) await this.gate.admit(request, call);
    const loading = this.credentials.route();
    if (this.gate) loading.catch(() => this.gate?.doubt());
    const route = await (this.credentials.isLoading ? abortable(loading, call.signal) : loading);
    call.signal.throwIfAborted();
    if (request.method !== "GET") call.fence?.();
    const sentMs = Date.now();
    const response = await dispatch(route, request, call).catch((error: unknown) => {
      call.signal.throwIfAborted();
      countRequest(this.gate?.cluster, request.method, "none");
      return this.#unreachable(error, call);
    });
    if (!this.gate) setClusterClock(response.headers.date, sentMs);
    const code = response.statusCode ?? 0;
    countRequest(this.gate?.cluster, request.method, String(code));
    if (code < 300) return response;
    if (code === 401) this.credentials.renew(loading);
    if ([401, 502, 503, 504].includes(code)) this.gate?.doubt();
    const error = apiError(code, await textOf(response).catch(() => ""), response.headers["retry-after"]);
    if (code === 429 && !isWarmingUp(error)) this.throttle.refused();
    if (error.reason !== "Forbidden" || performance.now() - this.#seenStartedMs < STAYS_STARTED_MS) throw error;
    // Callers take a missing right as lasting: they watch each namespace instead, or do without what they asked for.
    if (await isStarting(route, call.signal).catch((cause: unknown) => this.#unreachable(cause, call)))
      return this.#unreachable("it is still starting", call);
    this.#seenStartedMs = performance.now();
    throw error;
  }

  async #exchange(request: ApiRequest, call: Call): Promise<JsonObject> {
    const text = await textOf(await this.open(request, call)).catch((error: unknown) => this.#unreachable(error, call));
    this.throttle.succeeded();
    const answer = parseJson(text);
    return isObject(answer) ? answer : this.#unreachable("its answer is not JSON", call);
  }

  #unreachable(cause: unknown, { signal }: Call): never {
    signal.throwIfAborted();
    this.gate?.doubt();
    const detail = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
    const message = `Cannot reach the cluster at ${this.credentials.description}: ${detail}. Check the network and the kubeconfig.`;
    throw new SyncError("ClusterUnreachable", message, { retry: true, cause });
  }
}

/** Until it has loaded its roles, a server refuses what they allow. */
async function isStarting(route: Route, signal: AbortSignal): Promise<boolean> {
  const ask = async (path: string): Promise<{ isRefused: boolean; text: string }> => {
    const response = await dispatch(route, { method: "GET", path, accept: "*/*" }, { signal });
    return { isRefused: response.statusCode === 403, text: await textOf(response) };
  };
  const readiness = await ask("/readyz");
  if (!readiness.isRefused) return STARTING.test(readiness.text);
  // A gateway may always refuse /readyz, but not discovery. If that answers, the roles may just have come in.
  return (await ask("/api")).isRefused || STARTING.test((await ask("/readyz")).text);
}

function isWorthRepeating({ path }: ApiRequest, error: Error, attempt: number): boolean {
  // The server asks for a longer pause the longer that has lasted, and every pass would sit it out.
  if (error instanceof ApiError && isWarmingUp(error))
    return attempt <= RETRIES.warmingUp && (error.retryAfterMs ?? 0) <= 1000;
  if (error instanceof ClusterOutage) return false;
  if (hasCode(error, 409)) return QUOTA_CONFLICT.test(error.message) && !path.includes("resourcequotas/");
  if (hasCode(error, 429)) return true;
  if (hasCode(error, 401)) return attempt === 1;
  return error instanceof SyncError && error.reason === "ClusterUnreachable" && attempt <= RETRIES.failed;
}

function textOf(response: http.IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    response.on("data", (chunk: Buffer) => chunks.push(chunk));
    response.on("end", () => resolve(Buffer.concat(chunks).toString()));
    response.on("error", reject);
  });
}
