import { identity, once } from "es-toolkit";
import type { Call } from "../kube/client.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import type { Rendered } from "../model/manifest.ts";
import type { Commit } from "../model/source.ts";
import { secretCarrier } from "../secrets/definitions.ts";
import { hider } from "../secrets/redact.ts";
import type { RefSurroundings, TrackedRef } from "../source/ref.ts";
import type { SourceSettings } from "../source/source.ts";
import { Slots } from "../time/slots.ts";
import { onAbort } from "../time/waits.ts";
import { followAll } from "./followed.ts";
import { refuseLostSecret } from "./generate/clusters.ts";
import type { Charts } from "./helm/cluster.ts";
import { type RenderOptions, type RenderSettings, type RenderSurroundings, type Texts } from "./renderer.ts";
import { SharedWork } from "./shared.ts";
import type { WithSources } from "./sources/each.ts";
import { SourcesRenderer } from "./sources/renderer.ts";

/** A commit, and what it renders to. */
export interface Loaded {
  readonly commit: Commit;
  readonly rendered: Rendered;
}

/** A commit that could be named, but not fetched or rendered. */
export class BrokenCommit extends SyncError {
  readonly commit: Commit;

  constructor(commit: Commit, cause: unknown, hide: (text: string) => string = String) {
    const { reason, message, retry } = asSyncError(cause);
    super(reason, hide(message), { retry, cause });
    this.commit = commit;
  }
}

export interface RendersOptions extends Pick<RenderSurroundings, "withoutKey"> {
  /** For a sync that has a cluster. */
  readonly charts?: (onChange: () => void) => Charts;
  /** An input or the cluster's APIs have changed, so the same commit may render to something else. */
  readonly onChange?: (() => void) | undefined;
  /** See `RenderOptions.isUpgrading`. */
  readonly isUpgrading?: () => boolean;
  /** The `Rendered.clusterSecrets` that were last let in. */
  readonly clusterSecrets?: () => readonly string[] | undefined;
  /** For output that is to be applied: the secrets that the sync's definition was filled in from. */
  readonly definedWith?: () => readonly string[];
}

export interface PassRenders extends Pick<Renders, "recall" | "save"> {
  readonly load: (commitId: string) => Promise<Loaded>;
}

interface Loading {
  readonly commitId: string;
  readonly isUpgrading: boolean;
  readonly result: Promise<Loaded>;
  readonly stop: AbortController;
  hasEnded: boolean;
  isOutdated: boolean;
}

/** After this, a render that hangs no longer keeps the next from starting, which may be that of a rollback. */
const PATIENCE_MS = 10_000;

/** A process has one `Sources`. */
const SHARED = new WeakMap<object, SharedWork>();

/** What one sync's commits render to. It renders one at a time, and keeps the last. */
export class Renders {
  readonly ref: TrackedRef;
  readonly charts: Charts | undefined;
  readonly #newRenderer: () => SourcesRenderer;
  readonly #renderer: SourcesRenderer;
  readonly #isUpgrading: () => boolean;
  readonly #clusterSecrets: RendersOptions["clusterSecrets"];
  readonly #inherited: () => ReadonlySet<string>;
  readonly #carrier: () => (rendered: Rendered) => Rendered;
  readonly #turn = new Slots(1, PATIENCE_MS);
  readonly #signal: AbortSignal;
  readonly #stopListening: () => void;
  #last: Loading | undefined;

