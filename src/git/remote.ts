import { dirname, join } from "node:path";
import { LRUCache } from "lru-cache";
import PQueue from "p-queue";
import { codeOf, SyncError } from "../model/errors.ts";
import { addPack, lastCommitOf, type Line, lineOf, linesIn, remove, roomIn, tidy } from "./cache.ts";
import { Server } from "./server.ts";
import { commitNotFound, type Read, type Refs, type Source, TAG_OBJECT } from "./source.ts";
import { isMissing, Store } from "./store.ts";
import type { Transport } from "./transport.ts";

const MOST_ATTEMPTS = 3;

/** A repository on a server, read through the cache. */
export class RemoteSource implements Source {
  readonly label: string;
  readonly #transport: Transport;
  readonly #server: Server;
  readonly #folder: string;
  /** One at a time, so that each fetch can lean on the one before. */
  readonly #queue = new PQueue({ concurrency: 1 });
  readonly #storeByCommit = new LRUCache<string, Promise<Store>>({ max: 256 });
  readonly #stores = new LRUCache<string, Store>({ max: 8, memoMethod: (gitdir) => new Store(gitdir) });

  /** `histories` gives the commits that each ref in use has named, the latest first. */
  constructor(
    transport: Transport,
    folder: string,
    private readonly histories: () => (readonly string[])[],
  ) {
    this.label = transport.url;
    this.#transport = transport;
    this.#server = new Server(this.#transport);
    this.#folder = folder;
  }

  listRefs(names: readonly string[]): Promise<Refs> {
    return this.#server.listRefs(names);
  }

  async listNames(): Promise<string[]> {
    const prefixes = ["refs/heads/", "refs/tags/"];
    const names = [...(await this.#server.listRefs(prefixes)).keys()];
    return names.filter((name) => prefixes.some((prefix) => name.startsWith(prefix)) && !name.endsWith(TAG_OBJECT));
  }

  async read<T>(commitId: string, read: Read<T>): Promise<T> {
    for (let attempt = 1; attempt <= MOST_ATTEMPTS; attempt++) {
      const finding = this.#storeByCommit.get(commitId) ?? this.#share(commitId, () => this.#find(commitId));
      const store = await finding;
      try {
        return await store.read(read);
      } catch (error) {
        if (error instanceof SyncError) throw error;
        if (attempt === MOST_ATTEMPTS || this.#storeByCommit.get(commitId) !== finding) continue;
        void this.#share(commitId, async () => {
          // A sound line lacks files too, if the server counted on history that we never fetched.
          if (!isMissing(error)) remove(store.gitdir);
          return this.#startLine(commitId);
        });
      }
    }
    throw this.#transport.unreachable(`it did not send all of commit ${commitId} intact`);
  }

  async close(): Promise<void> {
    this.#transport.close();
    await this.#queue.onIdle();
  }

  #share(commitId: string, findGitdir: () => Promise<string>): Promise<Store> {
    const store = findGitdir().then(
      (gitdir) => this.#stores.memo(gitdir),
      (error: unknown) => {
        this.#storeByCommit.delete(commitId);
        throw this.#explain(error);
      },
    );
    this.#storeByCommit.set(commitId, store);
    return store;
  }

  /** A commit in the cache does not wait behind a fetch that hangs. */
  async #find(commitId: string): Promise<string> {
    const line = lineOf(linesIn(this.#folder), commitId);
    return line?.gitdir ?? (await this.#queue.add(() => this.#extendLine(commitId))) ?? this.#startLine(commitId);
  }

  async #extendLine(commitId: string): Promise<string | undefined> {
    const earlier = this.histories().filter((ids) => ids.includes(commitId));
    const base = chooseBase(linesIn(this.#folder), earlier.flat());
    const mostBytes = base ? roomIn(base.line) : 0;
    if (!base || mostBytes <= 0) return undefined;
    const download = await this.#server.fetch(commitId, { id: base.id, mostBytes }).catch((error: unknown) => {
      if (!(error instanceof SyncError && error.reason === "LimitExceeded")) throw error;
    });
    if (!download) return undefined;
    await addPack(base.line.gitdir, commitId, download).catch(ignoreDeleted);
    return base.line.gitdir;
  }

  #startLine(commitId: string): Promise<string> {
    return this.#queue.add(async () => {
      const download = await this.#server.fetch(commitId);
      if (!download) throw commitNotFound(this.label, commitId);
      const gitdir = join(this.#folder, commitId);
      await addPack(gitdir, commitId, download).catch(ignoreDeleted);
      tidy(this.#folder, [commitId, ...this.histories().flatMap((ids) => ids.slice(0, 1))]);
      return gitdir;
    });
  }

  #explain(error: unknown): unknown {
    if (!(error instanceof Error && "syscall" in error)) return error;
    const message = `Cannot use the cache folder ${dirname(this.#folder)} (${codeOf(error)}). Free some space, or make it writable.`;
    return new SyncError("CacheUnusable", message, { retry: true, cause: error });
  }
}

/** isomorphic-git tells the server of one commit that we have. The best guess is where the same ref stood before. */
function chooseBase(lines: readonly Line[], earlier: readonly string[]): { line: Line; id: string } | undefined {
  for (const id of earlier) {
    const line = lineOf(lines, id);
    if (line) return { line, id };
  }
  const line = lines.find(({ commits }) => commits.length > 0);
  return line && { line, id: lastCommitOf(line) };
}

/** If the folder was deleted under a write, the read that follows misses and fetches again. */
function ignoreDeleted(error: unknown): void {
  if (codeOf(error) !== "ENOENT") throw error;
}
