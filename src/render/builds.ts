import { groupBy, limitAsync, noop } from "es-toolkit";
import { digest, shortDigest } from "../model/digest.ts";
import { asSyncError } from "../model/errors.ts";
import type { SavedRender, Skipped } from "../model/manifest.ts";
import type { Pause } from "../time/pacer.ts";
import type { ToolName } from "./files/detect.ts";
import { throwFirst } from "./files/parse-files.ts";
import type { RepoEntry } from "./files/resolve.ts";
import type { FileListing, SourceFile, ToolFolder } from "./files/walk.ts";
import { Selection } from "./programs/selection.ts";
import { Interned, Share } from "./shared.ts";
import type { Build, BuildResult, Tool, ToolContext, UsedChart } from "./tool.ts";

/** A build has a signal of its own. Without one, the context has the render's. */
export type ContextFor = (folder: RepoEntry, build?: Pick<ToolContext, "signal" | "share">) => ToolContext;

/** A tool that is also told what is in a path that it is to build whole. */
export type ListingTool = (...given: [...Parameters<Tool>, contents?: FileListing]) => Promise<Build>;

/** What is left to parse: files of the commit, and what programs printed. */
export interface Sources {
  readonly files: readonly SourceFile[];
  readonly skipped: readonly Skipped[];
  readonly saved: readonly SavedRender[];
  readonly charts: readonly UsedChart[];
  /** Set if a run with stand-ins has failed for a reason that may pass. */
  readonly lacksStandIn?: boolean;
  /** See `Rendered.clusterSecrets`. */
  readonly clusterSecrets?: readonly string[] | undefined;
}

interface Planned extends Build {
  readonly path: string;
  readonly context: ToolContext;
  /** Fires the context's signal. */
  readonly cancel: () => void;
}

/** A build that waits for its turn, runs, or has ended. */
interface Started {
  /** Of what it reads. Undefined once its result is not to be used again. */
  key: string | undefined;
  readonly fresh: boolean;
  readonly result: Promise<Sources>;
  readonly share: Share | undefined;
  /** Undefined once it has ended. */
  cancel: (() => void) | undefined;
}

const PLANS_AT_ONCE = 8;
const OUTPUTS = new Interned<SourceFile>();

/**
 * Runs one sync's tools, each only when something that it reads has changed. A build outlives an aborted render, since
 * the next commit may well leave its folder alone.
 */
export class Builds {
  readonly #tools: Record<ToolName, ListingTool>;
  readonly #newShare: () => Share;
  /** By folder. */
  readonly #started = new Map<string, Started>();
  #isClosed = false;

  constructor(tools: Record<ToolName, ListingTool>, newShare = (): Share => new Share()) {
    this.#newShare = newShare;
    this.#tools = tools;
  }

