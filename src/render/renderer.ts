import { isDeepStrictEqual } from "node:util";
import type { Inputs } from "../model/inputs.ts";
import { LIMITS } from "../model/limits.ts";
import type { Manifest, Rendered, WithheldManifests } from "../model/manifest.ts";
import type { Snapshot } from "../model/source.ts";
import { decodeText } from "../model/text.ts";
import type { Sources as SyncSources } from "../source/source.ts";
import { parseDuration } from "../time/duration.ts";
import { pacer } from "../time/pacer.ts";
import { abortable } from "../time/waits.ts";
import { Builds, type ContextFor, type Sources } from "./builds.ts";
import { Editor } from "./edits/editor.ts";
import { startOf, type RendererName } from "./files/detect.ts";
import { withoutIgnored } from "./files/ignored.ts";
import { parseFiles, throwFirst, type ParsedFiles } from "./files/parse-files.ts";
import type { RepoEntry } from "./files/resolve.ts";
import { scanRulesOf } from "./files/scan.ts";
import type { FileSettings } from "./files/settings.ts";
import { walk, type WalkOptions } from "./files/walk.ts";
import { generateTool } from "./generate/build.ts";
import { helmTool, type ChartSurroundings } from "./helm/build.ts";
import type { ChartSettings } from "./helm/release.ts";
import { Copier } from "./interpret/copies.ts";
import { usualIgnoreFiles } from "./interpret/flux-root.ts";
import type { InterpretSettings } from "./interpret/tool.ts";
import { jsonnetTool } from "./jsonnet/build.ts";
import { withJsonnet } from "./jsonnet/files.ts";
import { kustomize } from "./kustomize/build.ts";
import { asOneBuild } from "./kustomize/generated.ts";
import { rearranged } from "./layout/rearranged.ts";
import { withNamespaceMetadata } from "./namespace/declared.ts";
import { Patcher } from "./patches/patcher.ts";
import { pluginTool } from "./plugin/build.ts";
import { joinQueue, type QueuePlace } from "./programs/turns.ts";
import type { RendererSettings } from "./registry.ts";
import { SharedWork, type Share } from "./shared.ts";
import { Decryptor } from "./sops/decryptor.ts";
import { readVariables, type Variables } from "./substitute/variables.ts";
import type { ToolContext } from "./tool.ts";
import { besideChart, chartListing, withChart, withheldOf } from "./upstream.ts";

export interface RenderSettings extends ChartSettings, RendererSettings, FileSettings, InterpretSettings {
  /** Repositories take turns at running programs. */
  readonly repo: string;
  /** Normalised, with "." for the root. A folder or one file. */
  readonly path: string;
  readonly exclude: readonly string[];
  readonly renderer: RendererName;
  readonly renderTimeout?: string | undefined;
}

export interface RenderSurroundings extends ChartSurroundings, Pick<SyncSources, "agentOnly" | "sourceOf"> {
  readonly inputs: Inputs;
  /** The agent's own. */
  readonly namespace: string;
  /** Without it, the sync shares nothing with others. */
  readonly shared?: SharedWork | undefined;
  /** May give something in place of a file that could not be decrypted. */
  readonly withoutKey?:
    | ((error: unknown, bytes: Uint8Array, file: string, context: ToolContext) => Promise<Uint8Array>)
    | undefined;
}

/** What can be had of a commit that does not render. */
export interface Texts {
  readonly texts: string[];
  /** Whether a program, a key or a variable may make names that the texts do not show. */
  readonly isPartial: boolean;
}

export interface RenderOptions {
  /** Nothing may come from a cache. */
  readonly fresh: boolean;
  /**
   * Whether the sync has yet to move on from what 0.1.0 rendered. The manifests beside an upstream chart are then only
   * listed, and a chart that a kustomization inflates may not lose a variable.
   */
  readonly isUpgrading?: boolean;
}

/** What a render is to parse. It `isStatic` if it can change only with the id of what `path` names. */
interface Found {
  readonly sources: Sources;
  readonly isStatic?: boolean;
  readonly withheld?: WithheldManifests;
}

