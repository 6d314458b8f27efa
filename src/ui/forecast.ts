import { countBy } from "es-toolkit";
import { pinOf } from "../applyset/marks.ts";
import type { SyncDiff } from "../diff/result.ts";
import { messageOf } from "../model/errors.ts";
import { formatRef } from "../model/identity.ts";
import { followAll } from "../render/followed.ts";
import type { Revision } from "../model/revision.ts";
import type { PlanSummary } from "../state/report.ts";
import type { Board } from "../steer/board.ts";
import { askForPreview } from "../steer/exchange.ts";
import { PROMOTED_SETTINGS, TIP } from "../steer/preview.ts";
import type { SyncView } from "../steer/view.ts";
import { compareRevisions, type Ends } from "./comparison.ts";
import type { Changes, ComparedRevisions } from "./protocol.ts";
import type { FoundSync, SettingsFinder } from "./settings-finder.ts";

/** The full diff, or why it cannot be had. */
type Compared =
  | { readonly changes: Changes; readonly obstacle?: never }
  | { readonly changes?: never; readonly obstacle: string };

/** Says what a pass would do: line by line where the sync's settings can be had, and by the agent's word otherwise. */
export class Forecaster {
  readonly #board: Board;
  readonly #finder: SettingsFinder;
  /** The settings that each sync was last compared under. */
  readonly #compared = new Map<string, FoundSync>();

  constructor(board: Board, finder: SettingsFinder) {
    this.#board = board;
    this.#finder = finder;
  }

  async pending(view: SyncView, signal: AbortSignal): Promise<Changes> {
    const { changes, obstacle } = await this.#compare(view, undefined, signal);
    if (changes) return changes;
    const preview = await askForPreview(this.#board, view.name, pinOf(view.controls) ?? TIP, signal).catch(
      (error: unknown) => Promise.reject(new Error(`${messageOf(error)} ${obstacle}`)),
    );
    if (!preview) throw new Error(`No agent is running ${view.name} to ask. ${obstacle}`);
    return namesOnly(preview, obstacle);
  }

  /** A push moves no status while the sync is suspended, or before its next poll. */
  async tip(name: string): Promise<string | undefined> {
    const found = this.#compared.get(name);
    const { signal } = new AbortController();
    return found?.using((place) => followAll(found.sync, { ...place, signal }, () => undefined).head());
  }

  async between(view: SyncView, ends: Ends, signal: AbortSignal): Promise<ComparedRevisions> {
    const { diff, ...rest } = await compareRevisions(this.#finder, view, ends, signal);
    return { ...rest, changes: diff && changesIn(diff) };
  }

  /** The agent's plan says what will happen. Our own comparison only adds the lines. */
  async illustrate(
    view: SyncView,
    preview: PlanSummary,
    { settings }: Revision,
    signal: AbortSignal,
  ): Promise<Changes> {
    if (!preview.commit || preview.objects.length === 0) return { ...preview, notes: [] };
    const isPromotion = settings === PROMOTED_SETTINGS;
    if (isPromotion && view.report.promotion?.pending)
      return namesOnly(preview, "Only the agent knows which of its settings go with that commit.");
    const revision = { commit: preview.commit.id, settings: isPromotion ? undefined : settings };
    const { changes, obstacle } = await this.#compare(view, revision, signal);
    if (!changes) return namesOnly(preview, obstacle);
    const compared = new Map(changes.objects.map((it) => [it.object, it]));
    return { ...preview, objects: preview.objects.map((it) => ({ ...compared.get(it.object), ...it })), notes: [] };
  }

  async #compare(view: SyncView, revision: Revision | undefined, signal: AbortSignal): Promise<Compared> {
    try {
      this.#compared.delete(view.name);
      const found = await this.#finder.find(view);
      if (!found) return { obstacle: "For the full diff, start setpoint ui with this sync's --config or --repo." };
      if (!found.isExact)
        return { obstacle: "The settings found here differ from the agent's. For the full diff, pass its --config." };
      this.#compared.set(view.name, found);
      const { diffCluster } = await import("../diff/cluster.ts");
      const [diff] = await found.using((place) =>
        diffCluster(place, [found.sync], { revision, isSealed: found.isSealed }, signal),
      );
      if (!diff?.commit) return { obstacle: `The full diff failed on this machine: ${diff?.errors.join(" ")}` };
      return { changes: changesIn(diff) };
    } catch (error) {
      return { obstacle: `The full diff failed on this machine: ${messageOf(error)}` };
    }
  }
}

function namesOnly(preview: PlanSummary, obstacle: string): Changes {
  return { ...preview, notes: preview.objects.length > 0 ? [`Names only, as the agent plans it. ${obstacle}`] : [] };
}

function changesIn({ commit, objects, unchanged, errors, notes }: SyncDiff): Changes {
  const counts = { ...countBy(objects, ({ action }) => action), unchanged };
  return { commit, objects: objects.map((it) => ({ ...it, object: formatRef(it) })), counts, errors, notes };
}
