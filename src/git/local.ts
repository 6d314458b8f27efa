import fs from "node:fs";
import { join } from "node:path";
import { listBranches, listTags } from "isomorphic-git";
import { LRUCache } from "lru-cache";
import { messageOf, SyncError } from "../model/errors.ts";
import { printable } from "../model/text.ts";
import { unlessMissing } from "./file.ts";
import { findLayout, type Layout, readText } from "./layout.ts";
import { LocalObjects } from "./local-objects.ts";
import { Damaged, type GitObject, targetOf } from "./objects.ts";
import { isRefName } from "./refs.ts";
import { commitNotFound, type Refs, type Source } from "./source.ts";

const MOST_SYMBOLIC_HOPS = 5;

/** A repository on this machine, read in place and never written. */
export class LocalSource implements Source {
  readonly label: string;
  readonly #objects = new LocalObjects();
  readonly #peeled = new LRUCache<string, string>({ max: 1000 });
  #packed = { stamp: "", ids: new Map<string, string | undefined>() };

  constructor(private readonly path: string) {
    this.label = printable(path);
  }

  async listRefs(names: readonly string[]): Promise<Refs> {
    return this.#guard(() => {
      const layout = findLayout(this.path);
      const refs = new Map<string, string>();
      for (const name of names) {
        const id = this.#follow(layout, name, 0);
        if (id) refs.set(name, this.#peel(id));
      }
      return refs;
    });
  }

  async listNames(): Promise<string[]> {
    const repository = { fs, gitdir: this.#guard(() => findLayout(this.path).common) };
    const [branches, tags] = await Promise.all([listBranches(repository), listTags(repository)]);
    return [...branches.map((name) => `refs/heads/${name}`), ...tags.map((name) => `refs/tags/${name}`)];
  }

  read(id: string): GitObject | undefined {
    return this.#guard(() => this.#objects.read(id));
  }

  async recover(id: string, commitId: string): Promise<GitObject> {
    const object = this.#guard(() => this.#readAfresh(id));
    if (object) return object;
    if (id === commitId) throw commitNotFound(this.label, id);
    const message = `${this.label} lacks object ${id} of commit ${commitId}. If it is a partial clone, use a full one.`;
    throw new SyncError("ContentNotFetched", message, { retry: true });
  }

  async close(): Promise<void> {
    this.#objects.close();
  }

  #readAfresh(id: string): GitObject | undefined {
    const attempt = (): GitObject | undefined => {
      this.#objects.scan(join(findLayout(this.path).common, "objects"));
      return this.#objects.read(id);
    };
    // `git gc` may pack the object between the scan and the read.
    return attempt() ?? attempt();
  }

  /** The loose ref is read first, unlike in isomorphic-git: otherwise `git pack-refs` could show us an older commit. */
  #follow(layout: Layout, name: string, hops: number): string | undefined {
    const value = readText(join(name === "HEAD" ? layout.own : layout.common, name)) ?? this.#readPacked(layout, name);
    if (value === undefined || /^[\da-f]{40}$/.test(value)) return value;
    const target = /^ref: (refs\/.+)/.exec(value)?.[1];
    if (!target || !isRefName(target) || hops > MOST_SYMBOLIC_HOPS) throw new Damaged(`${name} is damaged`);
    return this.#follow(layout, target, hops + 1);
  }

  #readPacked({ common }: Layout, name: string): string | undefined {
    const path = join(common, "packed-refs");
    const stats = fs.statSync(path, { throwIfNoEntry: false });
    const stamp = [stats?.ino, stats?.size, stats?.ctimeMs].join();
    if (this.#packed.stamp !== stamp) this.#packed = { stamp, ids: new Map() };
    if (!this.#packed.ids.has(name)) {
      const lines = unlessMissing(() => fs.readFileSync(path));
      const at = lines?.indexOf(` ${name}\n`) ?? -1;
      this.#packed.ids.set(name, at < 0 ? undefined : lines?.toString("latin1", at - 40, at));
    }
    return this.#packed.ids.get(name);
  }

  #peel(id: string): string {
    const known = this.#peeled.get(id);
    if (known) return known;
    const object = this.#readAfresh(id);
    const peeled = object?.type === "tag" ? this.#peel(targetOf(object)) : id;
    if (object) this.#peeled.set(id, peeled);
    return peeled;
  }

  #guard<T>(read: () => T): T {
    try {
      return read();
    } catch (error) {
      if (error instanceof SyncError) throw error;
      const message = `Cannot read ${this.label}: ${printable(messageOf(error))}. Check its permissions, and run \`git fsck\`.`;
      throw new SyncError("RepoUnreachable", message, { retry: true, cause: error });
    }
  }
}
