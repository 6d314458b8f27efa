// A definition may be filled in from secrets. Its sync's render cannot tell which of its settings those are, so if it
// has any that reach the output, all its values are hidden.

import { mapValues } from "es-toolkit";
import { isObject, objectAt, type Json, type JsonObject } from "../model/json.ts";
import type { Manifest } from "../model/manifest.ts";
import { outputSettings } from "../render/registry.ts";
import { HIDDEN } from "../secrets/redact.ts";
import { asJson } from "../settings/output.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { inheritedSecrets, type Tree } from "../tree/tree.ts";

export const SEALED =
  "All its values are hidden, since its definition is filled in from secrets. Give it those by `valuesFrom`, `setFrom` or `substitute.from`.";

/** The secret values that the settings of these syncs may carry into their output. Undefined if there are none. */
export function sealOf(...syncs: readonly (readonly [Tree, string])[]): ReadonlySet<string> | undefined {
  const secrets = syncs.flatMap(([tree, name]) => {
    const settings = tree.nodes.get(name)?.settings;
    return settings && reachOutput(settings) ? [...inheritedSecrets(tree, name)] : [];
  });
  return secrets.length > 0 ? new Set(secrets) : undefined;
}

/** The same for one who knows only that some of the settings may be secret. Any of their texts may then be. */
export function wholeSealOf(settings: SyncSettings): ReadonlySet<string> | undefined {
  return reachOutput(settings) ? new Set(textsIn(asJson(outputSettings(settings)))) : undefined;
}

function textsIn(value: Json | undefined): string[] {
  if (Array.isArray(value) || isObject(value)) return Object.values(value).flatMap(textsIn);
  return typeof value === "string" && value !== "" ? [value] : [];
}

/** Whether any of the settings can become a value in the output. */
export function reachOutput(settings: SyncSettings): boolean {
  return Object.values(outputSettings(settings)).some(Boolean);
}

export function sealed(manifest: Manifest, seal: ReadonlySet<string> | undefined): Manifest {
  if (!seal) return manifest;
  const { body, secrets = [], hidden } = manifest;
  const all = { body: objectAt(allHidden(body)), keys: hidden?.keys ?? new Set<string>(), isBlind: false };
  return { ...manifest, secrets: new Set([...secrets, ...seal]), hidden: all };
}

function allHidden(value: Json | undefined): Json | undefined {
  if (Array.isArray(value)) return value.map((it) => allHidden(it) ?? null);
  if (isObject(value)) return mapValues<JsonObject, string, Json | undefined>(value, allHidden);
  if (typeof value === "string") return value.replaceAll(/\S.*/g, HIDDEN);
  return typeof value === "number" || typeof value === "bigint" ? HIDDEN : value;
}
