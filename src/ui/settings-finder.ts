import { memoize, noop } from "es-toolkit";
import type { AgentOnlySettings } from "../agent-only/settings.ts";
import type { DryRunPlace } from "../diff/dry-run.ts";
import { InputStore } from "../inputs/store.ts";
import { isDefinedFromSecrets } from "../inspect/hiding.ts";
import { ViewerDirectory, type Viewer } from "../inspect/viewer-directory.ts";
import type { Cluster } from "../kube/cluster.ts";
import { canonicalJson } from "../model/digest.ts";
import { settingsHash } from "../settings/digests.ts";
import type { Settings, SyncSettings } from "../settings/schema.ts";
import type { Sources } from "../source/source.ts";
import type { SyncView } from "../steer/view.ts";
import { generatedBy, type Access } from "../tree/access.ts";
import { disarmed, ForeignInputs, foreignSources, refuseForeign, safeOf, type FoundSettings } from "../tree/foreign.ts";

export interface FinderParts extends Viewer {
  readonly cluster: Cluster;
  readonly settings: Settings;
  readonly access: Access;
  /** Those that the person has named, with the definitions. Read at each use, since both change while the page is open. */
  readonly readNamed: () => Promise<Settings>;
  /** Those of the agent, as `diff` finds them in the cluster. Undefined if the person has named some. */
  readonly readInstalled: (() => Promise<FoundSettings>) | undefined;
}

type Place = DryRunPlace & { readonly inputs: InputStore };

/** A sync's settings, and all that a dry run of it needs. */
export interface FoundSync {
  readonly sync: SyncSettings;
  /** Unset if only those are known that decide its output. */
  readonly isExact: boolean;
  /** Set if they may have been filled in from secrets. */
  readonly isSealed: boolean;
  /** Runs `work` with inputs and connections that end with it. */
  using<T>(work: (place: Place) => Promise<T>): Promise<T>;
}

/** Finds the settings that the agent runs a sync with. */
export class SettingsFinder {
  readonly #parts: FinderParts;
  readonly #sources: (agentOnly: AgentOnlySettings) => Sources;
  readonly #own: Sources;

  constructor(parts: FinderParts) {
    this.#parts = parts;
    this.#own = parts.access.sources(parts.settings);
    const open = (it: AgentOnlySettings): Sources => foreignSources(parts.access.sources(it));
    this.#sources = memoize(open, { getCacheKey: canonicalJson });
  }

  async find({ name, report }: SyncView): Promise<FoundSync | undefined> {
    const { readNamed, readInstalled, board, access } = this.#parts;
    const named = await readNamed();
    const isNamed = named.syncs.some((it) => it.name === name && settingsHash(it) === report.settingsHash);
    const settings = isNamed || !readInstalled ? named : await this.#withDeclared(await readInstalled());
    const sync = settings.syncs.find((it) => it.name === name);
    if (!sync) return undefined;
    refuseForeign(settings, sync);
    return {
      sync,
      isExact: settingsHash(sync) === report.settingsHash,
      isSealed: await isDefinedFromSecrets(board, report, { signal: access.signal }),
      using: (work) => this.#using(settings, work),
    };
  }

  async #withDeclared(written: FoundSettings): Promise<FoundSettings> {
    const { access } = this.#parts;
    const generated = await this.#using(written, (place) =>
      generatedBy(written, { ...place, signal: access.signal }, noop),
    );
    return (await access.standing(written, generated)).settings;
  }

  async #using<T>(found: FoundSettings, work: (place: Place) => Promise<T>): Promise<T> {
    const { cluster, board } = this.#parts;
    const options = { api: () => cluster.api, namespace: board.namespace, watch: false };
    const [sources, inputs] = found.isForeign
      ? [this.#sources(safeOf(found)), new ForeignInputs(options)]
      : [this.#own, new InputStore(options)];
    const directory = new ViewerDirectory({ ...this.#parts, ...(!found.isForeign && { settings: found }) });
    try {
      return await work({ cluster, settings: disarmed(found), sources, inputs, directory });
    } finally {
      for (const it of [inputs, directory]) it.close();
    }
  }
}
