// From a generator to its sets of parameters, with the meanings that Argo CD's ApplicationSet gives them.

import { posix } from "node:path";
import { omit } from "es-toolkit";
import pMap from "p-map";
import { canonicalJson } from "../../model/digest.ts";
import { asSyncError, SyncError } from "../../model/errors.ts";
import { isObject, parseJson, valueAt, type Json, type JsonObject } from "../../model/json.ts";
import { formatBytes, LIMITS } from "../../model/limits.ts";
import { selects } from "../../model/selector.ts";
import { pacer, type Pause } from "../../time/pacer.ts";
import { OR_EXCLUDE } from "../failures.ts";
import { documentsIn } from "../yaml/reader.ts";
import { filledIn, flattened, generatorError, inForm, overlaid, placeOf, type Dialect } from "./parameters.ts";
import { generator as schema, type Generator, type Selector } from "./settings.ts";

/** All that generators know of the outside. */
export interface Facts {
  /** The paths that match, in order. */
  matching(type: "folder" | "file", patterns: readonly string[]): Promise<readonly string[]>;
  textOf(file: string): Promise<string>;
  /** The parameters of each that matches. */
  clusters(selector: Selector): readonly JsonObject[];
}

export const MOST_SETS = 10_000;
/** Also those that a selector or a merge drops. */
const MOST_SETS_ON_THE_WAY = 20 * MOST_SETS;
/** Templates that are filled at the same time share one run of their engine. */
export const SETS_AT_ONCE = 1000;

function tooMany(what: string): SyncError {
  return new SyncError("LimitExceeded", `${what}, over the limit of ${MOST_SETS}. Narrow the pattern or the list.`);
}

export function setsOf(
  generator: Generator,
  facts: Facts,
  dialect: Dialect,
  signal?: AbortSignal,
): Promise<JsonObject[]> {
  return new Expansion(facts, dialect, signal).sets(generator, {});
}

class Expansion {
  readonly #pause: Pause;
  readonly #spent = { sets: 0, bytes: 0 };

  constructor(
    private readonly facts: Facts,
    private readonly dialect: Dialect,
    signal: AbortSignal | undefined,
  ) {
    this.#pause = pacer(signal);
  }

  /** `outer` is a set of a matrix's first generator, when this is the second. */
  async sets(generator: Generator, outer: JsonObject): Promise<JsonObject[]> {
    const { values = {}, flatList, selector } = generator;
    const bare = await this.#bare(generator, outer);
    if (bare.length > MOST_SETS) throw tooMany(`A generator gives ${bare.length} sets of parameters`);
    this.#spend(bare.length, 0);
    await this.#pause();
    const withValues = async (set: JsonObject): Promise<JsonObject> => {
      const known = overlaid(set, outer);
      const filled = await Promise.all(Object.values(values).map((it) => this.dialect.fill(it, known)));
      const own = Object.fromEntries(Object.keys(values).map((key, at) => [key, filled[at]]));
      return { ...set, ...inForm({ values: own }, this.dialect) };
    };
    const full = Object.keys(values).length > 0 ? await pMap(bare, withValues, { concurrency: SETS_AT_ONCE }) : bare;
    const all = flatList ? [inForm({ clusters: full }, this.dialect)] : full;
    return selector ? all.filter((set) => selects(selector, flattened(set, this.dialect))) : all;
  }