/** One render in progress. */
interface Job {
  readonly snapshot: Snapshot;
  readonly start: RepoEntry;
  readonly contextFor: ContextFor;
  readonly signal: AbortSignal;
}

interface LastRender {
  /** Set if the result can change only with this id, and the variables. */
  readonly startId: string | undefined;
  readonly variablesVersion: string | undefined;
  readonly read: unknown;
  readonly files: ParsedFiles;
  readonly rendered: Rendered;
  readonly share: Share;
}

/** The files of a render, and their objects once they are patched. */
interface Parsed extends Pick<Rendered, "manifests" | "skipped"> {
  readonly files: ParsedFiles;
}

const DEFAULT_TIMEOUT_MS = 120_000;

function assemble({ sources, withheld }: Found, files: ParsedFiles): Rendered {
  const resolved = sources.charts.find((it) => it.resolved)?.resolved;
  return {
    ...(sources.saved.length > 0 && { saved: sources.saved }),
    ...(sources.charts.length > 0 && { charts: sources.charts.map(({ chart }) => chart) }),
    ...(resolved && { resolved }),
    ...(withheld && { withheld }),
    ...(sources.clusterSecrets && { clusterSecrets: sources.clusterSecrets }),
    manifests: sources.files.flatMap(({ file }) => files.get(file)?.manifests ?? []),
    skipped: sources.skipped.concat(
      sources.files.flatMap(({ file }) => files.get(file)?.skipped.map((why) => ({ file, why })) ?? []),
    ),
  };
}

/**
 * Renders one sync's commits.
 * It keeps only what its last render used, and a render may cancel the builds of any before it.
 */
export class Renderer {
  readonly #settings: RenderSettings;
  readonly #inputs: Inputs;
  readonly #walkOptions: WalkOptions;
  readonly #decryptor: Decryptor;
  readonly #withoutKey: RenderSurroundings["withoutKey"];
  readonly #builds: Builds;
  /** Of an upstream chart, which may share its folder with a kustomization. */
  readonly #chartBuilds: Builds | undefined;
  readonly #patcher: Patcher;
  readonly #editor: Editor;
  readonly #copier: Copier;
  readonly #place: QueuePlace;
  readonly #newShare: () => Share;
  #last: LastRender | undefined;
  #withheldFiles: ParsedFiles | undefined;

  constructor(settings: RenderSettings, surroundings: RenderSurroundings) {
    const whole = (["generate", "plugin"] as const).find((it) => settings[it]);
    const own: RenderSettings = whole ? { ...settings, renderer: whole } : settings;
    const isUpstream = settings.helm?.chart !== undefined;
    this.#settings = isUpstream && own.renderer === "helm" ? { ...own, renderer: "auto" } : own;
    this.#inputs = surroundings.inputs;
    this.#place = joinQueue(settings.repo);
    const options = {
      base: settings.path === "." ? "" : settings.path,
      ...scanRulesOf(settings),
      recurse: settings.recurse ?? true,
      renderer: this.#settings.renderer,
    };
    this.#walkOptions = withJsonnet(options, settings.jsonnet ?? (settings.scan === "argocd" ? {} : undefined));
    this.#withoutKey = surroundings.withoutKey;
    this.#decryptor = new Decryptor(settings.sops, surroundings.agentOnly.keyServices);
    const tools = {
      kustomize: kustomize(settings.kustomize ?? {}, surroundings, settings.scan === "flux"),
      helm: helmTool(settings, surroundings),
      jsonnet: jsonnetTool(settings),
      generate: generateTool(settings.generate),
      plugin: pluginTool(settings, surroundings.agentOnly.plugins),
    };
    this.#newShare = (surroundings.shared ?? new SharedWork()).forSync(this.#settings);
    this.#builds = new Builds(tools, this.#newShare);
    this.#chartBuilds = isUpstream ? new Builds(tools, this.#newShare) : undefined;
    this.#patcher = new Patcher(settings.patches, settings.helm);
    this.#editor = new Editor(settings);
    this.#copier = new Copier({ ...settings, hasWebhooks: !!surroundings.agentOnly.webhooks }, surroundings.namespace);
  }

