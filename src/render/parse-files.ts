import { pMapIterable } from "p-map";
import { SyncError } from "../model/errors.ts";
import { formatBytes, LIMITS } from "../model/limits.ts";
import type { Snapshot } from "../model/source.ts";
import { count } from "../model/text.ts";
import { overLimit } from "./failures.ts";
import { checkObjectCount, parseFile } from "./file.ts";
import type { ParsedFile } from "./file.ts";
import type { Pause } from "./pause.ts";
import type { SourceFile } from "./walk.ts";

/** By path, since manifests name their file. */
export type ParsedFiles = ReadonlyMap<string, ParsedFile & { readonly id: string }>;

const READ_AHEAD = 4;

export function throwFirst(errors: readonly SyncError[]): void {
  const [first] = errors;
  if (first === undefined) return;
  const others = new Set(errors.map(({ message }) => message)).size - 1;
  if (others === 0) throw first;
  throw new SyncError(first.reason, `${first.message} (${count(others, "more file")} failed too.)`);
}

function budget(): (file: string, bytes: number, objects: number) => void {
  let totalBytes = 0;
  let totalObjects = 0;
  return (file, bytes, objects) => {
    checkObjectCount((totalObjects += objects), file);
    if ((totalBytes += bytes) <= LIMITS.renderBytes) return;
    throw overLimit(
      file,
      `${formatBytes(LIMITS.renderBytes)} for all files of a sync`,
      "Split them between several syncs",
    );
  };
}

/** Parses the files that `known` lacks. A broken file does not stop it, so that the error can count them all. */
export async function parseFiles(
  snapshot: Snapshot,
  files: readonly SourceFile[],
  known: ParsedFiles | undefined,
  pause: Pause,
): Promise<ParsedFiles> {
  const parsed = new Map<string, ParsedFile & { id: string }>();
  const errors: SyncError[] = [];
  const spend = budget();
  const changed: SourceFile[] = [];
  for (const source of files) {
    const kept = known?.get(source.file);
    if (kept?.id === source.id) {
      parsed.set(source.file, kept);
      spend(source.file, kept.bytes, kept.manifests.length);
    } else changed.push(source);
  }
  const read = async (source: SourceFile): Promise<SourceFile & { bytes: Uint8Array }> => ({
    ...source,
    bytes: await snapshot.read(source.id),
  });
  for await (const { file, id, bytes } of pMapIterable(changed, read, { concurrency: READ_AHEAD })) {
    try {
      const result = await parseFile(bytes, file, pause);
      parsed.set(file, { ...result, id });
      spend(file, result.bytes, result.manifests.length);
    } catch (error) {
      if (!(error instanceof SyncError) || error.reason === "LimitExceeded") throw error;
      errors.push(error);
      spend(file, bytes.length, 0);
      await pause();
    }
  }
  throwFirst(errors);
  return parsed;
}
