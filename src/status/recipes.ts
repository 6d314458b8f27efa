import type { Entries } from "../applyset/parent-patch.ts";
import type { ParentPlace } from "../applyset/parent.ts";
import type { Call } from "../kube/client.ts";
import { hasCode, tolerate } from "../kube/errors.ts";
import { SyncError } from "../model/errors.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { printable } from "../model/text.ts";
import { seal, unseal } from "../secrets/sealed.ts";
import type { Recipe } from "../settings/output.ts";
import { UNKNOWN_SETTINGS } from "../state/tried-settings.ts";
import { decodeRecipe, EarlierSettings, encodeRecipe } from "./earlier-settings.ts";

type Place = Pick<ParentPlace, "cluster" | "namespace" | "hashKey" | "signal">;
type Status = JsonObject | undefined;

const SEALED_KEY = "settings";
/** A larger one goes to the Secret at once. */
const MOST_SEALED_CHARS = 16 * 1024;

/**
 * The output settings that one sync has run with. The last ones are sealed into its status, which costs no request,
 * and move to a Secret when others take their place. Whoever may edit the status can read or forge neither.
 */
export class Recipes {
  /** For the `binaryData` of the status. */
  entries: Entries = {};
  readonly #place: Place;
  readonly #purpose: string;
  readonly #status: () => Status | Promise<Status>;
  readonly #earlier: EarlierSettings;
  #last: Recipe | undefined;
  #found: Recipe | undefined;

  constructor(place: Place, sync: string, status: () => Status | Promise<Status>) {
    this.#place = place;
    this.#purpose = `settings of ${sync}`;
    this.#status = status;
    this.#earlier = new EarlierSettings(place.cluster.api, place.namespace, sync);
  }

  /** For when another process has been the writer. */
  forget(): void {
    this.entries = {};
    this.#last = undefined;
  }

  /** The one that was kept last. */
  async last(): Promise<Recipe | undefined> {
    const sealed = this.#last ? undefined : textAt(await this.#status(), "binaryData", SEALED_KEY);
    if (sealed === undefined) return this.#last;
    const key = await this.#key();
    const recipe = key && decodeRecipe(unseal(sealed, key, this.#purpose));
    if (recipe && !this.#last) this.#take(recipe, sealed);
    return this.#last;
  }

  async get(id: string): Promise<Recipe> {
    const known = [await this.last(), this.#found].find((it) => it?.id === id);
    const { namespace, name } = this.#earlier.address;
    const unavailable = (why: string): SyncError => {
      const advice = 'To use the declared ones, pin or roll back with "--settings current", or unpin.';
      return new SyncError("SettingsUnavailable", `The settings "${printable(id, 40)}" ${why}. ${advice}`, {
        retry: true,
      });
    };
    if (id === UNKNOWN_SETTINGS) throw unavailable("were changed before this version of Setpoint could keep them");
    const recipe =
      known ??
      (await this.#earlier.get(id, { signal: this.#place.signal }).catch((error: unknown) => {
        throw hasCode(error, 403) ? unavailable(`need the right to get the Secret ${namespace}/${name}`) : error;
      }));
    if (!recipe) throw unavailable(`are not in the Secret ${namespace}/${name}`);
    return (this.#found = recipe);
  }

  /**
   * Makes it the last one. `named` gives the ids that are still needed, newest first.
   * Answers with the cluster's refusal to keep what it replaces, which is no reason to hold back a release.
   */
  async keep(recipe: Recipe, named: () => readonly string[], call: Call): Promise<SyncError | undefined> {
    const before = await this.last();
    if (before?.id === recipe.id) return undefined;
    const key = await this.#key();
    const sealed = key && seal(encodeRecipe(recipe), key, this.#purpose);
    const isTooLarge = sealed !== undefined && sealed.length > MOST_SEALED_CHARS;
    const moving = [...(isTooLarge ? [recipe] : []), ...(before ? [before] : [])];
    const refusal = moving.length > 0 ? await this.setAside(moving, named(), call) : undefined;
    this.#take(recipe, isTooLarge ? undefined : sealed);
    return refusal;
  }

  /** Keeps settings that are not the last ones. Answers with the cluster's refusal. */
  setAside(recipes: readonly Recipe[], named: readonly string[], call: Call): Promise<SyncError | undefined> {
    return this.#earlier.add(recipes, named, call).then(
      () => undefined,
      (error: unknown) => (hasCode(error, 400, 403, 413, 422) ? error : Promise.reject(error)),
    );
  }

  #take(recipe: Recipe, sealed: string | undefined): void {
    this.#last = recipe;
    this.entries = { [SEALED_KEY]: sealed };
  }

  #key(): Promise<Uint8Array | undefined> {
    const { hashKey, signal } = this.#place;
    return hashKey.get({ signal, priority: "urgent" }).catch(tolerate(403));
  }
}
