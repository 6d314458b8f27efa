import { pMapIterable } from "p-map";
import { asSyncError, SyncError } from "../../model/errors.ts";
import { formatBytes, LIMITS } from "../../model/limits.ts";
import { count } from "../../model/text.ts";
import { isKnown } from "../../secrets/stand-ins.ts";
import { invalid, overLimit } from "../failures.ts";
import { standInFile } from "../sops/stand-in.ts";
import { addWords } from "../stand-in-run.ts";
import { Substitution } from "../substitute/substitution.ts";
import type { Variables } from "../substitute/variables.ts";
import type { ToolContext } from "../tool.ts";
import { checkValueCount } from "../yaml/values.ts";
import { checkObjectCount, parseFile, SPLIT_SYNC, type ParsedFile } from "./parse-file.ts";
import { InvalidEntry } from "./string-maps.ts";
import { traceSecrets } from "./trace-secrets.ts";
import type { SourceFile } from "./walk.ts";

/** By path, since manifests name their file. */
export type ParsedFiles = ReadonlyMap<string, ParsedFile & { readonly id: string }>;

const READ_AHEAD = 4;
/** What a chart has printed parses alike for every sync, since no variables are filled into it. */
const OF_CHARTS = new WeakMap<SourceFile, ParsedFile & { readonly id: string }>();

export function throwFirst(errors: readonly SyncError[]): void {
  const [first] = errors;
  if (first === undefined) return;
  const others = new Set(errors.map(({ message }) => message)).size - 1;
  if (others === 0) throw first;
  const { reason, message, retry } = first;
  throw new SyncError(reason, `${message} (${count(others, "more file")} failed too.)`, { retry });
}

function budget(): (source: SourceFile, cost: Pick<ParsedFile, "bytes" | "values" | "manifests">) => void {
  let totalBytes = 0;
  let totalObjects = 0;
  const valuesByPart = new Map<string, number>();
  return ({ file, printed }, { bytes, values, manifests }) => {
    checkObjectCount((totalObjects += manifests.length), file);
    if (printed?.chartPart !== undefined) {
      const { chartPart } = printed;
      const total = (valuesByPart.get(chartPart) ?? 0) + values;
      valuesByPart.set(chartPart, total);
      checkValueCount(total, () => chartPart);
    }
    if ((totalBytes += bytes) <= LIMITS.renderBytes) return;
    throw overLimit(file, `${formatBytes(LIMITS.renderBytes)} for all files of a sync`, SPLIT_SYNC);
  };
}

/** Parses the files that `known` lacks. A broken file does not stop it, so that the error can count them all. */
export async function parseFiles(
  files: readonly SourceFile[],
  known: ParsedFiles | undefined,
  variables: Variables | undefined,
  newContext: () => ToolContext,
): Promise<ParsedFiles> {
  const parsed = new Map<string, ParsedFile & { id: string }>();
  const errors: SyncError[] = [];
  const spend = budget();
  const changed: SourceFile[] = [];
  for (const source of files) {
    const kept = [known?.get(source.file), OF_CHARTS.get(source)].find((it) => it?.id === source.id);
    if (kept) {
      parsed.set(source.file, kept);
      spend(source, kept);
    } else changed.push(source);
  }
  const open = (source: SourceFile): Promise<Opened> => openFile(source, newContext());
  for await (const opened of pMapIterable(changed, open, { concurrency: READ_AHEAD })) {
    const { source, context, bytes } = opened;
    try {
      const chartPart = source.printed?.chartPart;
      // A chart has had them in its values. What it prints is full of scripts' own variables.
      const result = await parseOpened(opened, chartPart === undefined ? variables : undefined);
      const manifests =
        chartPart === undefined ? result.manifests : result.manifests.map((it) => ({ ...it, chartPart }));
      const file = OF_CHARTS.get(source) ?? { ...result, manifests, id: source.id };
      if (chartPart !== undefined) OF_CHARTS.set(source, file);
      parsed.set(source.file, file);
      spend(source, result);
    } catch (error) {
      if (!(error instanceof SyncError) || error.reason === "LimitExceeded" || error.retry) throw error;
      errors.push(error);
      spend(source, { bytes: bytes instanceof SyncError ? 0 : bytes.length, values: 0, manifests: [] });
      await context.pause();
    }
  }
  throwFirst(errors);
  return parsed;
}

interface Opened {
  readonly source: SourceFile;
  readonly context: ToolContext;
  readonly bytes: Uint8Array | SyncError;
  /** As Git has it. Undefined for a program's output. */
  readonly stored?: Uint8Array;
}

async function openFile(source: SourceFile, context: ToolContext): Promise<Opened> {
  for (const secret of source.printed?.secrets ?? []) context.secrets.add(secret);
  if (source.printed) return { source, context, bytes: source.printed.bytes };
  const stored = await context.snapshot.read(source.id);
  return { source, context, stored, bytes: await context.decrypt(stored, source.file).catch(asSyncError) };
}

async function parseOpened({ source, context, bytes, stored }: Opened, variables?: Variables): Promise<ParsedFile> {
  if (bytes instanceof SyncError) throw bytes;
  const { file, printed } = source;
  const { secrets, pause } = context;
  const ofBuild = printed?.standIn;
  const substitution = variables && new Substitution(variables, secrets);
  const parsed = await parseFile(bytes, file, pause, substitution).catch((error: unknown) => {
    throw ofBuild && error instanceof InvalidEntry && !isKnown(error.key, ofBuild.words) ? error.withKeyHidden : error;
  });
  if (printed && parsed.skipped.includes("not an object")) {
    throw invalid(file, "a document that was rendered is not an object. Give it apiVersion, kind and a name.");
  }
  if (!ofBuild && secrets.size === 0) return parsed;
  const words = ofBuild?.words ?? (await addWords(new Set(), stored ?? bytes));
  const standIn = ofBuild ? ofBuild.bytes : await standInFile(bytes, stored ?? new Uint8Array(), file, words);
  const manifests = await traceSecrets(parsed.manifests, { file, bytes, standIn, words }, variables, context);
  return { ...parsed, manifests };
}
