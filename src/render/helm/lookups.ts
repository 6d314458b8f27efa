import { difference, uniq } from "es-toolkit";
import type { Lookup } from "../../model/charts.ts";
import { textAt, type Json } from "../../model/json.ts";
import { hider, literalHider } from "../../plan/redact.ts";
import { readIfYaml, splitDocuments } from "../reader.ts";
import type { Printed } from "./steady.ts";

/** The chart's own document for what it looked up. A namesake, such as a copy in its own namespace, is not that. */
export function documentOf(
  { kind, namespace, name }: Pick<Lookup, "kind" | "namespace" | "name">,
  printed: Printed,
  releaseNamespace: string,
): { file: string; text: string } | undefined {
  if (name === "") return undefined;
  const isIt = (document: Json): boolean =>
    textAt(document, "kind") === kind &&
    textAt(document, "metadata", "name") === name &&
    ["", textAt(document, "metadata", "namespace") || releaseNamespace].includes(namespace);
  return Object.entries(printed)
    .flatMap(([file, all]) => splitDocuments(all).map((text) => ({ file, text })))
    .find(({ text }) => text.includes(name) && text.includes(kind) && readIfYaml(text).some(isIt));
}

/** Only these are kept with the output: a chart may list every Secret of the cluster. */
export function secretsShown(lookups: readonly Lookup[], printed: Printed): string[] {
  const text = Object.values(printed).join("\n");
  const found = uniq(lookups.flatMap(({ secrets }) => secrets));
  const plain = found.filter((it) => literalHider(new Set([it]))(text) !== text);
  // The search for disguises is too slow, and too eager, for all that a listing brings.
  const named = lookups.flatMap(({ name, secrets }) => (name === "" ? [] : secrets));
  return [...plain, ...disguisedIn(printed, difference(uniq(named), plain))];
}

/** A search of the whole output for each secret would block the process for seconds. */
function disguisedIn(printed: Printed, secrets: readonly string[]): string[] {
  if (secrets.length === 0) return [];
  const hideAny = hider(new Set(secrets));
  const documents = Object.values(printed).flatMap(splitDocuments);
  const suspects = documents.filter((it) => hideAny(it) !== it).join("\n");
  return secrets.filter((it) => hider(new Set([it]))(suspects) !== suspects);
}
