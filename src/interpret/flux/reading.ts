import { clamp, isEqual, pickBy, uniqWith } from "es-toolkit";
import { formatRef, type ObjectRef } from "../../model/identity.ts";
import type { Copy, Unsupported } from "../../model/interpreted.ts";
import { objectAt, textAt, valueAt, type Json, type JsonObject } from "../../model/json.ts";
import { parseDuration } from "../../time/duration.ts";
import { unreadFields, type Rule, type Rules } from "../fields.ts";
import type { Surroundings, Translation } from "../translation.ts";
import { flagsOf, type Flags } from "./flags.ts";
import { misshapen } from "./shapes.ts";

/** Collects what one translation finds beside its settings, in its own object and in those that it refers to. */
export class Reading {
  readonly flags: Flags;
  readonly #unsupported: Unsupported[] = [];
  readonly #mistakes: string[] = [];
  readonly #missing: ObjectRef[] = [];

  constructor(
    readonly own: Copy,
    readonly around: Surroundings,
  ) {
    this.flags = flagsOf(own, around);
  }

  /** The object's `spec`. What the rules do not honour of it is reported. */
  specOf(copy: Copy, rules: Rules): JsonObject {
    this.#unsupported.push(...unreadFields(copy, rules));
    for (const [field, words] of misshapen(copy.object.spec, rules, "spec"))
      this.refuse(`${field} of ${formatRef(copy.ref)} must be ${words}.`);
    if (copy.hasHidden) this.stop(copy, "spec", "It has secret values where none can be kept secret.");
    return objectAt(copy.object, "spec");
  }

  need(ref: ObjectRef): Copy | undefined {
    const found = this.around.find(ref);
    if (!found) this.#missing.push(ref);
    return found;
  }

  /** Whether the controller's flags let an object in `namespace` refer to this one. */
  mayRefer(ref: ObjectRef, namespace: string): boolean {
    const isBarred = this.flags.noCrossNamespaceRefs && ref.namespace !== namespace;
    if (isBarred) this.refuse(`It cannot refer to ${formatRef(ref)}, as Flux is set to --no-cross-namespace-refs.`);
    return !isBarred;
  }

  note({ ref }: Copy, field: string, effect: string): undefined {
    this.#unsupported.push({ object: formatRef(ref), field, effect, stops: false });
  }

  stop({ ref }: Pick<Copy, "ref">, field: string, effect: string): undefined {
    this.#unsupported.push({ object: formatRef(ref), field, effect, stops: true });
  }

  refuse(mistake: string): undefined {
    this.#mistakes.push(mistake);
  }

  /** The value at the path in `spec`, which must be one of the choices. */
  choice<T extends string>({ ref, object }: Copy, path: string, choices: readonly T[]): T | undefined {
    const value = valueAt(object, "spec", ...path.split(".")) ?? undefined;
    const chosen = choices.find((it) => it === value);
    if (value !== undefined && !chosen)
      this.refuse(`spec.${path} of ${formatRef(ref)} must be ${choices.join(" or ")}.`);
    return chosen;
  }

  /** The duration at the path in `spec`, brought within what the settings allow. */
  duration({ ref, object }: Copy, path: string, leastMs: number): string | undefined {
    const value = valueAt(object, "spec", ...path.split(".")) ?? undefined;
    if (value === undefined) return undefined;
    const givenMs = parseDuration(textAt(value) ?? "");
    if (givenMs === undefined) return this.refuse(`spec.${path} of ${formatRef(ref)} must be a duration, as 5m is.`);
    const allowedMs = clamp(givenMs, leastMs, LONGEST_MS);
    return allowedMs === givenMs ? textAt(value) : `${allowedMs}ms`;
  }

  result(entry: JsonObject | undefined, usesRootSource = false): Translation {
    return {
      entry: entry && given(entry),
      usesRootSource,
      unsupported: uniqWith(this.#unsupported, isEqual),
      mistakes: this.#mistakes,
      missing: this.#missing,
    };
  }
}

const LONGEST_MS = 14 * 24 * 3_600_000;

/** Without the keys that say nothing: those with no value, or an empty list or map. */
export function given(settings: JsonObject): JsonObject {
  return pickBy(settings, (it) => it !== undefined && it !== null && !isEqual(it, []) && !isEqual(it, {}));
}

export function honoured(...fields: string[]): Rules {
  return Object.fromEntries(fields.map((it) => [it, "honoured"]));
}

export function stops(effect: string, unless?: Json): Rule {
  return { effect, stops: true, ...(unless !== undefined && { unless }) };
}

export function noted(effect: string, unless?: Json): Rule {
  return { effect, stops: false, ...(unless !== undefined && { unless }) };
}

/** Flux reads every Secret and ConfigMap in the namespace of the object that names it. */
export function secretOf({ ref }: Copy, reference: Json | undefined): JsonObject | undefined {
  const secret = textAt(reference, "name");
  return secret === undefined ? undefined : { secret, namespace: ref.namespace };
}
