import http from "node:http";
import https from "node:https";
import type { JsonObject } from "../model/json.ts";
import { VERSION } from "../model/names.ts";
import { canonicalJson } from "../model/digest.ts";
import type { Route } from "./credentials.ts";
import { closeIdle, hasLainIdle, LONGEST_SET_UP_MS, PROBE_AFTER_MS } from "./pool.ts";
import { silenceWatchOf } from "./silence.ts";

export interface ApiRequest {
  readonly method: "GET" | "POST" | "PATCH" | "DELETE";
  readonly path: string;
  readonly accept?: string | undefined;
  readonly contentType?: string;
  readonly body?: JsonObject;
}

export interface SendOptions {
  readonly signal: AbortSignal;
  readonly timeoutMs?: number;
  /** The user to impersonate, instead of any that the kubeconfig names. */
  readonly as?: string | undefined;
  /** For a write of which, as of any read, two copies may be under way at once. */
  readonly mayBeDoubled?: boolean;
  /** An earlier try may have been cut short although the server was only slow. So this one waits for its answer. */
  readonly isRepeat?: boolean;
}

export const TIMEOUT_MS = 60_000;
const SECOND_COPY_AFTER_MS = 2000;
/** How long a connection under suspicion may stay silent. A webhook gets as long, unless it asks for more. */
const LAST_CHANCE_MS = 10_000;

/**
 * A firewall may have dropped an idle connection without a word, which looks just like a slow server or webhook. So a
 * write takes no such connection. A read does, and if nothing comes back, a second copy races it on a new one.
 * Once one connection has proved dead, a read that is under way on any other gets its second copy too.
 */
export function dispatch(route: Route, request: ApiRequest, call: SendOptions): Promise<http.IncomingMessage> {
  const { timeoutMs = TIMEOUT_MS, mayBeDoubled = request.method === "GET" } = call;
  const { agent } = route.options;
  const silence = silenceWatchOf(agent);
  return new Promise((resolve, reject) => {
    const copies = new Set<http.ClientRequest>();
    let isAnswered = false;
    let secondCopy: NodeJS.Timeout | undefined;
    const cancelSecondCopy = (): void => {
      clearTimeout(secondCopy);
      secondCopy = undefined;
    };
    const send = (): http.ClientRequest => {
      const [sentMs, isSecond] = [performance.now(), copies.size > 0];
      const { outgoing, lastChance } = start(route, request, { ...call, timeoutMs }, (error) => {
        if (!copies.delete(outgoing)) return;
        if (secondCopy) sendAfresh();
        else if (copies.size === 0) reject(error);
      });
      copies.add(outgoing);
      const unfollow = silence.follow(() => {
        if (isAnswered) lastChance(LAST_CHANCE_MS);
        else if (mayBeDoubled && copies.size === 1) sendAfresh();
        else if (!call.isRepeat)
          lastChance(Math.max(SECOND_COPY_AFTER_MS, sentMs + LAST_CHANCE_MS - performance.now()));
      });
      return outgoing.once("close", unfollow).once("response", (response) => {
        isAnswered = true;
        cancelSecondCopy();
        resolve(response);
        for (const copy of copies) if (copy !== outgoing) copy.destroy();
        if (isSecond) silence.noteSilence(sentMs);
        silence.noteAnswer(sentMs);
      });
    };
    const sendAfresh = (): void => {
      cancelSecondCopy();
      if (call.signal.aborted) return reject(call.signal.reason);
      closeIdle(agent);
      send();
    };
    if (!mayBeDoubled) return sendAfresh();
    send().once("socket", (socket) => {
      if (hasLainIdle(socket)) secondCopy = setTimeout(sendAfresh, Math.min(SECOND_COPY_AFTER_MS, timeoutMs / 2));
    });
  });
}

function start(
  { prefix, options, headers }: Route,
  request: ApiRequest,
  { signal, timeoutMs, as }: SendOptions & { readonly timeoutMs: number },
  onFailure: (error: Error) => void,
): { readonly outgoing: http.ClientRequest; readonly lastChance: (leftMs: number) => void } {
  const body = request.body && Buffer.from(encode(request.body));
  const outgoing = (options.protocol === "http:" ? http : https).request({
    ...options,
    timeout: timeoutMs,
    signal,
    method: request.method,
    path: prefix + request.path,
    headers: {
      ...(as === undefined ? headers : impersonating(as, headers)),
      "User-Agent": `setpoint/${VERSION}`,
      Accept: request.accept ?? "application/json",
      // Without a length, Node drops the body of a DELETE, and with it the preconditions.
      ...(body && { "Content-Type": request.contentType ?? "application/json", "Content-Length": body.length }),
    },
  });
  const end = (afterMs: number): void => {
    const error = new Error(`no answer for ${afterMs / 1000} s`);
    outgoing.destroy(error);
    onFailure(error);
  };
  const giveUp = (afterMs = timeoutMs): void => {
    silenceWatchOf(options.agent).noteSilence(performance.now());
    end(afterMs);
  };
  // A watch that is only quiet ends too, and is resumed. So that casts no suspicion on the others.
  const lastChance = (leftMs: number): void => {
    const heard = outgoing.socket?.bytesRead;
    const timer = setTimeout(() => outgoing.socket?.bytesRead === heard && end(LAST_CHANCE_MS), leftMs).unref();
    outgoing.once("close", () => clearTimeout(timer));
  };
  if (!outgoing.reusedSocket) {
    // Until a proxy has opened its tunnel there is no socket to time out, and in a handshake that takes twice as long.
    const patienceMs = Math.min(timeoutMs, LONGEST_SET_UP_MS);
    const timer = setTimeout(giveUp, patienceMs, patienceMs).unref();
    const isReady = (): void => clearTimeout(timer);
    outgoing.once("error", isReady).once("response", isReady);
    outgoing.once("socket", (socket) =>
      options.protocol === "http:" ? isReady() : socket.once("secureConnect", isReady),
    );
    // The pool turns the probes on only when a connection comes back to it, which a watch's does not do soon.
    outgoing.setSocketKeepAlive(true, PROBE_AFTER_MS);
  }
  return { outgoing: outgoing.on("timeout", giveUp).on("error", onFailure).end(body), lastChance };
}

/** The kubeconfig's impersonated groups would lend the user their rights. */
function impersonating(user: string, headers: http.OutgoingHttpHeaders): http.OutgoingHttpHeaders {
  const own = Object.entries(headers).filter(([name]) => !/^impersonate-/i.test(name));
  return { ...Object.fromEntries(own), "Impersonate-User": user };
}

/** The server parses an apply as YAML, which refuses or changes these characters unless they are escaped. */
function encode(body: JsonObject): string {
  return canonicalJson(body).replaceAll(
    /[\u007F-\u009F\u2028\u2029\uFEFF\uFFFE\uFFFF]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
