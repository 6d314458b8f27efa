// Sentences for people, in which times and names stay typed, so that a terminal and the page can each show them their way.

import { escapeRegExp } from "es-toolkit";

export type Part =
  | string
  /** In the past, and shown as "5m ago". */
  | { readonly time: string }
  /** Shown by the reader's clock, to follow "at" or "until". */
  | { readonly at: string }
  | { readonly commit: string }
  | { readonly sync: string; readonly label: string }
  /** As `formatRef` prints it. With `hasLogs`, its logs are the place to look. */
  | { readonly object: string; readonly label?: string; readonly hasLogs?: boolean }
  | { readonly code: string };

export type Phrase = readonly Part[];

const TIMESTAMP = /(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d))/;

/** A tag for templates. `false` and `undefined` leave nothing. */
export function phrase(texts: TemplateStringsArray, ...parts: (Part | Phrase | false | undefined)[]): Phrase {
  return texts.flatMap((text, at) => [text, parts[at] || []].flat()).filter((part) => part !== "");
}

/** A stored message has its times as timestamps. */
export function withTimes(message: string): Phrase {
  return message
    .split(TIMESTAMP)
    .map((part, at) => (at % 2 === 1 && !Number.isNaN(Date.parse(part)) ? { at: part } : part));
}

/** The sentence, with the parts in the places where it has their names. */
export function withParts(sentence: Phrase, parts: ReadonlyMap<string, Part>): Phrase {
  if (parts.size === 0) return sentence;
  const names = new RegExp(`(?<![\\w-])(${[...parts.keys()].map(escapeRegExp).join("|")})(?![\\w-]|\\.\\w)`);
  return sentence.flatMap((it) =>
    typeof it === "string" ? it.split(names).map((text) => parts.get(text) ?? text) : it,
  );
}

/** "Jan 4, 18:40 UTC" */
export function clockTime(time: string): string {
  const form = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" } as const;
  return new Date(time).toLocaleString("en", { ...form, hourCycle: "h23" });
}
