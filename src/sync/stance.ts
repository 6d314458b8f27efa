import { isSuspended } from "../applyset/marks.ts";
import { keyOf } from "../model/identity.ts";
import type { Rendered } from "../model/manifest.ts";
import { locator } from "../plan/placement.ts";
import type { SyncParts } from "./parts.ts";
import type { Stance } from "./siblings.ts";

/** What a sync declares now. If its newest commit cannot be read: what it last declared, and what that commit's files say. */
export async function stanceOf(
  { session, settings, source, parent, enforcer }: SyncParts,
  notBeforeMs: number,
): Promise<Stance> {
  const refsOf = ({ manifests }: Rendered): Stance["refs"] => {
    const locate = locator(manifests, session.cluster.discovery.kind, settings.targetNamespace);
    return new Map(manifests.map(locate).map((ref) => [keyOf(ref), ref]));
  };
  await parent.ready().catch(() => undefined);
  const id = await source.peek(parent.controls.pin, notBeforeMs).catch(() => undefined);
  const loaded = id === undefined ? undefined : await source.load(id).catch(() => undefined);
  if (loaded)
    return {
      sync: settings.name,
      refs: refsOf(loaded.rendered),
      brokenTexts: [],
      mayYield: !isSuspended(parent.controls),
    };
  const brokenTexts = id === undefined ? [] : await source.texts(id).catch(() => []);
  return { sync: settings.name, refs: enforcer.desired, brokenTexts, mayYield: false };
}
