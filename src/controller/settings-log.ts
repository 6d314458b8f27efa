import { noop } from "es-toolkit";
import { pinOf, type Controls } from "../applyset/marks.ts";
import type { KnownSync } from "../applyset/parents.ts";
import type { Call } from "../kube/client.ts";
import { textAt } from "../model/json.ts";
import { LABEL } from "../model/names.ts";
import { commitOf, partsOf } from "../model/source-id.ts";
import type { Loaded } from "../render/renders.ts";
import { changedKeys, isAlike, outputOf, recipeOf, type Recipe } from "../settings/output.ts";
import { definitionOf } from "../settings/restore.ts";
import { isSameRepository } from "../source/git/repo-name.ts";
import { displayUrl } from "../source/git/url.ts";
import { hasNewRenderSettings } from "../state/record.ts";
import type { Progress } from "../state/report.ts";
import { UNKNOWN_SETTINGS, type TriedSettings } from "../state/tried-settings.ts";
import type { StatusStore } from "../status/store.ts";
import type { Manager } from "./manager.ts";
import type { Rendering } from "./revisions.ts";

/** Puts the settings of one pass on record: their id in the status, and themselves where a rollback finds them. */
export class SettingsLog {
  tried: TriedSettings | undefined;
  readonly #manager: Manager;
  readonly #store: StatusStore;
  readonly #inForce: Rendering;
  readonly #controls: Controls;

  constructor(manager: Manager, store: StatusStore, inForce: Rendering, controls: Controls) {
    this.#manager = manager;
    this.#store = store;
    this.#inForce = inForce;
    this.#controls = controls;
  }

  /** For a commit that is about to be applied. */
  readonly admit = async ({ commit, rendered: { resolved } }: Loaded, call: Call): Promise<void> => {
    const store = this.#store;
    const { settings, recipe = recipeOf(outputOf(settings), resolved) } = this.#inForce;
    const named = (): string[] => namedSettings(store.state.progress);
    const tried = await this.#describe(recipe, commit.id);
    const refusal = await store.recipes.keep(recipe, named, call);
    if (refusal) {
      const message = `The settings that are being replaced cannot be kept, so no rollback can restore them: ${refusal.message}`;
      store.announce({ isWarning: true, reason: "SettingsUnavailable", message });
    }
    this.#note(tried);
    store.holdSettings(this.#controls, recipe.id);
  };

  /** For a pass that failed before that, with or without a commit. What a range would have stood for is not known. */
  async refuse(commitId: string | undefined): Promise<void> {
    const { settings, recipe } = this.#inForce;
    const { progress, record } = this.#store.state;
    if (progress.attemptedSettings === undefined && !hasNewRenderSettings(settings, record)) return;
    const [output, last] = [outputOf(settings), await this.#store.recipes.last().catch(noop)];
    const same = last && isAlike(last.output, output) ? last : undefined;
    this.#note(await this.#describe(recipe ?? same ?? recipeOf(output), commitId));
  }

  #note(tried: TriedSettings): void {
    const store = this.#store;
    if (this.#appliedId === UNKNOWN_SETTINGS && store.state.progress.attemptedSettings === undefined)
      store.dispatch({ type: "SettingsTried", id: UNKNOWN_SETTINGS });
    store.dispatch({ type: "SettingsTried", ...tried });
    this.tried = tried;
  }

  get #appliedId(): string | undefined {
    const { progress, record } = this.#store.state;
    if (progress.attemptedSettings !== undefined) return progress.revisionSettings;
    return progress.history.length > 0 && hasNewRenderSettings(this.#inForce.settings, record)
      ? UNKNOWN_SETTINGS
      : undefined;
  }

  async #describe({ id, output }: Recipe, commitId?: string): Promise<TriedSettings> {
    const { recipes, state } = this.#store;
    const appliedId = this.#appliedId ?? id;
    if (appliedId === id) return { id };
    const applied = await recipes.get(appliedId).catch(noop);
    const changed = applied ? changedKeys(applied.output, output) : [];
    if (applied && changed.length === 0) return { id };
    const isNew = id !== state.progress.attemptedSettings && !pinOf(this.#controls) && state.progress.pin === undefined;
    return {
      id,
      changed,
      cameWith: isNew && commitId ? await this.#commitOfDefinition(commitId).catch(() => undefined) : undefined,
    };
  }

  /** The commit, if the sync that applies this one's definition is on it too, and has no other reason for a change. */
  async #commitOfDefinition(commitId: string): Promise<string | undefined> {
    const { states, signal } = this.#manager;
    const { settings, renders } = this.#inForce;
    const parent = declarerOf(this.#manager, settings.name);
    const progress = parent && (await states.read(parent.name))?.progress;
    const part = renders.ref.parts.find(
      (it) => progress && isSameRepository(progress.source.repo, displayUrl(it.repo)),
    );
    if (!progress || !part) return undefined;
    const [own, { ref }] = [partsOf(commitId).get(part.name) ?? commitOf(commitId), progress.source];
    const isOnIt = ref === part.ref || own === (await part.source.resolve(ref, renders.ref.polledMs, signal));
    return isOnIt && mayHaveBrought(progress, own, parent.declaredBy?.type === "definition") ? own : undefined;
  }
}

/** The ids of the settings that are still needed, the most pressing first. */
export function namedSettings({ attemptedSettings, revisionSettings, promotion, history }: Progress): string[] {
  const waiting = [...(promotion?.pending ?? []), ...history].map((it) => it.settings);
  return [attemptedSettings, revisionSettings, promotion?.taken?.recipe, ...waiting].filter((id) => id !== undefined);
}

/** The sync that applies this one's definition. */
export function declarerOf({ parents, fleet }: Manager, sync: string): KnownSync | undefined {
  const setId = textAt(definitionOf(sync, fleet().settings), "metadata", "labels", LABEL.partOf);
  return setId === undefined ? undefined : parents.known.find((it) => it.setId === setId);
}

/** `isDefined`: the commit may have changed the parent's own settings too. */
function mayHaveBrought(parent: Progress, commitId: string, isDefined: boolean): boolean {
  const [last] = parent.history;
  if (parent.pin !== undefined || parent.activity === "suspended") return false;
  if (last && commitOf(last.revision) === commitId) return isDefined || last.changedSettings === undefined;
  // A pass that has just written the definition may not have ended.
  return commitOf(parent.revision ?? "") !== commitId;
}
