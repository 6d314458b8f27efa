import { escapeRegExp } from "es-toolkit";

/** Only `*` is special in the pattern. It stands for any number of `character`, which is a regular expression. */
export function matchesWildcard(pattern: string, text: string, character = "."): boolean {
  return new RegExp(`^${pattern.split("*").map(escapeRegExp).join(`${character}*`)}$`).test(text);
}
