import type { Lookup } from "../../model/charts.ts";
import { textAt, type Json } from "../../model/json.ts";
import { documentsIfYaml, splitDocuments } from "../reader.ts";
import type { Printed } from "./steady.ts";

/** For a search for each of many lookups, which would otherwise hold all their documents at once. */
export const ONE_BY_ONE = { concurrency: 1 };

/** The chart's own document for what it looked up. A namesake, such as a copy in its own namespace, is not that. */
export async function documentOf(
  { kind, namespace, name }: Pick<Lookup, "kind" | "namespace" | "name">,
  printed: Printed,
  releaseNamespace: string,
): Promise<{ file: string; text: string } | undefined> {
  if (name === "") return undefined;
  const isIt = (document: Json): boolean =>
    textAt(document, "kind") === kind &&
    textAt(document, "metadata", "name") === name &&
    ["", textAt(document, "metadata", "namespace") || releaseNamespace].includes(namespace);
  const mayBeIt = (text: string): boolean => text.includes(name) && text.includes(kind);
  for (const [file, all] of Object.entries(printed)) {
    for (const text of mayBeIt(all) ? splitDocuments(all) : [])
      if (mayBeIt(text) && (await documentsIfYaml(text)).some(isIt)) return { file, text };
  }
  return undefined;
}
