import { noop } from "es-toolkit";
import { Api, FROM_THE_START, uidOf } from "../kube/api.ts";
import { Client, WATCH_SECONDS, type ApiRequest, type Call } from "../kube/client.ts";
import { clusterOver, type Cluster } from "../kube/cluster.ts";
import { Credentials, type Line } from "../kube/credentials.ts";
import { ApiError } from "../kube/errors.ts";
import { KUBE_SYSTEM, readClusterId } from "../kube/identity.ts";
import { ClusterOutage } from "../model/cluster.ts";
import { asSyncError, hasReason, SyncError } from "../model/errors.ts";
import { backoffMs } from "../time/backoff.ts";
import { abortable, rest } from "../time/waits.ts";
import type { ClusterDirectory } from "./directory.ts";

export interface RemoteParts {
  readonly directory: ClusterDirectory;
  /** The agent's own cluster, which a name may stand for too. */
  readonly home: Cluster;
  /** Is awaited before the first request. */
  readonly untilGreeting?: () => Promise<void>;
  /** Set to follow the cluster: called when it is lost, first reached after that, or spent. */
  readonly onChange?: (() => void) | undefined;
}

interface Contact {
  readonly version: string;
  readonly line: Line;
  /** Sends without asking who answers. */
  readonly probe: Api;
  /** Undefined if they are the agent's own. */
  readonly owned: Credentials | undefined;
  readonly secret: string | undefined;
}

const LONGEST_CHECK_MS = 10_000;
const STAYS_PROVED_MS = 2000;
const RETRY_MS = { first: 200, longest: 5000 };
const UNGUARDED = { admit: () => Promise.resolve(), doubt: noop };

/**
 * The connection to the cluster that a name stands for. It serves the first cluster that answers, for one spell of contact.
 * While that is out of reach, requests fail at once. When it is back, or another answers, the connection `isSpent` and
 * sends nothing more, so that nothing which was learnt through it can pass for the present.
 */
export class RemoteCluster {
  readonly name: string;
  readonly cluster: Cluster;
  /** Undefined until it has answered. */
  id: string | undefined;
  outage: ClusterOutage | undefined;
  isSpent = false;
  readonly #parts: RemoteParts;
  readonly #life = new AbortController();
  readonly #stopListening: () => void;
  #contact: Contact | undefined;
  #checking: Promise<void> | undefined;
  /** When the last good check began and ended, and when something last happened that calls for another. */
  #times = { provedMs: -Infinity, answeredMs: -Infinity, doubtedMs: 0, redeclaredMs: 0 };
  /** Fires to end the present watch or pause. */
  #turn = new AbortController();

  constructor(name: string, parts: RemoteParts) {
    this.name = name;
    this.#parts = parts;
    const line = (): Line | undefined => this.#contact?.line;
    const current: Line = {
      get location() {
        return line()?.location ?? { server: name, context: name };
      },
      get description() {
        return `${this.location.server} (${name})`;
      },
      get isLoading() {
        return line()?.isLoading ?? false;
      },
      route: () => line()?.route() ?? Promise.reject(this.outage),
      renew: (rejected) => line()?.renew(rejected),
    };
    const client = new Client(current, {
      cluster: name,
      admit: (request, call) => this.#admit(request, call),
      doubt: this.#doubt,
    });
    this.cluster = clusterOver(current, client, () => this.#close());
    this.#stopListening = parts.directory.listen(() => void this.#reread());
    if (parts.onChange) void this.#follow();
  }

  /** The Secret with its kubeconfig, as the name of a cluster. */
  get secret(): string | undefined {
    return this.#contact?.secret;
  }

  /** Its id. It makes no request while the cluster is followed and well. Throws a `ClusterOutage`. */
  async reach(signal: AbortSignal): Promise<string> {
    await this.#prove(0, signal);
    return this.id ?? "";
  }

  #admit({ method, path }: ApiRequest, { priority, signal }: Call): Promise<void> {
    const nowMs = performance.now();
    // Guard: nothing is deleted before the cluster has said once more which one it is.
    const isDelete = method === "DELETE";
    // A repair cannot afford a second round trip, and a watch that is renewed is no request.
    const isTrusted =
      priority === "urgent" || path.includes("?watch=") || nowMs < this.#times.answeredMs + STAYS_PROVED_MS;
    return this.#prove(isDelete || !isTrusted ? nowMs : 0, signal);
  }

