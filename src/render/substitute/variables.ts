import { canonicalJson, shortDigest } from "../../model/digest.ts";
import { inputError, type Inputs } from "../../model/inputs.ts";
import { decodeText } from "../../model/text.ts";
import { standInText, type Words } from "../../secrets/stand-ins.ts";
import { withoutLineEnd, type Given } from "../given.ts";
import type { SubstituteSettings } from "./settings.ts";

export interface Variables {
  /** Whether an input could not be read, so that a variable which seems unset may not be. */
  readonly isPartial?: boolean;
  /** Of its inputs. */
  readonly version: string;
  /** The same for two syncs only if they have the same variables. */
  readonly id: string;
  /** Set if they are filled in as Flux does it. */
  readonly flux?: { readonly isOff: boolean; readonly isStrict: boolean } | undefined;
  get(name: string): Given | undefined;
}

export async function readVariables(
  { vars = {}, from = [], public: shown = [], flux }: SubstituteSettings,
  inputs: Inputs,
): Promise<Variables> {
  const trimmed = (text: string): string => (flux ? text.replaceAll("\n", "") : text);
  const sources = await Promise.all(from.map(async (ref) => ({ ref, ...(await inputs.read(ref)) })));
  const get: Variables["get"] = (name) => {
    if (Object.hasOwn(vars, name)) return { text: trimmed(String(vars[name])), isSecret: false };
    const source = sources.findLast(({ values }) => values.has(name));
    if (!source) return undefined;
    const text = decodeText(source.values.get(name) ?? new Uint8Array());
    if (text === undefined) throw inputError(source.ref, `its key "${name}" is not text. Encode it as base64.`);
    return { text: trimmed(withoutLineEnd(text)), isSecret: source.isSecret && !shown.includes(name) };
  };
  const isPartial = sources.some((it) => it.isUnknown);
  const hasAny = isPartial || Object.keys(vars).length > 0 || sources.some(({ values }) => values.size > 0);
  const version = sources.map((it) => it.version).join();
  return {
    version,
    id: shortDigest(canonicalJson([vars, from, shown, flux, version]), 32),
    get,
    isPartial,
    flux: flux && { isOff: !hasAny && !flux.always, isStrict: flux.strict !== false },
  };
}

export function withSecretsAs(variables: Variables, disguise: (text: string) => string): Variables {
  const get: Variables["get"] = (name) => {
    const variable = variables.get(name);
    return variable?.isSecret ? { ...variable, text: disguise(variable.text) } : variable;
  };
  return { ...variables, get };
}

export function withStandIns(variables: Variables, words: Words): Variables {
  return withSecretsAs(variables, (text) => standInText(text, words));
}
