import type { Lookup } from "../../model/charts.ts";
import { textAt, type Json } from "../../model/json.ts";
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
