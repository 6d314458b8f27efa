import { difference, filterAsync } from "es-toolkit";
import { UsageError } from "../model/errors.ts";
import type { Manifest } from "../model/manifest.ts";
import { printable } from "../model/text.ts";
import { isAlike } from "../settings/output.ts";
import type { Carried } from "../tree/agent-settings.ts";
import { isDefinition } from "../secrets/definitions.ts";
import type { FoundSettings } from "../tree/foreign.ts";
import { lineOf, objectOf, outputOf, unhonouredBy, unreadNote, type Tree } from "../tree/tree.ts";
import type { DiffAction, SyncDiff } from "./result.ts";
import type { Subject } from "./subject.ts";

/** What `setpoint diff` is asked. */
export interface Request {
  readonly written: FoundSettings;
  /** False if they are one sync, given as flags, and not all that an agent has. */
  readonly isWhole: boolean;
  /** Shows only this sync and those below it. */
  readonly name: string | undefined;
  /** The sync that applies the settings, which is read whichever is shown. */
  readonly also?: string | undefined;
  /** The name of the agent that runs the settings, if it is known. */
  readonly agent?: string | undefined;
  /** The path of the settings file. */
  readonly file: string | undefined;
  readonly local: string | undefined;
  readonly warn: (message: string) => void;
}

export interface Review {
  /** The newest last. */
  readonly trees: readonly Tree[];
  readonly diffs: readonly SyncDiff[];
}

/** Whether something comes or goes that may only have moved, which takes the other syncs to tell. */
export function isInQuestion(diffs: readonly SyncDiff[], actions: readonly DiffAction[]): boolean {
  return diffs.some(({ change, objects }) => change === "removed" || objects.some((it) => actions.includes(it.action)));
}

/** Tells of settings in a sync's output that are wrong, or that change and were not followed. */
export function withCarried(
  diffs: readonly SyncDiff[],
  carried: Carried | undefined,
  isUnfollowed: boolean,
): SyncDiff[] {
  return diffs.map((diff) => {
    if (diff.sync !== carried?.sync) return diff;
    if (carried.settings instanceof UsageError) {
      const errors = carried.settings.message.split("\n").map((it) => printable(`The agent's settings: ${it}`));
      return { ...diff, errors: [...diff.errors, ...errors] };
    }
    const note = "It changes the agent's settings. To see what that does, pass the file that holds them as --config.";
    return isUnfollowed ? { ...diff, notes: [...diff.notes, note] } : diff;
  });
}

/** A job need not be able to read a sync whose files and settings the change does not touch. */
export async function unlessUntouched(diff: SyncDiff, trees: readonly Tree[], subject: Subject): Promise<SyncDiff> {
  const [old, fresh] = trees.map(({ nodes }) => nodes.get(diff.sync));
  const isUnread = [old, fresh].every((it) => it?.output instanceof Error);
  if (
    !isUnread ||
    !fresh?.settings ||
    !isAlike(old?.settings, fresh.settings) ||
    (await subject.covers(fresh.settings))
  )
    return diff;
  const notes = diff.errors.map((it) => `It is not under review, and cannot be read: ${it}`);
  return { ...diff, isLeftOut: true, notes, errors: [] };
}

/** Adds the names that its user knows it by, and what is not honoured without failing it. */
export function withLineage(diff: SyncDiff, trees: readonly Tree[]): SyncDiff {
  const [object, parentObject] = [diff.sync, diff.declaredBy].map((name = "") => {
    const node = trees.findLast(({ nodes }) => nodes.has(name))?.nodes.get(name);
    return node && objectOf(node);
  });
  const [was, now] = [trees.at(-2), trees.at(-1)].map((tree) => unhonouredBy(tree?.nodes.get(diff.sync)));
  // What was not honoured at the base either is no news.
  const notes = difference(now ?? [], was ?? []).map((it) => printable(`Not honoured: ${it}`));
  return {
    ...diff,
    object: object && printable(object),
    parentObject: parentObject && printable(parentObject),
    notes: [...diff.notes, ...notes],
  };
}

/** Tells of definitions that change, and whose syncs are not shown. */
export function withUnfollowed(diff: SyncDiff, trees: readonly Tree[]): SyncDiff {
  const isChanged = (it: Manifest): boolean =>
    diff.objects.some(({ kind, name }) => kind === it.kind && name === it.name);
  const notes = trees.flatMap(({ nodes, settings: { allowDefinitions, namespace } }) => {
    const node = nodes.get(diff.sync);
    const changed = outputOf(node)?.rendered.manifests.filter((it) => isDefinition(it) && isChanged(it)) ?? [];
    const [first] = changed.filter(
      (it) => !allowDefinitions || (it.namespace ?? node?.settings?.targetNamespace) !== namespace,
    );
    const why = allowDefinitions ? `the agent's namespace is ${namespace}` : "the settings lack `allowDefinitions`";
    return first ? [printable(`Definitions such as ${first.name} are not followed, since ${why}.`)] : [];
  });
  return { ...diff, notes: [...diff.notes, ...notes.slice(-1)] };
}

/** That a sync above it cannot be read is an error if the change under review may have come that way, and else a note. */
export async function withUnreadParent(diff: SyncDiff, trees: readonly Tree[], subject: Subject): Promise<SyncDiff> {
  const { sync, errors, notes } = diff;
  const names = trees.flatMap(({ nodes }) => lineOf(nodes, sync).map(({ name }) => name));
  const unread = names.find(
    (name) => name !== sync && trees.some(({ nodes }) => nodes.get(name)?.output instanceof Error),
  );
  if (unread === undefined) return diff;
  const above = trees.flatMap(({ nodes }) => lineOf(nodes, unread).flatMap(({ settings }) => settings ?? []));
  const isReviewed = (await filterAsync(above, (it) => subject.covers(it))).length > 0;
  const text = printable(unreadNote(unread));
  return isReviewed ? { ...diff, errors: [...errors, text] } : { ...diff, notes: [...notes, text] };
}