  async #prove(notBeforeMs: number, signal: AbortSignal): Promise<void> {
    if (this.outage && (this.#parts.onChange || this.isSpent)) throw this.outage;
    const neededMs = Math.max(notBeforeMs, this.#times.doubtedMs);
    while (this.#times.provedMs < Math.max(neededMs, this.#times.redeclaredMs)) await abortable(this.#check(), signal);
  }

  readonly #doubt = (): void => {
    this.#times.doubtedMs = performance.now();
    if (!this.outage) this.#turn.abort();
  };

  /** Most changes of the directory concern another cluster, and cost this one no request. */
  async #reread(): Promise<void> {
    const login = await this.#parts.directory.loginOf(this.name).catch(() => null);
    if (login !== null && (login?.version ?? "") === this.#contact?.version) return;
    this.#times.redeclaredMs = performance.now();
    this.#turn.abort();
  }

  #check(): Promise<void> {
    return (this.#checking ??= this.#ask().finally(() => (this.#checking = undefined)));
  }

  async #ask(): Promise<void> {
    if (this.id === undefined && !this.outage) await this.#parts.untilGreeting?.();
    const [startedMs, before] = [performance.now(), this.#contact];
    const late = AbortSignal.timeout(LONGEST_CHECK_MS);
    try {
      this.#life.signal.throwIfAborted();
      const { probe } = await this.#connect();
      this.#see(await readClusterId(probe, { signal: late, priority: "direct" }));
    } catch (error) {
      this.#lose(this.#explain(error, late.aborted), this.#contact !== before);
    }
    if (this.outage && this.#times.answeredMs < startedMs) throw this.outage;
    this.#times.provedMs = startedMs;
  }

  async #connect(): Promise<Contact> {
    const { directory, home } = this.#parts;
    const before = this.#contact;
    const login = await directory.loginOf(this.name).catch((error: unknown) => {
      this.#contact = undefined;
      before?.owned?.close();
      throw error;
    });
    const version = login?.version ?? "";
    if (before?.version === version) return before;
    const owned = login && new Credentials(login.find, this.name);
    const line = owned ?? home.line;
    before?.owned?.retire();
    return (this.#contact = {
      version,
      line,
      owned,
      probe: new Api(new Client(line, { ...UNGUARDED, cluster: this.name })),
      secret: login?.secret,
    });
  }

  #see(id: string): void {
    if (this.isSpent) return;
    // Guard: a connection serves one cluster only, whatever its name or address comes to mean.
    if (this.id !== undefined && this.id !== id) {
      this.isSpent = true;
      const problem = `The name ${this.name} has come to stand for another cluster. Try again.`;
      return this.#lose(new SyncError("ClusterUnreachable", problem), true);
    }
    const isBack = this.outage !== undefined;
    if (isBack && this.id !== undefined && this.#parts.onChange) {
      this.isSpent = true;
      return this.#parts.onChange();
    }
    [this.id, this.outage, this.#times.answeredMs] = [id, undefined, performance.now()];
    if (isBack) this.#parts.onChange?.();
  }

  /** The words of a network error, or of a plugin, vary from try to try, and each change would be written to every status. */
  #lose(error: SyncError, isNews: boolean): void {
    const [reason, isSame] = [this.outage?.reason, this.outage?.message === error.message];
    if (!isNews && error.reason === reason && (hasReason(error, "ClusterUnreachable", "ClusterAuthFailed") || isSame))
      return;
    this.outage = new ClusterOutage(error);
    this.#times.doubtedMs = performance.now();
    this.#contact?.owned?.cut();
    if (!this.#life.signal.aborted) this.#parts.onChange?.();
  }

  #explain(error: unknown, isLate: boolean): SyncError {
    const at = `the cluster at ${this.cluster.description}`;
    if (isLate)
      return new SyncError("ClusterUnreachable", `Cannot reach ${at}: no answer for ${LONGEST_CHECK_MS / 1000} s.`);
    if (!(error instanceof ApiError)) return asSyncError(error);
    if (error.code === 401) return new SyncError("ClusterAuthFailed", `The credentials for ${at} are not accepted.`);
    return error.code === 403
      ? new SyncError("Forbidden", `Cannot tell which is ${at}: its user may not get the Namespace kube-system.`)
      : new SyncError("ClusterUnreachable", `Cannot use ${at}: it answers ${error.code}.`);
  }

  /** Each watch begins with the Namespace as it is, so an idle cluster shows that it is alive, and which, with no other request. */
  async #follow(): Promise<void> {
    const life = this.#life.signal;
    for (let failures = 0; !life.aborted && !this.isSpent;) {
      const [{ signal }, startedMs] = [(this.#turn = new AbortController()), performance.now()];
      const watchSeconds = Math.round(WATCH_SECONDS.usual * (1 + Math.random() / 5));
      const call = { signal, watchSeconds, timeoutMs: watchSeconds * 1000 + 3000, metadataOnly: true };
      try {
        while (this.#times.provedMs < Math.max(this.#times.doubtedMs, this.#times.redeclaredMs)) await this.#check();
        await this.#contact?.probe.watch(
          { ...KUBE_SYSTEM, onlyName: KUBE_SYSTEM.name },
          FROM_THE_START,
          call,
          ({ object }) => {
            if (!signal.aborted && !this.outage) this.#see(uidOf(object));
          },
        );
      } catch {
        if (!signal.aborted) this.#times.doubtedMs = performance.now();
      }
      failures = !this.outage && performance.now() - startedMs > RETRY_MS.longest ? 0 : failures + 1;
      if (failures > 1) await rest(backoffMs(failures - 1, RETRY_MS.first, RETRY_MS.longest, Math.random()), signal);
    }
  }

  #close(): void {
    this.#life.abort();
    this.#turn.abort();
    this.#stopListening();
    this.#contact?.owned?.close();
  }
}
