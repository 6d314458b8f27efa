import { isDeepStrictEqual } from "node:util";
import { LIMITS } from "../model/limits.ts";
import type { Rendered } from "../model/manifest.ts";
import type { Snapshot } from "../model/source.ts";
import { decodeText } from "../model/text.ts";
import { excluder } from "./exclude.ts";
import { failure } from "./failures.ts";
import { chartAround, needsTool } from "./other-renderers.ts";
import { parseFiles, throwFirst } from "./parse-files.ts";
import type { ParsedFiles } from "./parse-files.ts";
import { pacer } from "./pause.ts";
import { resolve, rootOf, unresolvedError } from "./resolve.ts";
import type { Target } from "./resolve.ts";
import { walk } from "./walk.ts";
import type { Listing, WalkOptions } from "./walk.ts";

export interface RenderSettings {
  /** Normalised, with "." for the root. A folder or one file. */
  readonly path: string;
  readonly exclude: readonly string[];
  readonly renderer: "auto" | "plain" | "kustomize" | "helm";
}

interface LastRender {
  readonly startId: string;
  readonly listing: Listing;
  readonly files: ParsedFiles;
  readonly rendered: Rendered;
}

function assemble(listing: Listing, files: ParsedFiles): Rendered {
  return {
    manifests: listing.files.flatMap(({ file }) => files.get(file)?.manifests ?? []),
    skipped: listing.skipped.concat(
      listing.files.flatMap(({ file }) => {
        const why = files.get(file)?.skipped;
        return why ? [{ file, why }] : [];
      }),
    ),
  };
}

function readsTheSame(a: Listing, b: Listing): boolean {
  return isDeepStrictEqual(a.files, b.files) && isDeepStrictEqual(a.skipped, b.skipped);
}

/** Renders one sync's commits. It keeps only what its last render used. */
export class Renderer {
  readonly #settings: RenderSettings;
  readonly #walkOptions: WalkOptions;
  #last: LastRender | undefined;

  constructor(settings: RenderSettings) {
    this.#settings = settings;
    this.#walkOptions = {
      base: settings.path === "." ? "" : settings.path,
      isExcluded: excluder(settings.exclude),
      plain: settings.renderer === "plain",
    };
  }

  /** Unless `fresh`, whatever has not changed comes back as the very same object: the whole, or each manifest. */
  async render(snapshot: Snapshot, options: { fresh: boolean }, signal: AbortSignal): Promise<Rendered> {
    signal.throwIfAborted();
    const start = await this.#start(snapshot);
    const last = options.fresh ? undefined : this.#last;
    if (last?.startId === start.id && !last.listing.hasLinks) return last.rendered;
    const pause = pacer(signal);
    const listing = await walk(snapshot, start, this.#walkOptions, pause);
    throwFirst(listing.errors);
    const files = await parseFiles(snapshot, listing.files, last?.files, pause);
    // A concurrent call may have rendered the same files meanwhile.
    const same = [this.#last, last].find((other) => !options.fresh && other && readsTheSame(other.listing, listing));
    const result = same ?? { files, rendered: assemble(listing, files) };
    this.#last = { ...result, startId: start.id, listing };
    return result.rendered;
  }

  /** For a commit that does not render: the texts of the files that it would read, as far as they can be had. */
  async texts(snapshot: Snapshot): Promise<string[]> {
    const start = await resolve(snapshot, rootOf(snapshot), this.#settings.path);
    if (typeof start === "string") return [];
    const pause = pacer();
    const texts: string[] = [];
    let total = 0;
    for (const { id } of (await walk(snapshot, start, this.#walkOptions, pause)).files) {
      const bytes = await snapshot.read(id);
      if ((total += bytes.length) > LIMITS.renderBytes) break;
      // Names are ASCII, so they survive in any encoding once UTF-16's zero bytes are gone.
      texts.push((decodeText(bytes) ?? Buffer.from(bytes).toString("latin1")).replaceAll("\0", ""));
      await pause();
    }
    return texts;
  }

  async #start(snapshot: Snapshot): Promise<Target> {
    const { path, renderer } = this.#settings;
    if (renderer === "kustomize" || renderer === "helm") {
      const waysOut = "Commit the rendered output, and set `renderer: plain`.";
      throw failure("RendererUnavailable", path, `Setpoint cannot run \`renderer: ${renderer}\`. ${waysOut}`);
    }
    const start = await resolve(snapshot, rootOf(snapshot), path);
    if (typeof start === "string") throw unresolvedError(start, path, "correct `path`");
    const chart = await chartAround(snapshot, start);
    if (chart !== undefined) throw needsTool(chart, "Helm");
    return start;
  }
}
