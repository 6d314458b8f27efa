import type { Phrase } from "../../model/phrase.ts";
import type { Named } from "../names.ts";
import type { SyncView } from "../view.ts";

export type Tone = "good" | "busy" | "warn" | "bad" | "calm";

/** One thing that a person should know of a sync. The page and the commands lay it out, and add no word of their own. */
export interface Notice {
  /** A sync has at most one notice on each. */
  readonly topic: Topic;
  readonly tone: Tone;
  readonly title: string;
  readonly paragraphs: readonly Phrase[];
  readonly list?: List | undefined;
  /** What answers it. */
  readonly steps: readonly Step[];
  /** It asks for nobody, and so comes after the rest. */
  readonly isAside?: boolean | undefined;
}

export type Topic =
  | "agent"
  | "orphan"
  | "suspension"
  | "wait"
  | "outage"
  | "errors"
  | "health"
  | "plan"
  | "held"
  | "withheld"
  | "leaving"
  | "drift"
  | "pin"
  | "unsupported"
  | "passedOver"
  | "skipped"
  | "ignored"
  | "leftOut"
  | "retained";

export interface List {
  readonly items: readonly Item[];
  /** How many more there are, for which the status has no room. */
  readonly unlisted: number;
  /** The tag of the items' objects among the members. */
  readonly mark?: string | undefined;
}

export interface Item {
  readonly text: Phrase;
  /** The member that it is about, as `formatRef` prints it. */
  readonly object?: string | undefined;
  /** What a plan does to the member, or what an approval does other than delete it. */
  readonly action?: string | undefined;
  /** The reason of an error. */
  readonly code?: string | undefined;
}

/** Something to do next. Each but `findAgent` is the command of that name. */
export interface Step {
  readonly verb: Verb;
  readonly args: readonly string[];
  readonly why: string;
}

/** The most pressing first. */
export const VERBS = [
  "findAgent",
  "logs",
  "events",
  "rollback",
  "resume",
  "approve",
  "resync",
  "history",
  "status",
  "promote",
  "pin",
  "unpin",
  "remove",
] as const;
export type Verb = (typeof VERBS)[number];

/** What notices are made from. The view's lists are whole. */
export interface Situation extends SyncView {
  /** Every sync of the namespace. Only a wait for one that does not exist asks for them. */
  readonly known: () => readonly Named[];
}

export function step(verb: Verb, args: readonly string[], why: string): Step {
  return { verb, args, why };
}

export function listOf(items: readonly Item[], total = 0, mark?: string): List {
  return { items, unlisted: Math.max(0, total - items.length), mark };
}

export function sizeOf({ items, unlisted }: List): number {
  return items.length + unlisted;
}
