// A definition may be filled in from secrets. Its sync reads those as plain settings, perhaps in another process. So the
// definition says where in its text they stand, and that sync keeps them out of its messages.

import { toMerged } from "es-toolkit";
import { textAt, type JsonObject } from "../model/json.ts";
import type { Manifest, Rendered } from "../model/manifest.ts";
import { ANNOTATION, LABEL } from "../model/names.ts";
import { DEFINITION_KEY } from "../model/tenancy.ts";

/** The secrets that a definition in the cluster says it holds. */
export function secretsIn(definition: JsonObject | undefined): string[] {
  const text = textAt(definition, "data", DEFINITION_KEY) ?? "";
  const spans = textAt(definition, "metadata", "annotations", ANNOTATION.secretSpans)?.matchAll(/(\d+)-(\d+)/g) ?? [];
  return Array.from(spans, ([, start, end]) => text.slice(Number(start), Number(end)));
}

/** Passes the secrets of a sync's own definition on to its output, and marks the definitions in that. */
export function secretCarrier(inherited: ReadonlySet<string>): (rendered: Rendered) => Rendered {
  const concerns = (it: Manifest): boolean => inherited.size > 0 || (it.hidden !== undefined && isDefinition(it));
  const widen = remembered((own: ReadonlySet<string>) => new Set([...own, ...inherited]));
  const carry = remembered((it: Manifest) => marked({ ...it, secrets: widen(it.secrets ?? inherited) }));
  return remembered((rendered: Rendered) => {
    const { manifests } = rendered;
    if (!manifests.some(concerns)) return rendered;
    return { ...rendered, manifests: manifests.map((it) => (concerns(it) ? carry(it) : it)) };
  });
}

/** What has not changed must stay the same object, or it would be hashed and planned again. */
function remembered<Key extends object, Value>(make: (key: Key) => Value): (key: Key) => Value {
  const made = new WeakMap<Key, Value>();
  return (key) => {
    const value = made.get(key) ?? make(key);
    made.set(key, value);
    return value;
  };
}

export function isDefinition({ kind, body }: Manifest): boolean {
  return kind === "ConfigMap" && textAt(body, "metadata", "labels", LABEL.definition) === "true";
}

function marked(manifest: Manifest): Manifest {
  const { body, hidden, secrets = [] } = manifest;
  const text = (isDefinition(manifest) && textAt(body, "data", DEFINITION_KEY)) || "";
  const spans = [...secrets].flatMap((secret) => {
    const start = secret === "" ? -1 : text.indexOf(secret);
    return start < 0 ? [] : `${start}-${start + secret.length}`;
  });
  if (spans.length === 0) return manifest;
  const mark = { metadata: { annotations: { [ANNOTATION.secretSpans]: spans.toSorted().join() } } };
  const shown = hidden && { hidden: { ...hidden, body: toMerged(hidden.body, mark) } };
  return { ...manifest, body: toMerged(body, mark), ...shown };
}
