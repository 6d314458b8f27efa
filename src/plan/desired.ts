import type { Desired } from "../model/desired.ts";
import { SyncError } from "../model/errors.ts";
import type { Hook, HookSet } from "../model/hooks.ts";
import { formatRef, keyOf, kindId, SECRET, type ObjectRef } from "../model/identity.ts";
import { textAt } from "../model/json.ts";
import { formatOrigin, type Manifest, type Skipped } from "../model/manifest.ts";
import { ANNOTATION } from "../model/names.ts";
import { contentOf } from "./body.ts";
import { rollsOut } from "./config-use.ts";
import { tagOf } from "./digest.ts";
import { parseDuration } from "./duration.ts";
import { hashOf } from "./hash.ts";
import { hookSpecOf, invalidAnnotation, isSkippedByArgo } from "./hook-markers.ts";
import { hookSet, rivalOf } from "./hook-set.ts";
import { markersOf, reconcileMode } from "./markers.ts";
import type { Locate } from "./placement.ts";
import { following } from "./plain-update.ts";
import { wantsRestart, withConfigDigest } from "./restart.ts";

/** The ordinary members, by key. Hooks stand apart, since nothing repairs them or asks after their health. */
export interface DesiredSet extends ReadonlyMap<string, Desired> {
  readonly hooks?: HookSet;
  /** The hooks that are never run. */
  readonly skipped?: readonly Skipped[];
}

export interface Hashing {
  readonly setId: string;
  readonly secretKey: Uint8Array | undefined;
  /** Whether workloads that do not say so themselves restart when their configuration changes. */
  readonly restart?: boolean;
}

interface Placed {
  readonly key: string;
  readonly ref: ObjectRef;
  readonly manifest: Manifest;
}

/** Objects of `previous` that were made with the same `hashing` are reused, so a commit hashes only what it changed. */
export function desiredSet(
  manifests: readonly Manifest[],
  locate: Locate,
  hashing: Hashing,
  previous: DesiredSet | undefined,
): DesiredSet {
  const ordinary: Placed[] = [];
  const hooks: Hook[] = [];
  const skipped: Skipped[] = [];
  for (const manifest of manifests) {
    const ref = locate(manifest);
    const placed = { key: keyOf(ref), ref, manifest };
    const spec = hookSpecOf(manifest);
    if (!spec) ordinary.push(placed);
    else if (spec.events.length > 0) hooks.push({ ...describe(placed, hashing), spec });
    else skipped.push({ file: manifest.origin.file, why: `${formatRef(ref)} is a hook that is never run` });
  }
  const set = membersOf(ordinary, hashing, previous);
  for (const hook of hooks) {
    const rival = rivalOf(hook, hooks, set);
    if (rival) throw duplicate(hook, hook.manifest, rival.manifest);
  }
  return Object.assign(set, { skipped }, hooks.length > 0 && { hooks: hookSet(hooks, ordinary, hashing.secretKey) });
}

function membersOf(
  placed: readonly Placed[],
  hashing: Hashing,
  previous: DesiredSet | undefined,
): Map<string, Desired> {
  const set = new Map<string, Desired>();
  const restarting = placed.filter(
    ({ ref, manifest }) => rollsOut(ref) && wantsRestart(manifest, hashing.restart ?? false),
  );
  const add = (it: Placed): void => {
    const known = previous?.get(it.key);
    const desired = known?.manifest === it.manifest ? known : following(known, describe(it, hashing));
    set.set(desired.key, desired);
  };
  for (const it of placed) {
    const twin = set.get(it.key);
    if (twin) throw duplicate(it.ref, twin.manifest, it.manifest);
    add(it);
  }
  for (const it of restarting)
    add({ ...it, manifest: withConfigDigest(it.manifest, it.ref.namespace, set, hashing.secretKey) });
  return set;
}

/** All that the sync may have in the cluster, and so must list and must not prune. */
export function withHooks(desired: DesiredSet): DesiredSet {
  if (!desired.hooks) return desired;
  return new Map<string, Desired>([...desired.hooks.all.map((hook) => [hook.key, hook] as const), ...desired]);
}

function duplicate(ref: ObjectRef, first: Manifest, second: Manifest): SyncError {
  const places = `${formatOrigin(first.origin)} and ${formatOrigin(second.origin)}`;
  return new SyncError("DuplicateObject", `${formatRef(ref)} is declared twice, in ${places}. Remove one of them.`);
}

function describe({ manifest, ref, key }: Placed, { setId, secretKey }: Hashing): Desired {
  const markers = markersOf(manifest.body.metadata);
  const mode = isSkippedByArgo(manifest.body) ? "ignore" : reconcileMode(markers);
  if (!mode) throw invalidAnnotation(manifest, ANNOTATION.reconcile, "on-change, create-only or ignore");
  if (!["true", "false", undefined].includes(markers[ANNOTATION.recreate]))
    throw invalidAnnotation(manifest, ANNOTATION.recreate, '"true" or "false"');
  const everyMs = reapplyInterval(manifest);
  const hash = hashOf(setId, ref, contentOf(manifest, ref.namespace), kindId(ref) === SECRET ? secretKey : undefined);
  return {
    group: ref.group,
    kind: ref.kind,
    namespace: ref.namespace,
    name: ref.name,
    key,
    manifest,
    hash,
    hashTag: tagOf(hash),
    markers,
    mode: mode === "always" && everyMs === 0 ? "on-change" : mode,
    reapplyEveryMs: mode === "always" || mode === "on-change" ? everyMs || undefined : undefined,
  };
}

function reapplyInterval(manifest: Manifest): number | undefined {
  const text = textAt(manifest.body, "metadata", "annotations", ANNOTATION.reconcileInterval);
  if (text === undefined) return undefined;
  const everyMs = parseDuration(text);
  if (everyMs !== undefined && (everyMs === 0 || (everyMs >= 100 && everyMs < 2 ** 31))) return everyMs;
  throw invalidAnnotation(manifest, ANNOTATION.reconcileInterval, '"0" or a duration from 100ms to 24d, such as 5m');
}
