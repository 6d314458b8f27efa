// A status names syncs and copies as Setpoint does. People know them by their Flux or Argo CD objects.

import { cloneDeepWith } from "es-toolkit";
import { withOriginals } from "../model/originals.ts";
import { typedName, type Named } from "./names.ts";

const DECLARED_NAME = /(?<![\w-])[a-z\d-]+-(?:ks|hr|app|set)-[\da-f]{8}(?![\w-])/g;
/** These link one status to another. */
const LINKS = new Set<unknown>(["name", "parent", "dependsOn", "readiness", "sync", "args", "rest"]);

export type Lookup = (sync: string) => Named | undefined;

/** Each name in the result is one word, which every command takes. */
export function readableText(text: string, find: Lookup): string {
  return withOriginals(text).replaceAll(DECLARED_NAME, (name) => typedName(find(name) ?? { name }));
}

/** The same for every text in it. */
export function readable<T>(value: T, find: Lookup): T {
  return cloneDeepWith(value, (it: unknown, key) => {
    if (LINKS.has(key)) return it;
    return typeof it === "string" ? readableText(it, find) : undefined;
  });
}

export function lookupIn(known: readonly Named[]): Lookup {
  const byName = new Map(known.map((it) => [it.name, it]));
  return (name) => byName.get(name);
}