  constructor(
    settings: SourceSettings & RenderSettings & WithSources,
    around: RefSurroundings,
    options: RendersOptions = {},
  ) {
    const onChange = (): void => {
      if (this.#last) this.#last.isOutdated = true;
      options.onChange?.();
    };
    this.ref = followAll(settings, around, onChange);
    this.charts = options.charts?.(onChange);
    const { cacheDir, agentOnly } = around.sources;
    if (!SHARED.has(around.sources)) SHARED.set(around.sources, new SharedWork());
    const surroundings = {
      inputs: this.ref.inputs,
      namespace: around.inputs.options.namespace,
      charts: this.charts,
      cacheDir,
      agentOnly,
      sourceOf: around.sources.sourceOf.bind(around.sources),
      withoutKey: options.withoutKey,
      // Each sync has to tell for itself which values were made up.
      shared: options.withoutKey ? undefined : SHARED.get(around.sources),
    };
    this.#newRenderer = () => new SourcesRenderer(settings, surroundings);
    this.#renderer = this.#newRenderer();
    const { helm, kustomize, substitute } = settings;
    const rendersOtherwise = helm?.chart !== undefined || (kustomize?.helmCharts === true && substitute !== undefined);
    this.#isUpgrading = () => rendersOtherwise && options.isUpgrading?.() === true;
    this.#clusterSecrets = options.clusterSecrets;
    const { definedWith } = options;
    this.#inherited = once(() => new Set(definedWith?.()));
    this.#carrier = once(() => (definedWith ? secretCarrier(this.#inherited()) : identity));
    this.#signal = around.signal;
    this.#stopListening = onAbort(this.#signal, this.#stop);
  }

  /** Makes this the commit that is kept, and cancels the render of any other. `isFresh` uses no earlier result. */
  load(commitId: string, isFresh = false): Promise<Loaded> {
    const isUpgrading = this.#isUpgrading();
    if (this.#last && this.#last.isUpgrading !== isUpgrading) this.#last.isOutdated = true;
    if (this.#last?.commitId === commitId && !this.#last.isOutdated && !isFresh)
      return this.#last.result.then(this.#checked);
    if (this.#last?.hasEnded === false) this.#last.stop.abort();
    const stop = new AbortController();
    const result = this.#render(commitId, this.#renderer, { fresh: isFresh, isUpgrading }, stop.signal);
    const loading: Loading = (this.#last = {
      commitId,
      isUpgrading,
      result,
      stop,
      hasEnded: false,
      isOutdated: false,
    });
    void result
      .catch((error: unknown) => (loading.isOutdated ||= asSyncError(error).retry))
      .then(() => (loading.hasEnded = true));
    return result.then(this.#checked);
  }

  /** A resync renders a commit anew just once, so that what it applies is what its gates have seen. */
  forPass(isResync: boolean): PassRenders {
    const seen = new Set<string>();
    const load = (commitId: string): Promise<Loaded> => {
      const isFresh = isResync && !seen.has(commitId);
      seen.add(commitId);
      return this.load(commitId, isFresh);
    };
    return { load, recall: (commitId) => this.recall(commitId), save: (...args) => this.save(...args) };
  }

  /** `load` for a caller that gives way. Undefined if another commit is being rendered, or cancels this one. */
  async tryLoad(commitId: string): Promise<Loaded | undefined> {
    const last = this.#last;
    if (last && !last.hasEnded && (last.commitId !== commitId || last.isOutdated)) return undefined;
    const [result, loading] = [this.load(commitId), this.#last];
    return result.catch((error: unknown) => (loading?.stop.signal.aborted ? undefined : Promise.reject(error)));
  }

  /** Renders another commit, and leaves the caches with the one that is kept. */
  recall(commitId: string): Promise<Loaded> {
    const renderer = this.#newRenderer();
    const options = { fresh: false, isUpgrading: this.#isUpgrading() };
    return this.#render(commitId, renderer, options, this.#signal)
      .finally(() => renderer.close())
      .then(this.#checked);
  }

  /** For a commit that does not render. */
  async texts(commitId: string): Promise<Texts> {
    return this.#renderer.texts(await this.ref.source.open(commitId, this.#signal), this.#signal);
  }

  /** Saves the output of its charts. False if another process has saved some meanwhile: load the commit again. */
  async save(rendered: Rendered, call: Call): Promise<boolean> {
    return this.charts?.save(rendered, call) ?? true;
  }

  /** Stops rendering, and following its inputs and the cluster's APIs. */
  close(): void {
    this.#stopListening();
    this.#stop();
    this.ref.inputs.close();
    this.charts?.close();
  }

  /** At each use, since a render may have begun before the sync's status was read. */
  readonly #checked = (loaded: Loaded): Loaded => {
    try {
      refuseLostSecret(this.#clusterSecrets?.(), loaded.rendered.clusterSecrets);
      return loaded;
    } catch (error) {
      throw new BrokenCommit(loaded.commit, error);
    }
  };

  readonly #stop = (): void => {
    this.#last?.stop.abort();
    this.#renderer.close();
  };

  async #render(
    commitId: string,
    renderer: SourcesRenderer,
    options: RenderOptions,
    stop: AbortSignal,
  ): Promise<Loaded> {
    let commit: Commit = { id: commitId, subject: "" };
    try {
      await this.ref.proveRights(options.fresh);
      const snapshot = await this.ref.source.open(commitId, this.#signal);
      commit = snapshot.commit;
      const rendered = await this.#turn.run(() => renderer.render(snapshot, options, stop));
      return { commit, rendered: this.#carrier()(rendered) };
    } catch (error) {
      throw new BrokenCommit(commit, error, hider(this.#inherited()));
    }
  }
}