  /** The ids of the files that it reads or, if that cannot be worked out, of those in it. */
  async filesOf(folder: ToolFolder, context: ToolContext): Promise<string[]> {
    const { selection = new Selection(context.snapshot) } =
      (await this.#tools[folder.tool](folder.target, context).catch(noop)) ?? {};
    if (selection.targets.size === 0 && folder.target.type === "file") return [folder.target.id];
    if (selection.targets.size === 0) await selection.addTree(folder.target).catch(noop);
    return selection.files.map(({ id }) => id);
  }

  /** `pause` throws once the render is aborted. */
  async sources(listing: FileListing, contextFor: ContextFor, pause: Pause): Promise<Sources> {
    const plan = async ({ tool, target, contents }: ToolFolder): Promise<Planned> => {
      await pause();
      const controller = new AbortController();
      const context = contextFor(target, { signal: controller.signal, share: this.#newShare() });
      const build = await this.#tools[tool](target, context, contents);
      return { ...build, path: target.path, context, cancel: () => controller.abort() };
    };
    const planned = await allOrFirstError(listing.folders.map(limitAsync(plan, PLANS_AT_ONCE)));
    await pause();
    if (this.#isClosed && planned.length > 0) throw new Error("the renderer is closed");
    const readers = readersByPath(planned);
    // Two that read each other would both vanish.
    const isBase = (it: Planned): boolean =>
      (readers.get(it.path) ?? []).some((reader) => !it.selection.targets.has(reader.path));
    const outermost = planned.filter((it) => !isBase(it));
    const paths = new Set(outermost.map(({ path }) => path));
    for (const path of this.#started.keys()) if (!paths.has(path)) this.#drop(path);
    const built = await allOrFirstError(outermost.map((it) => this.#resultOf(it)));
    const plain = listing.files.filter(({ realPath }) => !readers.has(realPath ?? ""));
    return {
      files: [...plain, ...built.flatMap(({ files }) => files)],
      skipped: [...listing.skipped, ...built.flatMap(({ skipped }) => skipped)],
      saved: built.flatMap(({ saved }) => saved),
      charts: built.flatMap(({ charts }) => charts),
      clusterSecrets: built.find((it) => it.clusterSecrets)?.clusterSecrets,
    };
  }

  /** Kills the programs of the builds that have not ended, and takes those that wait out of the queue. */
  cancel(): void {
    for (const [path, { cancel }] of this.#started) if (cancel) this.#drop(path);
  }

  close(): void {
    this.#isClosed = true;
    for (const path of this.#started.keys()) this.#drop(path);
  }

  /** One that has not ended stays listed until it has, so that the folder's next build can wait for that. */
  #drop(path: string): void {
    const build = this.#started.get(path);
    build?.share?.release();
    if (!build?.cancel) return void this.#started.delete(path);
    build.key = undefined;
    build.cancel();
  }

  #resultOf(planned: Planned): Promise<Sources> {
    const { path, context, cancel } = planned;
    const key = `${planned.selection.digest()} ${planned.digest}`;
    const before = this.#started.get(path);
    // A resync that newer commits keep replacing must get to its end too.
    if (before?.key === key && (!context.fresh || (before.fresh && before.cancel))) return before.result;
    this.#drop(path);
    const { share } = context;
    const own = async (): Promise<Sources> => asSources(await planned.run(), context.secrets);
    const decisive = planned.sharedBy && [...planned.sharedBy, path, context.isRoot, key];
    const run = async (earlier: Promise<unknown> | undefined): Promise<Sources> => {
      await earlier?.catch(noop);
      try {
        context.signal.throwIfAborted();
        const sources = await (share && decisive ? share.get(decisive, context, own, isWhole) : own());
        if (!isWhole(sources)) build.key = undefined;
        return sources;
      } catch (error) {
        // A key or an input that is put right changes no digest, so only the tool's own verdict is final.
        const { retry, reason } = asSyncError(error);
        if (retry || (reason !== "RenderFailed" && reason !== "LimitExceeded")) build.key = undefined;
        throw error;
      } finally {
        build.cancel = undefined;
        if (build.key === undefined) share?.release();
      }
    };
    const build: Started = { key, fresh: context.fresh, cancel, share, result: run(before?.result) };
    this.#started.set(path, build);
    return build.result;
  }
}

/** For each path, the other builds that read it. */
function readersByPath(planned: readonly Planned[]): Map<string, Planned[]> {
  const readers = new Map<string, Planned[]>();
  for (const build of planned) {
    for (const path of build.selection.targets.keys())
      if (path !== build.path && !readers.get(path)?.push(build)) readers.set(path, [build]);
  }
  return readers;
}

/** Waits for all, so that the error is the same each time. */
async function allOrFirstError<T>(work: readonly Promise<T>[]): Promise<T[]> {
  const results = await Promise.allSettled(work);
  throwFirst(results.flatMap((it) => (it.status === "rejected" ? asSyncError(it.reason) : [])));
  return Promise.all(work);
}

function isWhole({ lacksStandIn }: Sources): boolean {
  return !lacksStandIn;
}

function asSources(outputs: readonly BuildResult[], secrets: ReadonlySet<string>): Sources {
  const printed = outputs.filter((output) => "bytes" in output);
  const files = Object.entries(groupBy(printed, ({ file }) => file)).map(([file, parts]) => {
    const bytes = joined(parts.map((part) => part.bytes));
    const twins = parts.flatMap((part) => part.standIn?.bytes ?? []);
    const words = parts[0]?.standIn?.words;
    const standIn = words && { words, bytes: twins.length === parts.length ? joined(twins) : undefined };
    const decisive = [bytes, JSON.stringify([...secrets].toSorted()), standIn ? (standIn.bytes ?? "failed") : ""];
    const id = digest(Buffer.concat(decisive.map((it) => digest(it)))).toString("hex");
    const chartPart = parts[0]?.chartPart;
    const source = { file, id, printed: { bytes, secrets, standIn, chartPart } };
    // Charts that differ from cluster to cluster still print most of their files alike.
    const known = shortDigest(JSON.stringify([...(words ?? [])]), 32);
    return chartPart === undefined ? source : OUTPUTS.of(JSON.stringify([id, file, chartPart, known]), source);
  });
  return {
    files,
    lacksStandIn: printed.some(({ standIn }) => standIn?.retry),
    skipped: outputs.filter((it) => "why" in it),
    saved: outputs.filter((it) => "save" in it),
    charts: outputs.filter((it) => "chart" in it),
    clusterSecrets: outputs.find((it) => "clusterSecrets" in it)?.clusterSecrets,
  };
}

function joined(streams: readonly Uint8Array[]): Buffer {
  return Buffer.concat(streams.flatMap((it) => [Buffer.from("\n---\n"), it]).slice(1));
}
