import type http from "node:http";
import type https from "node:https";
import { checkServerIdentity, createSecureContext, type PeerCertificate, type SecureContext } from "node:tls";
import { urlToHttpOptions } from "node:url";
import { isEqual, mapValues } from "es-toolkit";
import { messageOf, SyncError } from "../model/errors.ts";
import { trustingAlso } from "../net/trust.ts";
import { runPlugin, type ExecCredential } from "./exec-plugin.ts";
import type { FoundCluster } from "./kubeconfig.ts";
import { poolFor, proxyFor } from "./pool.ts";

/** What each request needs to reach the server as our user. */
export interface Route {
  /** The path of the server's URL. */
  readonly prefix: string;
  readonly options: https.RequestOptions & { readonly secureContext: SecureContext; readonly agent: http.Agent };
  readonly headers: http.OutgoingHttpHeaders;
}

/** The way to one server. */
export type Line = Pick<Credentials, "location" | "description" | "isLoading" | "route" | "renew">;

type Options = https.RequestOptions & { headers: Record<string, string> };

const FRESH_FOR_MS = 60_000;

/** Loads the credentials once for all concurrent requests, since each loading may start an exec plugin. */
export class Credentials {
  readonly #life = new AbortController();
  #found: FoundCluster;
  #issued: ExecCredential | undefined;
  #route: Promise<Route> | undefined;
  #loadedMs = 0;
  #isLoading = false;
  #pool: { readonly agent: http.Agent; readonly tls: https.RequestOptions } | undefined;

  /** Messages call the cluster by its `name`, or else by its context. */
  constructor(
    private readonly find: () => FoundCluster,
    private readonly name?: string,
  ) {
    this.#found = find();
  }

  get location(): { readonly server: string; readonly context: string } {
    return { server: new URL(this.#found.cluster.server).origin, context: this.#found.context };
  }

  get description(): string {
    return `${this.location.server} (${this.name ?? `context ${this.location.context}`})`;
  }

  /** Whether `route` has to wait, as for an exec plugin. */
  get isLoading(): boolean {
    return this.#isLoading;
  }

  route(): Promise<Route> {
    if (!this.#route || (!this.#isLoading && (this.#hasExpired || performance.now() - this.#loadedMs > FRESH_FOR_MS))) {
      this.#loadedMs = performance.now();
      this.#isLoading = true;
      this.#route = this.#load()
        .finally(() => (this.#isLoading = false))
        .catch((cause: unknown) => {
          this.#route = undefined;
          const message = `Cannot get credentials for ${this.description}: ${messageOf(cause).trim()}`;
          throw new SyncError("ClusterAuthFailed", message, { retry: true, cause });
        });
    }
    return this.#route;
  }

  /** After a 401: reads the kubeconfig and its token anew. A context that now names another cluster is not followed. */
  renew(rejected: Promise<Route>): void {
    if (rejected !== this.#route) return;
    this.#route = this.#issued = undefined;
    const found = this.find();
    if (found.cluster.server === this.#found.cluster.server) this.#found = found;
  }

  /** Ends every request that is under way. */
  cut(): void {
    this.#pool?.agent.destroy();
  }

  /** Lets the requests that are under way end, and keeps no connection beyond that. */
  retire(): void {
    if (!this.#pool) return;
    this.#pool.agent.maxFreeSockets = 0;
    for (const socket of Object.values(this.#pool.agent.freeSockets).flat()) socket?.destroy();
  }

  close(): void {
    this.#life.abort();
    this.cut();
  }

  get #hasExpired(): boolean {
    return this.#issued !== undefined && this.#issued.expiresMs <= Date.now();
  }

  async #load(): Promise<Route> {
    const { cluster, impersonation } = this.#found;
    const { headers, auth, agent: _, ...tls } = await this.#options();
    const server = new URL(cluster.server);
    const proxy = cluster.proxyUrl || proxyFor(server, process.env);
    if (!this.#pool || !isEqual(this.#pool.tls, tls)) this.#pool = { tls, agent: poolFor(server, proxy, tls.ca) };
    const { hostname, port, protocol } = urlToHttpOptions(server);
    const { servername, rejectUnauthorized = true } = tls;
    // Given as options, the certificates would be parsed for each connection and spelled out for each request.
    // Like Go, trust a given authority even if it is an intermediate one.
    const secureContext =
      tls.ca === undefined
        ? trustingAlso(undefined, tls)
        : createSecureContext({ ...tls, allowPartialTrustChain: true });
    // For a server that is named by its address, the proxy agents would check the certificate against the proxy's name.
    const checkServer = (_name: string, certificate: PeerCertificate): Error | undefined =>
      checkServerIdentity(servername ?? hostname ?? "", certificate);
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
        ...(proxy && { checkServerIdentity: checkServer }),
      },
      // A token file usually ends in a newline, which no header may hold.
      headers: { ...mapValues(headers, (value) => value.trim()), ...impersonation },
    };
  }

  async #options(): Promise<Options> {
    const { config, exec } = this.#found;
    const options: Options = { headers: {} };
    await config.applyToHTTPSOptions(options);
    if (!exec) return options;
    if (!this.#issued || this.#hasExpired)
      this.#issued = await runPlugin(exec, options.ca?.toString("base64"), this.#life.signal);
    const { token, cert, key } = this.#issued;
    return { ...options, cert, key, headers: token ? { Authorization: `Bearer ${token}` } : {} };
  }
}
