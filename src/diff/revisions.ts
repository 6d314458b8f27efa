// Compares what one sync renders to at two revisions. The cluster only lends its inputs and its kinds.

import { setTimeout as sleep } from "node:timers/promises";
import { withHooks } from "../desired/desired.ts";
import type { Rendered } from "../model/manifest.ts";
import type { Revision } from "../model/revision.ts";
import { asSyncError } from "../model/errors.ts";
import { shortId } from "../model/source.ts";
import { printable } from "../model/text.ts";
import { CLOCK_TICK_MS } from "../render/helm/random-values.ts";
import { readsSecrets } from "../render/registry.ts";
import type { Loaded } from "../render/renders.ts";
import { hider } from "../secrets/redact.ts";
import { changedKeys, outputOf } from "../settings/output.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { refuseForeign } from "../tree/foreign.ts";
import { DryRun, type DryRunPlace, type DryRunSync } from "./dry-run.ts";
import { compareObjects } from "./objects.ts";
import { placerFor } from "./placement.ts";
import { blindNotes, present } from "./present.ts";
import { hasCharts } from "./renders.ts";
import { printableCommit, type SyncDiff } from "./result.ts";
import { reachOutput, SEALED, wholeSealOf } from "./seal.ts";
import type { Side } from "./sides.ts";

export interface RevisionDiff extends SyncDiff {
  /** The keys in which the settings of the two differ. */
  readonly changedSettings: readonly string[];
  readonly charts: readonly [from: Rendered["charts"], to: Rendered["charts"]];
}

export interface Pair {
  readonly from: Revision;
  readonly to: Revision;
  /** Set if the sync's settings may have been filled in from secrets. */
  readonly isSealed: boolean;
}

const NO_OWNERS = { was: new Map(), now: new Map() };

/** Throws if either cannot be rendered. */
export async function diffRevisions(
  place: DryRunPlace,
  declared: SyncSettings,
  { from, to, isSealed }: Pair,
  signal: AbortSignal,
): Promise<RevisionDiff> {
  const dryRun = new DryRun(place);
  const sealed = new Set<string>();
  const render = async (at: Revision): Promise<Loaded & Pick<DryRunSync, "settings" | "renders">> => {
    try {
      const { settings, renders } = await dryRun.open(declared, { at });
      refuseForeign(place.settings, settings);
      if (isSealed) for (const text of wholeSealOf(settings) ?? []) sealed.add(text);
      return { settings, renders, ...(await renders.load(await renders.ref.head(at.commit))) };
    } catch (error) {
      throw new Error(`${shortId(at.commit)} cannot be rendered: ${hider(sealed)(asSyncError(error).message)}`, {
        cause: error,
      });
    }
  };
  try {
    const [was, now] = [await render(from), await render(to)];
    const placed = placerFor([...was.rendered.manifests, ...now.rendered.manifests]);
    const sideOf = (settings: SyncSettings, { manifests }: Rendered): Pick<Side, "settings" | "objects"> => ({
      settings,
      objects: withHooks(placed(manifests, settings.targetNamespace)),
    });
    const [old, fresh] = [sideOf(was.settings, was.rendered), sideOf(now.settings, now.rendered)];
    let findings = compareObjects(old, fresh, fresh.objects, NO_OWNERS);
    if (findings.some(({ before, after }) => before && after) && hasCharts(now.rendered, now.settings)) {
      await sleep(CLOCK_TICK_MS, undefined, { signal });
      const { rendered } = await now.renders.load(now.commit.id, true);
      findings = compareObjects(old, fresh, sideOf(now.settings, rendered).objects, NO_OWNERS);
    }
    const sources = new Map(findings.map((it) => [it.ref, it.was?.manifest]));
    const past = {
      manifests: was.rendered.manifests,
      manifestOf: sources.get.bind(sources),
      isUnaccounted: () => false,
    };
    const seal = isSealed && [was, now].some(({ settings }) => reachOutput(settings)) ? sealed : undefined;
    const notes = [
      ...(seal && findings.length > 0 ? [SEALED] : []),
      ...blindNotes(findings.flatMap(({ manifest }) => manifest ?? [])),
      ...([was, now].some(({ settings }) => readsSecrets(settings))
        ? ["Both are rendered with the inputs that the settings name, such as Secrets, as those are now."]
        : []),
    ];
    return {
      sync: declared.name,
      base: printableCommit(was.commit),
      commit: printableCommit(now.commit),
      changedSettings: changedKeys(outputOf(was.settings), outputOf(now.settings)).map((it) => printable(it, 200)),
      charts: [was.rendered.charts, now.rendered.charts],
      notes,
      errors: [],
      objects: present(findings, now.rendered.manifests, past, seal),
      unchanged: fresh.objects.size - findings.filter(({ manifest }) => manifest).length,
    };
  } finally {
    dryRun.manager.close();
  }
}
