import http from "node:http";
import https from "node:https";
import { createSecureContext, type SecureContext } from "node:tls";
import { urlToHttpOptions } from "node:url";
import { isEqual, mapValues } from "es-toolkit";
import { HttpsProxyAgent } from "https-proxy-agent";
import { getProxyForUrl } from "proxy-from-env";
import { SocksProxyAgent } from "socks-proxy-agent";
import { messageOf, SyncError } from "../model/errors.ts";
import type { FoundCluster } from "./kubeconfig.ts";

/** What each request needs to reach the server as our user. */
export interface Route {
  /** The path of the server's URL. */
  readonly prefix: string;
  readonly options: https.RequestOptions & { readonly secureContext: SecureContext };
  readonly headers: http.OutgoingHttpHeaders;
}

const FRESH_FOR_MS = 60_000;
const POOL = { keepAlive: true, keepAliveMsecs: 15_000, noDelay: true };

/** Asks the kubeconfig once for all concurrent requests, since each asking may start an exec plugin. */
export class Credentials {
  readonly #find: () => FoundCluster;
  #found: FoundCluster;
  #route: Promise<Route> | undefined;
  #askedMs = 0;
  #pool: { readonly agent: http.Agent; readonly tls: https.RequestOptions } | undefined;

  constructor(find: () => FoundCluster) {
    this.#find = find;
    this.#found = find();
  }

  get description(): string {
    return `${new URL(this.#found.cluster.server).origin} (context ${this.#found.context})`;
  }

  route(): Promise<Route> {
    if (!this.#route || performance.now() - this.#askedMs > FRESH_FOR_MS) {
      this.#askedMs = performance.now();
      this.#route = this.#ask().catch((cause: unknown) => {
        this.#route = undefined;
        const message = `Cannot get credentials for ${this.description}: ${messageOf(cause instanceof SyntaxError ? "the exec plugin did not print JSON" : cause).trim()}`;
        throw new SyncError("ClusterAuthFailed", message, { retry: true, cause });
      });
    }
    return this.#route;
  }

  /** After a 401: reads the kubeconfig and its token anew. A context that now names another cluster is not followed. */
  renew(rejected: Promise<Route>): void {
    if (rejected !== this.#route) return;
    this.#route = undefined;
    const found = this.#find();
    if (found.cluster.server === this.#found.cluster.server) this.#found = found;
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #ask(): Promise<Route> {
    const { config, cluster, impersonatedGroups } = this.#found;
    const filled: https.RequestOptions & { headers: Record<string, string> } = { headers: {} };
    await config.applyToHTTPSOptions(filled);
    const { headers, auth, agent: _, ...tls } = filled;
    const server = new URL(cluster.server);
    if (!this.#pool || !isEqual(this.#pool.tls, tls)) this.#pool = { tls, agent: poolFor(server, cluster.proxyUrl) };
    const { hostname, port, protocol } = urlToHttpOptions(server);
    // Given as options, the certificates would be parsed for each connection and spelled out for each request.
    const { servername, rejectUnauthorized = true } = tls;
    const secureContext = createSecureContext(tls);
    const groups = impersonatedGroups.length > 0 ? { "Impersonate-Group": [...impersonatedGroups] } : {};
    return {
      prefix: server.pathname.replace(/\/$/, ""),
      options: {
        hostname,
        port,
        protocol,
        auth,
        servername,
        rejectUnauthorized,
        secureContext,
        agent: this.#pool.agent,
      },
      // A token file usually ends in a newline, which no header may hold.
      headers: { ...mapValues(headers, (value) => value.trim()), ...groups },
    };
  }
}

function poolFor(server: URL, proxyUrl: string | undefined): http.Agent {
  // Like kubectl, ignore the environment's proxy for a server on this machine.
  const isLocal = /^(localhost|127\.[\d.]+|\[::1\])$/.test(server.hostname);
  const proxy = proxyUrl ?? (isLocal ? "" : getProxyForUrl(server.href));
  if (proxy) return proxy.startsWith("socks") ? new SocksProxyAgent(proxy, POOL) : new HttpsProxyAgent(proxy, POOL);
  return server.protocol === "http:" ? new http.Agent(POOL) : new https.Agent(POOL);
}
