import type { Desired } from "../model/desired.ts";
import { SyncError } from "../model/errors.ts";
import { formatRef, keyOf, kindId, SECRET, type ObjectRef } from "../model/identity.ts";
import { textAt } from "../model/json.ts";
import { formatOrigin, type Manifest } from "../model/manifest.ts";
import { ANNOTATION } from "../model/names.ts";
import { contentOf } from "./body.ts";
import { tagOf } from "./digest.ts";
import { parseDuration } from "./duration.ts";
import { hashOf } from "./hash.ts";
import { markersOf, reconcileMode } from "./markers.ts";
import type { Locate } from "./placement.ts";

export type DesiredSet = ReadonlyMap<string, Desired>;

export interface Hashing {
  readonly setId: string;
  readonly secretKey: Uint8Array | undefined;
}

/** Objects of `previous` that were made with the same `hashing` are reused, so a commit hashes only what it changed. */
export function desiredSet(
  manifests: readonly Manifest[],
  locate: Locate,
  hashing: Hashing,
  previous: DesiredSet | undefined,
): DesiredSet {
  const set = new Map<string, Desired>();
  for (const manifest of manifests) {
    const ref = locate(manifest);
    const key = keyOf(ref);
    const twin = set.get(key);
    if (twin) throw duplicate(ref, twin.manifest, manifest);
    const known = previous?.get(key);
    const desired = known?.manifest === manifest ? known : describe(manifest, ref, key, hashing);
    set.set(desired.key, desired);
  }
  return set;
}

export function duplicate(ref: ObjectRef, first: Manifest, second: Manifest): SyncError {
  const places = `${formatOrigin(first.origin)} and ${formatOrigin(second.origin)}`;
  return new SyncError("DuplicateObject", `${formatRef(ref)} is declared twice, in ${places}. Remove one of them.`);
}

function describe(manifest: Manifest, ref: ObjectRef, key: string, { setId, secretKey }: Hashing): Desired {
  const markers = markersOf(manifest.body.metadata);
  const mode = reconcileMode(markers);
  if (!mode) throw invalid(manifest, ANNOTATION.reconcile, "on-change, create-only or ignore");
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
  throw invalid(manifest, ANNOTATION.reconcileInterval, '"0" or a duration from 100ms to 24d, such as 5m');
}

function invalid({ origin }: Manifest, annotation: string, expected: string): SyncError {
  return new SyncError("InvalidManifest", `${formatOrigin(origin)}: the annotation ${annotation} must be ${expected}.`);
}
