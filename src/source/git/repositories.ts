import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { omit } from "es-toolkit";
import { LRUCache } from "lru-cache";
import type { AgentOnlySettings } from "../../agent-only/settings.ts";
import type { Auth, Verify } from "../../model/access.ts";
import { asSyncError, SyncError } from "../../model/errors.ts";
import type { Inputs } from "../../model/inputs.ts";
import { isOci, type Snapshot } from "../../model/source.ts";
import { printable } from "../../model/text.ts";
import { Artifacts } from "../oci/artifacts.ts";
import { awaited, mirrored, readerOf } from "../place.ts";
import type { Source, Sources, SourceSettings } from "../source.ts";
import { countCommits, isAncestor } from "./ancestry.ts";
import { Credentials } from "./credentials.ts";
import { addressOf } from "./gitmodules.ts";
import { GitHttp } from "./http.ts";
import { LocalSource } from "./local.ts";
import { commitNotFound, type ObjectSource } from "./object-source.ts";
import { RefResolver } from "./ref-resolver.ts";
import { isCommitId } from "./refs.ts";
import { RemoteSource } from "./remote.ts";
import { createFolders, openSnapshot, type Folders } from "./snapshot.ts";
import { GitSsh } from "./ssh/transport.ts";
import { MOST_SUBMODULE_LEVELS, withSubmodules } from "./submodules.ts";
import { TRANSPORT_LIMITS, type TransportLimits } from "./transport.ts";
import { parseAddress, sameOrigin, type RepoAddress } from "./url.ts";

export interface Repository {
  /**
   * The commit that `ref` names, by default the remote's HEAD, in a listing that started at or after `notBeforeMs`
   * on the `performance.now()` clock. Callers share listings and their failures. A full commit id needs none.
   */
  resolve(ref: string | undefined, notBeforeMs: number, signal: AbortSignal): Promise<string>;
  /** The commit's files, from the cache or from one fetch that all callers share. */
  open(commitId: string, signal: AbortSignal, options?: OpenOptions): Promise<Snapshot>;
}

/** What one sync demands of a commit. */
type OpenOptions = Pick<SourceSettings, "ref" | "submodules" | "verify"> & {
  readonly inputs: Inputs;
  /** Submodules are found from here, and not from the mirror that serves it. */
  readonly named?: Named;
};

/** A repository as a sync or a .gitmodules file names it, with the credentials that are for that address. */
interface Named {
  readonly address: RepoAddress;
  readonly auth: Auth;
  readonly inputs: Inputs | undefined;
}

interface Options {
  readonly cacheDir: string;
  readonly agentOnly?: AgentOnlySettings;
  readonly limits?: Partial<TransportLimits>;
}

interface Shared extends Options {
  readonly folders: Folders;
  readonly at: (named: Named) => SharedRepository;
}

const FOREIGN_SUBMODULE =
  "Credentials go only to the origin in `repo`. Move the submodule there, or give it a sync of its own.";

export class Repositories implements Sources {
  readonly cacheDir: string;
  readonly agentOnly: AgentOnlySettings;
  readonly #byAccess = new Map<string, SharedRepository>();
  readonly #shared: Shared;
  readonly #artifacts: Artifacts;

  constructor(options: Options) {
    this.cacheDir = options.cacheDir;
    this.agentOnly = options.agentOnly ?? {};
    this.#shared = { ...options, folders: createFolders(), at: (named) => this.#at(named) };
    this.#artifacts = new Artifacts(this.cacheDir, this.agentOnly);
  }

  /**
   * Never throws: an unusable URL fails the calls on its repository. Other credentials give another repository, which
   * shares no listing, commit or connection with this one.
   */
  get(url: string, auth: Auth = {}, inputs?: Inputs): Repository {
    try {
      return this.#at({ address: parseAddress(url), auth, inputs });
    } catch (error) {
      return failing(error);
    }
  }

  sourceOf(settings: SourceSettings, inputs: Inputs): Source {
    try {
      return isOci(settings.repo) ? this.#artifacts.sourceOf(settings, inputs) : this.#gitSourceOf(settings, inputs);
    } catch (error) {
      return { key: {}, ...failing(error) };
    }
  }

  async close(): Promise<void> {
    this.#artifacts.close();
    await Promise.all([...this.#byAccess.values()].map((repository) => repository.source.close()));
  }

  #gitSourceOf({ repo, auth = {}, ref, submodules, verify }: SourceSettings, inputs: Inputs): Source {
    const named = { address: parseAddress(repo), auth, inputs };
    const repository = this.#at(named);
    return {
      key: repository,
      resolve: (wanted, notBeforeMs, signal) => repository.resolve(wanted, notBeforeMs, signal),
      countCommits: (base, tip, signal) => repository.countCommits(base, tip, signal),
      isAncestor: (base, tip, signal) => awaited(isAncestor(repository.source, base, tip), signal),
      open: (commitId, signal) => repository.open(commitId, signal, { ref, submodules, verify, inputs, named }),
    };
  }

  #at(named: Named): SharedRepository {
    const mirror = mirrored({ ...named, url: named.address.url }, this.agentOnly.mirrors);
    const { address, auth, inputs } = mirror
      ? { ...mirror, address: parseAddress(withOrWithoutSuffix(mirror.url)) }
      : named;
    const key = JSON.stringify([address, auth, readerOf(auth, inputs)]);
    const repository =
      this.#byAccess.get(key) ??
      new SharedRepository(address, new Credentials(auth, inputs, withUser(address)), this.#shared);
    this.#byAccess.set(key, repository);
    // Those of an earlier caller may have been closed, as after the loss of the Lease.
    if (inputs) repository.credentials.inputs = inputs;
    return repository;
  }
}

/** Argo CD's Secrets name an SSH repository with its user. */
function withUser(address: RepoAddress): string {
  if (address.kind !== "ssh" || !address.username) return address.url;
  return address.url.replace(/^(ssh:\/\/)?/, (scheme) => `${scheme}${address.username}@`);
}

class SharedRepository implements Repository {
  readonly source: ObjectSource;
  readonly #name: string;
  readonly #refs: RefResolver;
  readonly #snapshots = new LRUCache<string, Promise<Snapshot>>({ max: 8 });
  readonly #historyByRef = new LRUCache<string, readonly string[]>({ max: 256 });

