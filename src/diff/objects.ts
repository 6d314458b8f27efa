// Compares the objects of one sync in two renders.

import { isEqual, union } from "es-toolkit";
import type { DesiredSet } from "../desired/desired.ts";
import { leftBehind, predictedBy, releasesIn } from "../hooks/deletion-plan.ts";
import type { Desired } from "../model/desired.ts";
import { keyOf, type ObjectRef } from "../model/identity.ts";
import { objectAt, type JsonObject } from "../model/json.ts";
import { contentOf } from "../objects/body.ts";
import { withOldRandomValues } from "../render/helm/random-values.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { fateOf } from "./changes.ts";
import { deleteHookFinding, withoutNoise, type Finding } from "./finding.ts";
import type { Side } from "./sides.ts";

/** By the key of an object, the syncs that declare it on each side. */
export type Owners = Readonly<Record<"was" | "now", ReadonlyMap<string, readonly Side[]>>>;

export interface Found extends Finding {
  /** As the base has it, and the other sync that has it there. */
  readonly was: Desired | undefined;
  readonly giver?: Side | undefined;
}

/** `again` is a second render of `fresh`. */
export function compareObjects(
  old: Pick<Side, "settings" | "objects"> | undefined,
  fresh: Pick<Side, "settings" | "objects"> | undefined,
  again: DesiredSet | undefined,
  owners: Owners,
): Found[] {
  const isMoved = old && fresh && old.settings.targetNamespace !== fresh.settings.targetNamespace;
  // Only a cluster could tell whether a custom kind has namespaces, so none is shown that Git does not name.
  const refOf = ({ group, kind, name, namespace, manifest }: Desired): ObjectRef => ({
    group,
    kind,
    name,
    namespace: isMoved ? namespace : (manifest.namespace ?? ""),
  });
  const keys = union([...(old?.objects.keys() ?? [])], [...(fresh?.objects.keys() ?? [])]);
  return keys.flatMap((key): Found[] => {
    const [own, is] = [old?.objects.get(key), fresh?.objects.get(key)];
    if (!is) return old && own ? [leaving(own, refOf(own), (fresh ?? old).settings, !fresh, owners)] : [];
    if (own?.hash === is.hash) return [];
    const ref = refOf(is);
    const rival = own ? undefined : owners.now.get(key)?.find((it) => it !== fresh);
    const giver = own || rival ? undefined : owners.was.get(key)?.[0];
    const was = own ?? giver?.objects.get(key);
    const [before, first, second] = [was, is, again?.get(key) ?? is].map((it) => it && shownOf(it, ref));
    const found = { ref, manifest: is.manifest, was, giver };
    const clash = rival && `the sync ${rival.node.name} declares it too, so one of the two would fail`;
    if (!was) return [{ ...found, action: "create", reason: clash, after: first }];
    const after = objectAt(withOldRandomValues(before, first, second));
    const sides = isEqual(before, after) ? undefined : { before, after };
    if (giver)
      return [{ ...found, ...sides, action: "adopt", reason: `it moves here from the sync ${giver.node.name}` }];
    return sides ? [{ ...found, ...sides, action: "update" }] : [];
  });
}

function leaving(was: Desired, ref: ObjectRef, settings: SyncSettings, isRemoved: boolean, owners: Owners): Found {
  const taker = owners.now.get(keyOf(was))?.[0];
  if (taker) return { ref, was, action: "leave", reason: `left for the sync ${taker.node.name} to take over` };
  const fate = fateOf(was, settings, isRemoved);
  return { ref, was, ...fate, before: fate.action === "prune" ? shownOf(was, ref) : undefined };
}

export function deleteHooksOf(old: Side, fresh: Side | undefined, findings: readonly Found[]): Found[] {
  if (!old.placed.deleteHooks?.length) return [];
  const saved = releasesIn(old.placed, old.output.rendered.charts);
  const left = fresh ? leftBehind(saved, fresh.placed, fresh.output.rendered.charts) : saved.hooked;
  const ends = new Map(findings.map(({ was, action }) => [was?.key, action]));
  return predictedBy(left, (key) => ends.get(key)).map((it) => ({ ...deleteHookFinding(it), was: undefined }));
}

function shownOf({ manifest }: Desired, { namespace }: ObjectRef): JsonObject {
  return withoutNoise(contentOf(manifest, namespace));
}
