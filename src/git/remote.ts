import { hash } from "node:crypto";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import PQueue from "p-queue";
import { SyncError } from "../model/errors.ts";
import { Cache } from "./cache.ts";
import { GitHttp, type HttpLimits } from "./http.ts";
import { Damaged, type GitObject, TooLarge } from "./objects.ts";
import { isBranchOrTag } from "./refs.ts";
import { Server } from "./server.ts";
import { codeOf, type Refs, type Source } from "./source.ts";
import { Unpacker } from "./unpack.ts";
import type { HttpAddress } from "./url.ts";

const BRANCHES_AND_TAGS = ["refs/heads/", "refs/tags/"];
const MOST_PREFIXES = 100;
const MOST_HAVES = 8;

/** A repository behind HTTP(S), read through the cache. */
export class RemoteSource implements Source {
  readonly label: string;
  readonly #closing = new AbortController();
  readonly #http: GitHttp;
  readonly #server: Server;
  readonly #cache: Cache;
  /** One at a time, so that each fetch can lean on the one before. */
  readonly #queue = new PQueue({ concurrency: 1 });
  readonly #fetches = new Map<string, Promise<void>>();
  /** Commits of which a whole fetch left files out. Their ids are unknown, and another fetch would not help. */
  readonly #holdsHugeDeltas = new LRUCache<string, true>({ max: 8 });

  /** `inUse` names the commits that the cache should keep, the latest first. */
  constructor(
    address: HttpAddress,
    cacheDir: string,
    limits: HttpLimits,
    private readonly inUse: () => string[],
  ) {
    this.label = address.url;
    this.#http = new GitHttp(address, limits, this.#closing.signal);
    this.#server = new Server(this.#http);
    this.#cache = new Cache(join(cacheDir, "git", hash("sha256", address.url)));
  }

  listRefs(names: readonly string[]): Promise<Refs> {
    const many = names.length > MOST_PREFIXES;
    return this.#server.listRefs(
      many ? [...BRANCHES_AND_TAGS, ...names.filter((name) => !isBranchOrTag(name))] : names,
    );
  }

  async listNames(): Promise<string[]> {
    return [...(await this.#server.listRefs(BRANCHES_AND_TAGS)).keys()].filter(isBranchOrTag);
  }

  read(id: string): GitObject | undefined {
    try {
      return this.#cache.read(id);
    } catch (error) {
      throw this.#explain(error);
    }
  }

  async recover(id: string, commitId: string): Promise<GitObject> {
    // What a fetch leaned on may be gone from the cache, so later attempts lean on nothing.
    for (const whole of [false, true, true]) {
      await this.#share(`${commitId} ${whole}`, () => this.#fetchIfMissing(id, commitId, whole));
      const object = this.read(id);
      if (object) return object;
      if (whole && this.#holdsHugeDeltas.has(commitId)) throw new TooLarge();
    }
    throw this.#http.unreachable(`it did not send object ${id} of commit ${commitId}`);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#http.close();
    await this.#queue.onIdle();
    this.#cache.close();
  }

  #share(key: string, job: () => Promise<void>): Promise<void> {
    const shared =
      this.#fetches.get(key) ??
      this.#queue
        .add(job)
        .catch((error: unknown) => {
          // The folder was deleted under the fetch, and the next attempt makes it anew.
          if (codeOf(error) !== "ENOENT" || !String(error).includes("rename")) throw this.#explain(error);
        })
        .finally(() => this.#fetches.delete(key));
    this.#fetches.set(key, shared);
    return shared;
  }

  async #fetchIfMissing(id: string, commitId: string, whole: boolean): Promise<void> {
    this.#closing.signal.throwIfAborted();
    this.#cache.scan();
    const cached = this.#cache.commits();
    const pointless = cached.includes(commitId) && (!whole || this.#holdsHugeDeltas.has(commitId));
    if (pointless || this.#cache.has(id)) return;
    const likely = new Set([...this.inUse().filter((used) => cached.includes(used)), ...cached.toReversed()]);
    await this.#fetch(commitId, whole ? [] : [...likely].slice(0, MOST_HAVES));
    // No caller waits for this. If it fails, the next fetch tries again and reports a cache that is unusable.
    this.#queue.add(() => this.#cache.tidy([commitId, ...this.inUse()])).catch(() => undefined);
  }

  async #fetch(commitId: string, known: readonly string[]): Promise<void> {
    const whole = known.length === 0;
    const readKnown = (id: string): GitObject | undefined => this.#cache.read(id);
    await this.#cache.withScratchFile(async (pack) => {
      await this.#server.fetch(commitId, known, (bytes) => pack.append(bytes));
      await this.#cache.add(whole ? "whole" : "part", async (writer) => {
        const complete = await new Unpacker(pack, writer, readKnown, this.#closing.signal).run();
        if (whole && !complete) this.#holdsHugeDeltas.set(commitId, true);
      });
    });
  }

  #explain(error: unknown): unknown {
    if (error instanceof Damaged) return this.#server.explain(error);
    if (!(error instanceof Error && "syscall" in error)) return error;
    const message = `Cannot use the cache folder ${this.#cache.folder} (${codeOf(error)}). Free some space, or make it writable.`;
    return new SyncError("CacheUnusable", message, { retry: true, cause: error });
  }
}