  /**
   * Unless `fresh`, whatever has not changed comes back as the very same object: the whole, or each manifest.
   * At the signal it rejects at once, and leaves its builds to the next render or to `close`.
   */
  async render(snapshot: Snapshot, options: RenderOptions, signal: AbortSignal): Promise<Rendered> {
    signal.throwIfAborted();
    try {
      return await abortable(this.#render(snapshot, options, signal), signal);
    } finally {
      // What still runs was begun for an earlier commit, and this one has not asked for it.
      if (!signal.aborted) for (const it of [this.#builds, this.#chartBuilds]) it?.cancel();
    }
  }

  /** Cancels its builds, and starts no more. */
  close(): void {
    this.#builds.close();
    this.#chartBuilds?.close();
    this.#last?.share.release();
  }

  async #visible(snapshot: Snapshot): Promise<Snapshot> {
    const { ignoreFiles = usualIgnoreFiles(this.#settings), layout } = this.#settings;
    // A build that reads it may outlive the render, so no signal ends its listings.
    const visible = ignoreFiles ? await withoutIgnored(snapshot, ignoreFiles, pacer()) : snapshot;
    return layout ? rearranged(visible, layout) : visible;
  }

  async #render(whole: Snapshot, options: RenderOptions, signal: AbortSignal): Promise<Rendered> {
    const snapshot = await this.#visible(whole);
    const { fresh, isUpgrading = false } = options;
    const { path, renderer, substitute } = this.#settings;
    const start = await startOf(snapshot, path, renderer);
    const variables = substitute && (await readVariables(substitute, this.#inputs));
    const variablesVersion = variables?.version;
    const isUsable = (it?: LastRender): it is LastRender => !fresh && !!it && it.variablesVersion === variablesVersion;
    const last = isUsable(this.#last) ? this.#last : undefined;
    if (last?.startId === start.id) return last.rendered;
    if (fresh) this.#decryptor.forget();

    const contextFor = this.#contexts(snapshot, start, options, signal, variables);
    const found = await this.#find({ snapshot, start, contextFor, signal }, isUpgrading);
    const { sources } = found;
    signal.throwIfAborted();
    const read = [
      sources.files.map(({ file, id }) => [file, id]),
      sources.skipped,
      sources.saved,
      sources.charts,
      sources.clusterSecrets,
      found.withheld,
    ];
    // A concurrent call may have rendered the same files meanwhile.
    const same = (): LastRender | undefined =>
      [this.#last, last].find((other) => isUsable(other) && isDeepStrictEqual(other.read, read));
    const parse = async (): Promise<Parsed> => {
      const files = await parseFiles(sources.files, last?.files, variables, () => contextFor(start));
      const { manifests, skipped } = await this.#patcher.apply(assemble(found, files), variables, contextFor(start));
      return { files, manifests, skipped };
    };
    const result = same() ?? (await this.#made(found, variables, { signal, fresh }, parse));
    const kept = same() ?? result;
    for (const { share } of [result, this.#last ?? result]) if (share !== kept.share) share.release();
    this.#last = { ...kept, startId: found.isStatic ? start.id : undefined, variablesVersion, read };
    return kept.rendered;
  }

  /** Another sync that has read the same may have parsed and patched it already. */
  async #made(
    found: Found,
    variables: Variables | undefined,
    asking: Pick<ToolContext, "signal" | "fresh">,
    parse: () => Promise<Parsed>,
  ): Promise<Pick<LastRender, "files" | "rendered" | "share">> {
    const [{ patches, helm }, { sources }, share] = [this.#settings, found, this.#newShare()];
    const ids = sources.files.map(({ file, id, printed }) => [file, id, printed?.chartPart]);
    try {
      const decisive = ["parse", ids, sources.skipped, variables?.id, patches, helm?.editCrds];
      const { files, ...objects } = await share.get(decisive, asking, parse);
      asking.signal.throwIfAborted();
      const edited = this.#editor.apply({ ...assemble(found, new Map()), ...objects });
      return { files, share, rendered: this.#copier.apply(withNamespaceMetadata(edited, this.#settings)) };
    } catch (error) {
      share.release();
      throw error;
    }
  }

  async #find(job: Job, withholdsBeside: boolean): Promise<Found> {
    if (!this.#chartBuilds) return this.#findInPath(job);
    const chart = await this.#chartBuilds.sources(chartListing(job.start), job.contextFor, pacer(job.signal));
    const withheld = withholdsBeside ? await withheldOf(this.#manifestsBeside(job), job.signal) : undefined;
    if (withheld) return { sources: chart, withheld };
    this.#withheldFiles = undefined;
    return { sources: withChart(chart, (await this.#findInPath(job)).sources) };
  }

  async #findInPath({ snapshot, start, contextFor, signal }: Job): Promise<Found> {
    const { helm, kustomize: overrides, scan } = this.#settings;
    const whole = await walk(snapshot, start, this.#walkOptions, pacer(signal));
    const beside =
      helm?.chart !== undefined && (await besideChart(whole, { snapshot, start, helm, overrides }, pacer(signal)));
    const listing = asOneBuild(beside || whole, start, overrides, scan === "flux");
    throwFirst(listing.errors);
    const sources = await this.#builds.sources(listing, contextFor, pacer(signal));
    return { sources, isStatic: !listing.hasLinks && listing.folders.length === 0 };
  }

  async #manifestsBeside(job: Job): Promise<readonly Manifest[]> {
    const found = await this.#findInPath(job);
    const newContext = (): ToolContext => job.contextFor(job.start);
    this.#withheldFiles = await parseFiles(
      found.sources.files,
      this.#withheldFiles,
      newContext().variables,
      newContext,
    );
    return assemble(found, this.#withheldFiles).manifests;
  }

  /** For a commit that does not render: the texts of the files that it would read, as far as they can be had. */
  async texts(whole: Snapshot, signal: AbortSignal): Promise<Texts> {
    const snapshot = await this.#visible(whole);
    const { path, renderer, sops, substitute, patches, helm } = this.#settings;
    const start = await startOf(snapshot, path, renderer).catch(() => undefined);
    if (!start) return { texts: [], isPartial: true };
    const pause = pacer(signal);
    const listing = await walk(snapshot, start, this.#walkOptions, pause);
    const contextFor = this.#contexts(snapshot, start, { fresh: false }, signal);
    const ids = new Set(listing.files.map(({ id }) => id));
    for (const folder of listing.folders) {
      for (const id of await this.#builds.filesOf(folder, contextFor(folder.target))) ids.add(id);
    }
    const texts: string[] = [];
    let total = 0;
    for (const id of ids) {
      const bytes = await snapshot.read(id);
      if ((total += bytes.length) > LIMITS.renderBytes) break;
      // Names are ASCII, so they survive in any encoding once UTF-16's zero bytes are gone.
      texts.push((decodeText(bytes) ?? Buffer.from(bytes).toString("latin1")).replaceAll("\0", ""));
      await pause();
    }
    return {
      texts,
      isPartial:
        texts.length === 0 ||
        listing.folders.length > 0 ||
        (sops ?? substitute ?? patches ?? helm?.chart) !== undefined,
    };
  }

  #contexts(
    snapshot: Snapshot,
    start: RepoEntry,
    { fresh, isUpgrading }: RenderOptions,
    signal: AbortSignal,
    variables?: Variables,
  ): ContextFor {
    const timeoutMs = parseDuration(this.#settings.renderTimeout ?? "") ?? DEFAULT_TIMEOUT_MS;
    const forFiles = { signal, pause: pacer(signal), ticket: { place: this.#place } };
    return (folder, ofBuild) => {
      const context: ToolContext = {
        ...(ofBuild ? { ...ofBuild, pause: pacer(ofBuild.signal), ticket: { place: this.#place } } : forFiles),
        snapshot,
        inputs: this.#inputs,
        variables,
        fresh,
        isUpgrading,
        timeoutMs,
        isRoot: folder === start,
        secrets: new Set(),
        decrypt: (bytes, file) =>
          this.#decryptor
            .decrypt(bytes, file, context)
            .catch((error: unknown) => this.#withoutKey?.(error, bytes, file, context) ?? Promise.reject(error)),
      };
      return context;
    };
  }
}