  async #bare(generator: Generator, outer: JsonObject): Promise<JsonObject[]> {
    const {
      list = [],
      listYaml = "",
      folders,
      files,
      clusters,
      matrix,
      merge,
      mergeKeys = [],
      prefix = "",
    } = generator;
    const { facts, dialect } = this;
    const [first, second] = matrix ?? [];
    if (first && second) return this.#matrix(first, second, outer);
    if (merge) return merged(await Promise.all(merge.map((it) => this.sets(it, outer))), mergeKeys);
    if (clusters) return facts.clusters(clusters).map((it) => inForm(it, dialect));
    if (!folders && !files) {
      const more = listYaml.trim() ? await mapsIn(listYaml, "A list's YAML") : [];
      return [...list, ...more].map((it) => inForm(it, dialect));
    }
    const type = folders ? "folder" : "file";
    const paths = await facts.matching(type, folders ?? files ?? []);
    if (paths.length > MOST_SETS) throw tooMany(`${paths.length} ${type}s match`);
    if (folders) return paths.map((it) => placeOf(it, undefined, prefix, dialect));
    const setsIn = async (file: string): Promise<JsonObject[]> => {
      const text = await facts.textOf(file);
      this.#spend(0, text.length);
      const place = placeOf(posix.dirname(file), posix.basename(file), prefix, dialect);
      return (await mapsIn(text, file)).map((it) => ({ ...inForm(it, dialect), ...place }));
    };
    return (await pMap(paths, setsIn, { concurrency: 8 })).flat();
  }

  async #matrix(first: Generator, second: Generator, outer: JsonObject): Promise<JsonObject[]> {
    const firsts = await this.sets(first, outer);
    const written = canonicalJson(second);
    const pairs = (a: JsonObject, seconds: readonly JsonObject[]): JsonObject[] => seconds.map((b) => this.#pair(a, b));
    if (firsts.length === 0) return [];
    if (!written.includes("{{")) {
      const seconds = await this.sets(second, outer);
      if (firsts.length * seconds.length > MOST_SETS)
        throw tooMany(`A matrix gives ${firsts.length} × ${seconds.length} sets of parameters`);
      return firsts.flatMap((a) => pairs(a, seconds));
    }
    this.#spend(0, firsts.length * written.length);
    let total = 0;
    const row = async (a: JsonObject): Promise<JsonObject[]> => {
      const seconds = await this.sets(await this.#filled(second, a), overlaid(a, outer));
      if ((total += seconds.length) > MOST_SETS) throw tooMany(`A matrix gives ${total} sets of parameters or more`);
      return pairs(a, seconds);
    };
    return (await pMap(firsts, row, { concurrency: SETS_AT_ONCE })).flat();
  }

  /** Its `values` are left for later, since they may use its own parameters too. */
  async #filled(generator: Generator, parameters: JsonObject): Promise<Generator> {
    const { values, matrix, merge } = generator;
    const each = (all: readonly Generator[] | undefined): Promise<Generator[]> | undefined =>
      all && Promise.all(all.map((it) => this.#filled(it, parameters)));
    const own = parseJson(canonicalJson(omit(generator, ["values", "matrix", "merge"])));
    const [filled, ...inner] = await Promise.all([
      filledIn(own, (it) => this.dialect.fill(it, parameters)),
      each(matrix),
      each(merge),
    ]);
    const { data, error } = schema.safeParse({
      ...(isObject(filled) && filled),
      values,
      matrix: inner[0],
      merge: inner[1],
    });
    if (data) return data;
    throw generatorError(
      `Once a matrix has filled it in, its second generator has a bad ${error.issues[0]?.path.join(".")}.`,
    );
  }

  #pair(a: JsonObject, b: JsonObject): JsonObject {
    const clash = this.dialect.isFlat && Object.keys(b).find((key) => Object.hasOwn(a, key) && a[key] !== b[key]);
    if (!clash) return overlaid(b, a);
    throw generatorError(`Both generators of a matrix give ${clash}, with different values. Rename or prefix one.`);
  }

  #spend(sets: number, bytes: number): void {
    if ((this.#spent.sets += sets) <= MOST_SETS_ON_THE_WAY && (this.#spent.bytes += bytes) <= LIMITS.fileBytes) return;
    const limits = `${MOST_SETS_ON_THE_WAY} sets of parameters, or ${formatBytes(LIMITS.fileBytes)} of them`;
    throw new SyncError("LimitExceeded", `A generator goes through more than ${limits}. Split it.`);
  }
}

/** Only the first document counts, and an empty one is a set with no parameters. */
async function mapsIn(text: string, file: string): Promise<JsonObject[]> {
  const [document] = await documentsIn(text, file).catch((error: unknown) => {
    const { reason, message } = asSyncError(error);
    throw new SyncError(reason, message.replace(OR_EXCLUDE, "or leave it out of the generator"));
  });
  const all: Json[] = Array.isArray(document) ? document : [document ?? {}];
  if (all.every(isObject)) return all;
  throw generatorError(`${file}: it must be a map of parameters, or a list of such maps.`);
}

function merged(lists: readonly JsonObject[][], keys: readonly string[]): JsonObject[] {
  const [base = new Map<string, JsonObject>(), ...overrides] = lists.map((sets, at) => {
    const byKey = new Map<string, JsonObject>();
    for (const set of sets) {
      const key = canonicalJson(Object.fromEntries(keys.map((it) => [it, valueAt(set, it) ?? null])));
      if (byKey.has(key))
        throw generatorError(`Generator ${at + 1} of a merge gives two sets with ${key}. Add to \`mergeKeys\`.`);
      byKey.set(key, set);
    }
    return byKey;
  });
  return Array.from(base, ([key, set]) => overrides.reduce((all, it) => overlaid(all, it.get(key) ?? {}), set));
}
