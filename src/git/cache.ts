import { randomUUID } from "node:crypto";
import { mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { maxBy } from "es-toolkit";
import { keepOpen, namesIn, OpenFile } from "./file.ts";
import { Damaged, type GitObject, parseTree, targetOf, TooLarge } from "./objects.ts";
import { Segment, SegmentWriter } from "./segment.ts";

/** A `whole` segment holds all that its trees name. A `part` leans on other segments. */
type Extent = "whole" | "part";

const MOST_SEGMENTS = 16;
const ABANDONED_WRITE_MS = 15 * 60_000;
const ABANDONED_REPOSITORY_MS = 30 * 24 * 3_600_000;

/** One repository's objects on disk. It needs no lock: files appear whole, never change, and are checked when read. */
export class Cache {
  readonly #segments = new Map<string, Segment>();

  constructor(readonly folder: string) {}

  read(id: string): GitObject | undefined {
    for (const [path, segment] of this.#segments) {
      try {
        const object = segment.read(id);
        if (object) return object;
      } catch (error) {
        if (error instanceof TooLarge) throw error;
        this.#segments.delete(path);
        segment.close();
        remove(path);
      }
    }
    return undefined;
  }

  has(id: string): boolean {
    return [...this.#segments.values()].some((segment) => segment.has(id));
  }

  /** Those that came last are last. */
  commits(): string[] {
    return [...this.#segments.values()].flatMap((segment) => segment.commits);
  }

  /** Catches up with what other processes have added and removed. */
  scan(): void {
    const names = namesIn(this.folder).filter((name) => /\.(whole|part)$/.test(name));
    keepOpen(
      this.#segments,
      names.map((name) => join(this.folder, name)),
      openSegment,
    );
  }

  async withScratchFile<T>(use: (file: OpenFile) => Promise<T>): Promise<T> {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    const file = new OpenFile(join(this.folder, `${randomUUID()}.tmp`), "wx+");
    try {
      return await use(file);
    } finally {
      file.close();
      remove(file.path);
    }
  }

  /** Returns the new segment's path. */
  add(extent: Extent, fill: (writer: SegmentWriter) => Promise<void>): Promise<string> {
    return this.withScratchFile(async (file) => {
      const writer = new SegmentWriter(file);
      await fill(writer);
      const path = join(this.folder, `${writer.finish()}.${extent}`);
      renameSync(file.path, path);
      this.scan();
      return path;
    });
  }

  /** Once segments have piled up, keeps the newest whole one, and one more with the rest of the given commits. */
  async tidy(commitIds: readonly string[]): Promise<void> {
    removeOld(this.folder, /\.tmp$/, ABANDONED_WRITE_MS);
    if (this.#segments.size === 1) removeOld(dirname(this.folder), /^[\da-f]{64}$/, ABANDONED_REPOSITORY_MS);
    if (this.#segments.size <= MOST_SEGMENTS) return;
    const paths = [...this.#segments.keys()];
    const basePath = maxBy(
      paths.filter((path) => path.endsWith(".whole")),
      modifiedMs,
    );
    const merged = await this.add("part", (writer) =>
      this.#copy(commitIds, this.#segments.get(basePath ?? ""), writer),
    );
    for (const path of paths) if (path !== basePath && path !== merged) remove(path);
    this.scan();
  }

  close(): void {
    keepOpen(this.#segments, [], openSegment);
  }

  async #copy(commitIds: readonly string[], base: Segment | undefined, writer: SegmentWriter): Promise<void> {
    const ids = new Set(commitIds);
    let copied = 0;
    for (const id of ids) {
      if (base?.has(id)) continue;
      if (++copied % 256 === 0) await setImmediate();
      try {
        const object = this.read(id);
        if (object) writer.add(id, object);
        if (object?.type === "commit") ids.add(targetOf(object));
        if (object?.type === "tree") for (const entry of parseTree(object.data).values()) ids.add(entry.id);
      } catch (error) {
        if (!(error instanceof TooLarge)) throw error;
        writer.addTooLarge(id);
      }
    }
  }
}

function openSegment(path: string): Segment | undefined {
  const file = new OpenFile(path);
  try {
    return new Segment(file);
  } catch (error) {
    file.close();
    if (!(error instanceof Damaged)) throw error;
    remove(path);
    return undefined;
  }
}

function modifiedMs(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

function removeOld(folder: string, pattern: RegExp, ageMs: number): void {
  const paths = namesIn(folder)
    .filter((name) => pattern.test(name))
    .map((name) => join(folder, name));
  for (const path of paths) if (Date.now() - modifiedMs(path) > ageMs) remove(path);
}

function remove(path: string): void {
  rmSync(path, { force: true, recursive: true });
}
