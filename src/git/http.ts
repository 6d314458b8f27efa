import type { IncomingMessage } from "node:http";
import { pick } from "es-toolkit";
import { codeOf, SyncError } from "../model/errors.ts";
import { Connections, retryAfterMs, type Request } from "./connections.ts";
import type { Credentials, Login } from "./credentials.ts";
import { InstallationTokens } from "./github-app.ts";
import { authFailed, collect, type Question, Throttled, Transport, type TransportLimits } from "./transport.ts";
import type { HttpAddress } from "./url.ts";

const MOST_REDIRECTS = 5;
const MOST_PAGE_BYTES = 64 * 1024;
const MOST_API_BYTES = 16 * 1024 * 1024;
const UNTRUSTED = /SELF_SIGNED|UNABLE_TO_(?:VERIFY|GET_ISSUER)/;

export class GitHttp extends Transport {
  readonly servesAnyCommit = true;
  readonly #connections: Connections;
  readonly #tokens: InstallationTokens;
  readonly #origin: string;
  /** Where the last advertisement came from. */
  #base: string;

  constructor(
    private readonly address: HttpAddress,
    private readonly credentials: Credentials,
    limits: TransportLimits,
  ) {
    super(address.url, limits);
    this.#base = address.url;
    this.#origin = new URL(address.url).origin;
    this.#connections = new Connections(limits.idleMs, (why) => this.unreachable(why));
    this.#tokens = new InstallationTokens(new URL(address.url), async (request) => {
      const response = await this.#send(request);
      return { status: response.statusCode ?? 0, body: await collect(this.bounded(response, MOST_API_BYTES)) };
    });
  }

  async request(question: Question): Promise<Buffer> {
    try {
      return await question.receive(this.bounded(await this.#follow(question), question.mostBytes));
    } catch (error) {
      if (error instanceof SyncError) throw error;
      const why = codeOf(error) ?? "the request failed";
      throw this.unreachable(why, UNTRUSTED.test(why) ? "Give its certificate authority as `auth.ca`." : undefined);
    }
  }

  close(): void {
    this.#connections.close();
  }

  async #send(request: Request): Promise<IncomingMessage> {
    const response = await this.#connections.send({ ...request, reuseMs: this.limits.reuseMs });
    const { statusCode = 0, headers } = response;
    const askedMs = [429, 503].includes(statusCode) ? retryAfterMs(headers) : 0;
    if (!(askedMs > 0)) return response;
    response.destroy();
    throw new Throttled(this.url, statusCode, askedMs);
  }

  /** As in Git, each advertisement is asked for at the given address, and later requests go to where it came from. */
  async #follow({ body, headers }: Question): Promise<IncomingMessage> {
    const login = await this.credentials.read();
    const authorization = await this.#authorization(login);
    const own = { headers: { ...headers, ...(authorization && { authorization }) }, trust: login };
    const foreign = { headers, trust: pick(login, ["ca"]) };
    const service = body ? "/git-upload-pack" : "/info/refs";
    let base = body ? this.#base : this.url;
    for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
      const url = new URL(base + service + (body ? "" : "?service=git-upload-pack"));
      const response = await this.#send({ url, body, ...(url.origin === this.#origin ? own : foreign) });
      const { statusCode = 0 } = response;
      const { location } = response.headers;
      if (statusCode === 200) {
        if (!body) [this.#base, this.isRedirected] = [base, hops > 0];
        return response;
      }
      if (statusCode < 300 || statusCode >= 400 || !location) {
        response.destroy();
        throw this.#refused(statusCode, Boolean(authorization), url.origin);
      }
      // Reading the page to its end keeps the connection.
      await collect(this.bounded(response, MOST_PAGE_BYTES)).catch(() => undefined);
      const next = new URL(location, url);
      if (!next.pathname.endsWith(service)) throw this.unreachable("it redirects to a page that is not a repository");
      if (![url.protocol, "https:"].includes(next.protocol)) throw this.unreachable("it redirects to an insecure URL");
      base = next.origin + next.pathname.slice(0, -service.length);
    }
    throw this.unreachable("it redirects too many times");
  }

  async #authorization(login: Login): Promise<string | undefined> {
    if (login.bearerToken && !login.appKey) {
      this.secrets = [login.bearerToken];
      return `Bearer ${login.bearerToken}`;
    }
    const given = login.appKey ? await this.#tokens.get(login) : (login.token ?? login.password);
    const password = given ?? this.address.password;
    const username = login.username ?? (this.address.username || (given ? "x-access-token" : ""));
    if (!username && !password) return undefined;
    const encoded = Buffer.from(`${username}:${password}`).toString("base64");
    this.secrets = [encoded, password, username];
    return `Basic ${encoded}`;
  }

  #refused(status: number, hasCredentials: boolean, origin: string): SyncError {
    if (status === 404) return this.unreachable("it does not exist, or these credentials may not see it (HTTP 404)");
    if (status === 407) return this.unreachable("the proxy refused (HTTP 407)", "Check the login in HTTPS_PROXY.");
    if (![203, 401, 403].includes(status)) return this.unreachable(`it answered HTTP ${status}`);
    this.#tokens.forget();
    let advice = hasCredentials
      ? "Check the token and its rights."
      : (this.credentials.auth.withheld ?? "Give credentials in `auth`.");
    if (origin !== this.#origin) advice = "It redirects to another origin, which gets no credentials: use the new URL.";
    return authFailed(`${this.url} refused access (HTTP ${status}). ${advice}`);
  }
}
