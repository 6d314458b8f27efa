import { noop } from "es-toolkit";
import { textAt } from "../model/json.ts";
import { isSameRevision, type Revision } from "../model/revision.ts";
import { commitOf, isChartRepo } from "../model/source-id.ts";
import type { Renders } from "../render/renders.ts";
import { isAlike, outputOf, recipeOf, type Recipe } from "../settings/output.ts";
import { refuseIfBeyondLimits, restored } from "../settings/restore.ts";
import type { Settings, SyncSettings } from "../settings/schema.ts";
import { TrackedRef, type RefSurroundings } from "../source/ref.ts";
import type { Recipes } from "../status/recipes.ts";
import { abortable } from "../time/waits.ts";

/** One sync under one version of its settings. */
export interface Rendering {
  readonly settings: SyncSettings;
  readonly renders: Renders;
  /** Set if a pin names the settings. */
  readonly recipe?: Recipe | undefined;
}

interface Place extends RefSurroundings {
  readonly fleet: () => { readonly settings: Settings };
}

/** The settings of a revision, and the recipe that they come from unless they are simply the declared ones. */
export async function restore(
  place: RefSurroundings,
  recipes: Recipes,
  declared: SyncSettings,
  revision: Revision | undefined,
): Promise<Omit<Rendering, "renders">> {
  if (revision?.settings === undefined) return { settings: declared };
  const present = recipeOf(outputOf(declared));
  if (revision.settings === present.id) return { settings: declared, recipe: present };
  const recipe = await recipes.get(revision.settings);
  // A repository that has only moved has its earlier commits at the new address, and the old one may be gone.
  const [then, now] = [textAt(recipe.output, "repo"), textAt(present.output, "repo")];
  const hasMoved =
    then !== now && ![then, now].some(isChartRepo) && (await hasCommit(place, declared, revision.commit));
  const output = hasMoved ? { ...recipe.output, repo: now } : recipe.output;
  return { settings: restored(declared, { ...recipe, output }), recipe };
}

const DECLARED_IDS = new WeakMap<object, string>();

/** The id of its output settings as they were written, whatever a range in them has stood for. */
export function declaredId({ settings, recipe }: Omit<Rendering, "renders">): string {
  const id = DECLARED_IDS.get(recipe ?? settings) ?? recipeOf(recipe?.output ?? outputOf(settings)).id;
  DECLARED_IDS.set(recipe ?? settings, id);
  return id;
}

async function hasCommit(place: RefSurroundings, settings: SyncSettings, commitId: string): Promise<boolean> {
  const { source, inputs } = new TrackedRef(settings, place, noop);
  const snapshot = await source.open(commitOf(commitId), place.signal).catch(noop);
  inputs.close();
  return snapshot !== undefined;
}

/** Which settings one sync renders with: the declared ones, or those of a pinned or promoted revision. */
export class Revisions {
  readonly declared: Rendering;
  readonly #place: Place;
  readonly #recipes: Recipes;
  readonly #rendersOf: (settings: SyncSettings) => Renders;
  #inForce: Rendering;
  #pin: Revision | undefined;

  constructor(place: Place, recipes: Recipes, settings: SyncSettings, rendersOf: (it: SyncSettings) => Renders) {
    this.#place = place;
    this.#recipes = recipes;
    this.#rendersOf = rendersOf;
    this.#inForce = this.declared = { settings, renders: rendersOf(settings) };
  }

  /** Those of the last pass. */
  get inForce(): Rendering {
    return this.#inForce;
  }

  /** The pinned or promoted revision that the last pass was for. */
  get followed(): Revision | undefined {
    return this.#pin;
  }

  /** Puts the revision's settings in force, or the declared ones. No pass may be running. */
  async follow(pin: Revision | undefined, signal: AbortSignal): Promise<void> {
    const next = await abortable(this.#restore(pin), signal);
    const before = this.#inForce;
    this.#inForce = this.#renderingOf(next);
    this.#pin = pin;
    if (this.#inForce.renders === before.renders) return;
    this.#release(before);
    // What it knows of the charts' saved output is from before the pin.
    if (this.#inForce.renders === this.declared.renders) this.declared.renders.charts?.forget();
  }

  /** Lends the revision's settings, whether they are in force or not. */
  readonly using = async <T>(revision: Revision, work: (rendering: Rendering) => Promise<T>): Promise<T> => {
    const wanted = await this.#restore(revision);
    const rendering = this.#renderingOf(wanted);
    const isOwn = rendering.renders !== this.#inForce.renders;
    return work(rendering).finally(() => isOwn && this.#release(rendering));
  };

  /** The same for the settings that were last let in. */
  readonly usingLast = async <T>(commit: string, work: (rendering: Rendering) => Promise<T>): Promise<T> => {
    const [last, { settings, recipe }] = [await this.#recipes.last(), this.#inForce];
    const isInForce = !last || isAlike(last.output, recipe?.output ?? outputOf(settings));
    return isInForce ? work(this.#inForce) : this.using({ commit, settings: last.id }, work);
  };

  close(): void {
    this.#release(this.#inForce);
    this.declared.renders.close();
  }

  /** A tenant's limits may have narrowed since the last time. */
  async #restore(revision: Revision | undefined): Promise<Omit<Rendering, "renders">> {
    const { settings: declared } = this.declared;
    const found = isSameRevision(revision, this.#pin)
      ? this.#inForce
      : await restore(this.#place, this.#recipes, declared, revision);
    refuseIfBeyondLimits(found.settings, declared, this.#place.fleet().settings);
    return found;
  }

  #renderingOf(wanted: Omit<Rendering, "renders">): Rendering {
    const known = [this.#inForce, this.declared].find(
      ({ settings }) => settings === wanted.settings || isAlike(settings, wanted.settings),
    );
    return { ...wanted, renders: known?.renders ?? this.#rendersOf(wanted.settings) };
  }

  #release({ renders }: Rendering): void {
    if (renders !== this.declared.renders) renders.close();
  }
}
