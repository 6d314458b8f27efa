import http, { type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import https from "node:https";
import type { SecureContext } from "node:tls";
import { HttpsProxyAgent } from "https-proxy-agent";
import { codeOf, type SyncError } from "../model/errors.ts";
import { trustingAlso } from "../net/trust.ts";
import { proxyOf } from "../plan/proxy.ts";
import type { Login } from "./credentials.ts";
import { authFailed, type Headers, patienceMs } from "./transport.ts";

export type Trust = Pick<Login, "ca" | "clientCert" | "clientKey">;

export interface Request {
  readonly url: URL;
  /** With one, it is a POST. */
  readonly body: Buffer | undefined;
  readonly headers: Headers;
  readonly trust: Trust;
  /** For a request that may be repeated: how long a kept connection may stay silent before a new one is tried. */
  readonly reuseMs?: number | undefined;
}

interface Pool {
  readonly stamp: string;
  readonly options: { readonly agent: http.Agent; readonly secureContext?: SecureContext };
  /** How long the server took to start its last answer. */
  latencyMs: number;
}

/** Kept-alive HTTP(S) connections, through the proxy that the environment names. */
export class Connections {
  readonly #pools = new Map<string, Pool>();
  #closed = false;

  constructor(
    private readonly idleMs: number,
    private readonly unreachable: (why: string) => SyncError,
  ) {}

  send(given: Request): Promise<IncomingMessage> {
    if (this.#closed) throw this.unreachable("Setpoint is stopping");
    const { idleMs } = this;
    const { url, body, reuseMs } = given;
    // Some hosts speak the Git protocol only to agents whose name starts with "git/".
    const headers = { "user-agent": "git/setpoint", ...given.headers };
    const pool = this.#poolFor(given);
    const options = { method: body ? "POST" : "GET", headers, ...pool.options };
    const startedMs = performance.now();
    return new Promise((resolve, reject) => {
      let response: IncomingMessage | undefined;
      const request = (url.protocol === "https:" ? https : http).request(url, options);
      const giveUp = (): void => {
        const error = this.unreachable(`no answer for ${idleMs / 1000} s`);
        (response ?? request).destroy(error);
        reject(error);
      };
      // The socket's own timeout does not run while a proxy is being asked for a tunnel.
      const timer = setTimeout(giveUp, idleMs).unref();
      const doubt =
        request.reusedSocket && reuseMs
          ? setTimeout(() => request.destroy(), patienceMs(reuseMs, pool.latencyMs)).unref()
          : undefined;
      const stopTimers = (): void => [timer, doubt].forEach(clearTimeout);
      request.on("response", (answer) => {
        stopTimers();
        pool.latencyMs = performance.now() - startedMs;
        request.setTimeout(idleMs, giveUp);
        resolve((response = answer));
      });
      request.on("error", (error) => {
        stopTimers();
        // The server may close a kept-alive connection just as we use it. Our own `destroy` looks the same.
        const stale = !response && request.reusedSocket && ["ECONNRESET", "EPIPE"].includes(codeOf(error) ?? "");
        if (!stale || this.#closed) return reject(error);
        // The other idle ones have most likely met the same fate.
        for (const socket of Object.values(pool.options.agent.freeSockets).flat()) socket?.destroy();
        resolve(this.send(given));
      });
      request.end(body);
    });
  }

  close(): void {
    this.#closed = true;
    for (const { options } of this.#pools.values()) options.agent.destroy();
  }

  #poolFor({ url, trust }: Request): Pool {
    const stamp = [trust.ca, trust.clientCert, trust.clientKey].join("");
    const known = this.#pools.get(url.origin);
    if (known?.stamp === stamp) return known;
    known?.options.agent.destroy();
    const pool = {
      latencyMs: 0,
      stamp,
      options: {
        agent: createAgent(url, trust),
        ...(url.protocol === "https:" && { secureContext: contextOf(trust) }),
      },
    };
    this.#pools.set(url.origin, pool);
    return pool;
  }
}

/** `Retry-After` is seconds or a date. NaN if there is none. */
export function retryAfterMs({ "retry-after": after = "" }: IncomingHttpHeaders): number {
  return /^\d+$/.test(after) ? Number(after) * 1000 : Date.parse(after) - Date.now();
}

function createAgent(url: URL, { ca }: Trust): http.Agent {
  const proxy = proxyOf(url, process.env);
  if (proxy) return new HttpsProxyAgent(proxy, { keepAlive: true, secureContext: trustingAlso(ca) });
  return new (url.protocol === "https:" ? https : http).Agent({ keepAlive: true });
}

function contextOf({ ca, clientCert, clientKey }: Trust): SecureContext {
  if (ca && !ca.includes("-----BEGIN CERTIFICATE-----"))
    throw authFailed("The certificate authority in `auth` holds no certificate. Give it as PEM.");
  return trustingAlso(ca, { cert: clientCert, key: clientKey });
}
