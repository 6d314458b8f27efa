import { syncNameOf, type Copy } from "../../model/interpreted.ts";
import type { JsonObject } from "../../model/json.ts";
import { waveOf } from "../../objects/stages.ts";
import type { Config } from "../../render/argocd/config.ts";
import { given } from "../../render/argocd/options.ts";
import type { Surroundings } from "../translation.ts";

/** An ApplicationSet makes all its Applications at once. */
export function waveOfCopy({ object, above }: Copy): number {
  return above.at(-1)?.kind === "ApplicationSet" ? 0 : (waveOf(object.metadata) ?? 0);
}

/**
 * If Applications have a health, Argo CD creates or changes one only once those of earlier waves are healthy. From then
 * on it follows its source whatever they do, which `dependsOn` would not let it.
 */
export function orderAmongSiblings(copy: Copy, { awaitsApplications }: Config, { all }: Surroundings): JsonObject {
  if (!awaitsApplications) return {};
  const wave = waveOfCopy(copy);
  const earlier = all("Application.argoproj.io").filter(
    (it) => it.parent === copy.parent && !it.isRoot && waveOfCopy(it) < wave,
  );
  return given({ startAfter: earlier.map(({ ref }) => syncNameOf(ref)).toSorted() });
}
