import http, { type IncomingMessage, type RequestOptions } from "node:http";
import https from "node:https";
import { HttpsProxyAgent } from "https-proxy-agent";
import { getProxyForUrl } from "proxy-from-env";
import { SyncError } from "../model/errors.ts";
import { formatBytes, LIMITS } from "../model/limits.ts";
import { printable } from "../model/text.ts";
import { codeOf } from "./source.ts";
import type { HttpAddress } from "./url.ts";

export interface HttpLimits {
  /** The longest wait for a connection, an answer or the next bytes. */
  readonly idleMs: number;
  readonly fetchBytes: number;
}

type Headers = Readonly<Record<string, string>>;

export const HTTP_LIMITS: HttpLimits = { idleMs: 20_000, fetchBytes: LIMITS.fetchBytes };
/** Ends an answer that trickles for ever. */
const LONGEST_REQUEST_MS = 10 * 60_000;
const MOST_REDIRECTS = 5;

/** Speaks to one repository's upload-pack service on kept-alive connections. */
export class GitHttp {
  readonly #agents = new Map<string, http.Agent>();
  readonly #origin: string;
  readonly #authorization: string | undefined;
  /** Where redirects have led. */
  #base: string;
  #closed = false;

  constructor(
    readonly address: HttpAddress,
    private readonly limits: HttpLimits,
  ) {
    const { url, username, password } = address;
    this.#base = url;
    this.#origin = new URL(url).origin;
    if (username || password)
      this.#authorization = `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
  }

  /** With no body, asks for the advertisement. */
  async request(body: Buffer | undefined, headers: Headers, mostBytes = Infinity): Promise<Buffer> {
    const deadlineMs = performance.now() + LONGEST_REQUEST_MS;
    const chunks: Buffer[] = [];
    let bytes = 0;
    try {
      const response = await this.#follow(body, headers);
      for await (const chunk of response as AsyncIterable<Buffer>) {
        if ((bytes += chunk.length) > Math.min(mostBytes, this.limits.fetchBytes)) throw this.#tooLarge();
        if (performance.now() > deadlineMs) throw this.unreachable("it sends too slowly");
        chunks.push(chunk);
      }
      return Buffer.concat(chunks);
    } catch (error) {
      this.#base = this.address.url;
      throw error instanceof SyncError ? error : this.unreachable(codeOf(error) ?? "the request failed");
    }
  }

  /** `why` may quote the server, which may quote the credentials. */
  garbled(why: string): SyncError {
    const { username, password } = this.address;
    const secrets = [this.#authorization?.replace("Basic ", ""), password, username];
    const words = secrets.reduce<string>((text, secret) => (secret ? text.replaceAll(secret, "***") : text), why);
    return this.unreachable(printable(words, 200));
  }

  unreachable(why: string): SyncError {
    const message = `Cannot read ${this.address.url}: ${why}. Check the URL, the network and the Git server.`;
    return new SyncError("RepoUnreachable", message, { retry: true });
  }

  close(): void {
    this.#closed = true;
    for (const agent of this.#agents.values()) agent.destroy();
  }

  async #follow(body: Buffer | undefined, headers: Headers): Promise<IncomingMessage> {
    const service = body ? "/git-upload-pack" : "/info/refs";
    for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
      const url = new URL(this.#base + service + (body ? "" : "?service=git-upload-pack"));
      const response = await this.#send(url, body, headers);
      const { statusCode = 0 } = response;
      const { location } = response.headers;
      if (statusCode === 200) return response;
      response.destroy();
      if (statusCode < 300 || statusCode >= 400 || !location) throw this.#refused(statusCode);
      const next = new URL(location, url);
      if (!next.pathname.endsWith(service)) throw this.unreachable("it redirects to a page that is not a repository");
      if (![url.protocol, "https:"].includes(next.protocol)) throw this.unreachable("it redirects to an insecure URL");
      this.#base = next.origin + next.pathname.slice(0, -service.length);
    }
    throw this.unreachable("it redirects too many times");
  }

  #send(url: URL, body: Buffer | undefined, headers: Headers): Promise<IncomingMessage> {
    if (this.#closed) throw this.unreachable("Setpoint is stopping");
    const { idleMs } = this.limits;
    return new Promise((resolve, reject) => {
      let response: IncomingMessage | undefined;
      const request = (url.protocol === "https:" ? https : http).request(url, this.#options(url, body, headers));
      const giveUp = (): void => {
        const error = this.unreachable(`no answer for ${idleMs / 1000} s`);
        (response ?? request).destroy(error);
        reject(error);
      };
      // The socket's own timeout does not run while a proxy is being asked for a tunnel.
      const timer = setTimeout(giveUp, idleMs).unref();
      request.on("response", (answer) => {
        clearTimeout(timer);
        request.setTimeout(idleMs, giveUp);
        resolve((response = answer));
      });
      request.on("error", (error) => {
        clearTimeout(timer);
        // The server may close a kept-alive connection just as we use it.
        const stale = !response && request.reusedSocket && ["ECONNRESET", "EPIPE"].includes(codeOf(error) ?? "");
        if (stale && !this.#closed) resolve(this.#send(url, body, headers));
        else reject(error);
      });
      request.end(body);
    });
  }

  #options(url: URL, body: Buffer | undefined, given: Headers): RequestOptions {
    // Some hosts speak the Git protocol only to agents whose name starts with "git/".
    const headers: http.OutgoingHttpHeaders = { ...given, "user-agent": "git/setpoint" };
    if (this.#authorization && url.origin === this.#origin) headers.authorization = this.#authorization;
    const agent = this.#agents.get(url.origin) ?? createAgent(url);
    this.#agents.set(url.origin, agent);
    return { method: body ? "POST" : "GET", headers, agent };
  }

  #refused(status: number): SyncError {
    if (status === 404) return this.unreachable("it does not exist, or these credentials may not see it (HTTP 404)");
    if (![203, 401, 403].includes(status)) return this.unreachable(`it answered HTTP ${status}`);
    let advice = this.#authorization
      ? "Check the token and its rights."
      : "Give credentials: https://user:token@host/path.";
    if (new URL(this.#base).origin !== this.#origin)
      advice = "It redirects to another origin, which gets no credentials: use the new URL.";
    return new SyncError("RepoAuthFailed", `${this.address.url} refused access (HTTP ${status}). ${advice}`, {
      retry: true,
    });
  }

  #tooLarge(): SyncError {
    const limit = formatBytes(this.limits.fetchBytes);
    return new SyncError(
      "LimitExceeded",
      `A fetch from ${this.address.url} passed the limit of ${limit}. Use a smaller repository.`,
    );
  }
}

function createAgent(url: URL): http.Agent {
  const proxy = getProxyForUrl(url.href);
  if (proxy) return new HttpsProxyAgent(proxy, { keepAlive: true });
  return new (url.protocol === "https:" ? https : http).Agent({ keepAlive: true });
}
