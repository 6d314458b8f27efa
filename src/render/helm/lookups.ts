import type { Lookup } from "../../model/charts.ts";
import { textAt } from "../../model/json.ts";
import { hider } from "../../plan/redact.ts";
import { readIfYaml, splitDocuments } from "../reader.ts";
import type { Printed } from "./steady.ts";

/** Whether the chart prints the very object that it looked up, and not a namesake such as a copy in its own namespace. */
export function isDeclared({ kind, namespace, name }: Lookup, printed: Printed, releaseNamespace: string): boolean {
  if (name === "") return false;
  return Object.values(printed)
    .flatMap(splitDocuments)
    .flatMap((text) => (text.includes(name) && text.includes(kind) ? readIfYaml(text) : []))
    .some(
      (it) =>
        textAt(it, "kind") === kind &&
        textAt(it, "metadata", "name") === name &&
        ["", textAt(it, "metadata", "namespace") || releaseNamespace].includes(namespace),
    );
}

/** Only these are kept with the output: a chart may list every Secret of the cluster. */
export function secretsShown(lookups: readonly Lookup[], printed: Printed): string[] {
  const text = Object.values(printed).join("\n");
  const found = new Set(lookups.flatMap(({ secrets }) => secrets));
  return [...found].filter((secret) => hider(new Set([secret]))(text) !== text);
}
