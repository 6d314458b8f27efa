import type { Forges } from "../model/forge.ts";
import type { Settings } from "../settings/schema.ts";
import { forgeOf, type ForgeServer } from "../source/git/forge.ts";
import type { Part } from "../source/parts.ts";

/** Where the commits of a sync's repositories can be read. A server that gets commit statuses needs no second mention. */
export function forgesOf(parts: readonly Part[], { forges = [], notifications }: Settings): Forges | undefined {
  const told = (notifications?.targets ?? []).flatMap((target) =>
    (["github", "gitlab"] as const).flatMap((type): ForgeServer[] =>
      target[type] ? [{ type, url: target[type].url }] : [],
    ),
  );
  const found = parts.flatMap(({ name, repo }) => {
    const forge = forgeOf(repo, [...forges, ...told]);
    return forge ? [[name, forge] as const] : [];
  });
  return found.length > 0 ? Object.fromEntries(found) : undefined;
}