  constructor(
    private readonly address: RepoAddress,
    readonly credentials: Credentials,
    private readonly shared: Shared,
  ) {
    this.#name = cacheNameOf(address, credentials);
    const scratchDir = join(shared.cacheDir, "git", "scratch");
    if (address.kind === "local") this.source = new LocalSource(address.url, scratchDir);
    else {
      const limits = { ...TRANSPORT_LIMITS, ...shared.limits };
      const transport =
        address.kind === "ssh" ? new GitSsh(address, credentials, limits) : new GitHttp(address, credentials, limits);
      const folder = join(shared.cacheDir, "git", this.#name);
      this.source = new RemoteSource(transport, folder, scratchDir, () => [...this.#historyByRef.values()]);
    }
    this.#refs = new RefResolver(this.source);
  }

  async resolve(ref: string | undefined, notBeforeMs: number, signal: AbortSignal): Promise<string> {
    signal.throwIfAborted();
    const name = ref ?? "HEAD";
    const id = isCommitId(name) ? name.toLowerCase() : await awaited(this.#refs.resolve(name, notBeforeMs), signal);
    this.#remember(name, id);
    return id;
  }

  async open(commitId: string, signal: AbortSignal, options?: OpenOptions): Promise<Snapshot> {
    signal.throwIfAborted();
    if (!isCommitId(commitId)) throw commitNotFound(this.source.label, printable(commitId, 64));
    const id = commitId.toLowerCase();
    const snapshot = await awaited(this.#snapshot(id), signal);
    if (options?.verify) await awaited(this.#verify(id, options, options.verify), signal);
    const { auth, inputs } = this.credentials;
    const named = options?.named ?? { address: this.address, auth, inputs };
    return options?.submodules ? this.#withSubmodules(snapshot, named, 1) : snapshot;
  }

  countCommits(base: string, tip: string, signal: AbortSignal): Promise<number | undefined> {
    return awaited(countCommits(this.source, base, tip), signal);
  }

  async #verify(id: string, { ref = "HEAD", inputs }: OpenOptions, verify: Verify): Promise<void> {
    const { verifyCommit } = await import("./verify/verify.ts");
    const tagsFile = join(this.shared.cacheDir, "signed-tags", hash("sha256", `${this.#name} ${ref}`));
    return verifyCommit(id, { ...verify, source: this.source, inputs, ref, tagsFile });
  }

  #withSubmodules(snapshot: Snapshot, parent: Named, level: number): Snapshot {
    return withSubmodules(snapshot, async (submodule, id) => {
      if (level > MOST_SUBMODULE_LEVELS)
        throw new SyncError("LimitExceeded", `it passes the limit of ${MOST_SUBMODULE_LEVELS} levels. Nest fewer.`);
      const address = addressOf(submodule, parent.address, this.shared.agentOnly?.mirrors);
      const { auth, inputs } = parent;
      const lent = sameOrigin(address, parent.address) ? auth : { ca: auth.ca, withheld: FOREIGN_SUBMODULE };
      const named = { address, auth: lent, inputs };
      const inner = this.shared.at(named);
      inner.#remember(`submodule ${submodule.path}`, id);
      return inner.#withSubmodules(await inner.#snapshot(id), named, level + 1);
    });
  }

  #remember(name: string, id: string): void {
    const history = this.#historyByRef.get(name) ?? [];
    if (history[0] !== id) this.#historyByRef.set(name, [id, ...history.slice(0, 7)]);
  }

  #snapshot(id: string): Promise<Snapshot> {
    const known = this.#snapshots.get(id);
    if (known) return known;
    const snapshot = openSnapshot(this.source, id, this.shared.folders, this.#name);
    this.#snapshots.set(id, snapshot);
    snapshot.catch(() => this.#snapshots.delete(id));
    return snapshot;
  }
}

/** A forge serves a repository with and without `.git`, so its local mirror does too. */
function withOrWithoutSuffix(url: string): string {
  if (!url.startsWith("/")) return url;
  return [url, `${url}.git`, url.replace(/\.git$/, "")].find((it) => existsSync(it)) ?? url;
}

function failing(error: unknown): Pick<Source, "resolve" | "open"> {
  const fail = (): Promise<never> => Promise.reject(asSyncError(error));
  return { resolve: fail, open: fail };
}

/** A commit id needs no listing, so in a common folder a pin would read what only other credentials may fetch. */
function cacheNameOf(address: RepoAddress, { auth, inputs }: Credentials): string {
  const rest = omit(address, ["kind", "url"]);
  const isAnonymous = [...Object.values(rest), ...Object.values(auth)].every((value) => !value);
  const access = hash("sha256", JSON.stringify([rest, auth, readerOf(auth, inputs)])).slice(0, 32);
  return hash("sha256", address.url) + (isAnonymous ? "" : `-${access}`);
}
