import fs from "node:fs";
import { join } from "node:path";
import { listBranches, listTags, readObject, resolveRef } from "isomorphic-git";
import { LRUCache } from "lru-cache";
import { messageOf, SyncError } from "../model/errors.ts";
import { printable } from "../model/text.ts";
import { findLayout, gitdirsOf, type Layout, readText } from "./layout.ts";
import { commitNotFound, type Read, type Refs, type Source, TAG_OBJECT } from "./source.ts";
import { isMissing, Store, thinFs } from "./store.ts";
import { TAGS } from "./versions.ts";

/** What a ref named, and how the files stood that said so. */
interface Answer {
  readonly id: string | undefined;
  readonly unpeeledId: string | undefined;
  readonly stamps: ReadonlyMap<string, string | undefined>;
}

/** A repository on this machine, read in place and never written. */
export class LocalSource implements Source {
  readonly label: string;
  readonly #stores = new LRUCache<string, Store>({ max: 8, memoMethod: (gitdir) => new Store(gitdir) });
  readonly #answers = new LRUCache<string, Answer>({ max: 4096 });
  #gitdirs: string[] = [];

  constructor(private readonly path: string) {
    this.label = printable(path);
  }

  listRefs(names: readonly string[], select: (tags: readonly string[]) => string[]): Promise<Refs> {
    return this.#guard(async () => {
      const layout = findLayout(this.path);
      const refs = new Map<string, string>();
      const tags = names.includes(TAGS) ? await listTags({ fs, gitdir: layout.common }) : [];
      for (const name of [...names.filter((it) => it !== TAGS), ...select(tags.map((tag) => TAGS + tag))]) {
        const key = `${layout.own} ${name}`;
        let answer = this.#answers.get(key);
        // A fresh answer is checked too: `git pack-refs` between two of its reads would show an older commit.
        while (!answer || isStale(answer)) answer = await this.#resolve(layout, name);
        this.#answers.set(key, answer);
        if (answer.id) refs.set(name, answer.id);
        if (answer.unpeeledId && answer.unpeeledId !== answer.id) refs.set(name + TAG_OBJECT, answer.unpeeledId);
      }
      return refs;
    });
  }

  listNames(): Promise<string[]> {
    return this.#guard(async () => {
      const repository = { fs, gitdir: findLayout(this.path).common };
      const [branches, tags] = await Promise.all([listBranches(repository), listTags(repository)]);
      return [...branches.map((name) => `refs/heads/${name}`), ...tags.map((name) => `refs/tags/${name}`)];
    });
  }

  read<T>(commitId: string, read: Read<T>): Promise<T> {
    return this.#guard(async () => {
      // `git gc` may move the object between two looks.
      const found = (await this.#search(read).catch(() => undefined)) ?? (await this.#searchAfresh(read));
      if (found) return found;
      if (!(await this.#search((at) => readObject({ ...at, oid: commitId }))))
        throw commitNotFound(this.label, commitId);
      const message = `${this.label} lacks files of commit ${commitId}. If it is a partial clone, use a full one.`;
      throw new SyncError("ContentNotFetched", message, { retry: true });
    });
  }

  async close(): Promise<void> {
    this.#stores.clear();
  }

  async #search<T>(read: Read<T>): Promise<T | undefined> {
    for (const gitdir of this.#gitdirs) {
      const found = await this.#stores.memo(gitdir).read(read).catch(ignoreMissing);
      if (found) return found;
    }
    return undefined;
  }

  #searchAfresh<T>(read: Read<T>): Promise<T | undefined> {
    this.#gitdirs = gitdirsOf(findLayout(this.path));
    return this.#search(read);
  }

  async #resolve({ own, common }: Layout, ref: string): Promise<Answer> {
    const stamps = new Map<string, string | undefined>();
    const readFile = async (asked?: string): Promise<string | undefined> => {
      if (!asked) return undefined;
      const path = asked === `${common}/HEAD` ? join(own, "HEAD") : asked;
      if (!stamps.has(path)) stamps.set(path, stampOf(path));
      return readText(path);
    };
    const id = await resolveRef({ fs: thinFs({ readFile }), gitdir: common, ref }).catch(ignoreMissing);
    return { id: id && (await this.#peel(id)), unpeeledId: id, stamps };
  }

  async #peel(oid: string): Promise<string> {
    const { object } = await this.read(oid, (at) => readObject({ ...at, oid }));
    return typeof object === "object" && "tag" in object ? this.#peel(object.object) : oid;
  }

  async #guard<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (error instanceof SyncError) throw error;
      const message = `Cannot read ${this.label}: ${printable(messageOf(error))}. Check its permissions, and run \`git fsck\`.`;
      throw new SyncError("RepoUnreachable", message, { retry: true, cause: error });
    }
  }
}

function stampOf(path: string): string | undefined {
  if (!path.endsWith("/packed-refs")) return readText(path);
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  return [stats?.ino, stats?.size, stats?.ctimeMs].join();
}

function isStale({ stamps }: Answer): boolean {
  return [...stamps].some(([path, stamp]) => stampOf(path) !== stamp);
}

function ignoreMissing(error: unknown): undefined {
  if (isMissing(error)) return undefined;
  throw error;
}
