import valid from "semver/functions/valid.js";
import type { Confinement } from "../confine/program.ts";
import type { Dependency } from "./metadata.ts";
import { versionIn } from "./pull.ts";
import type { Release } from "./stage.ts";

/** The version that each range was resolved to, by its repository, chart and text. */
export type Versions = Readonly<Record<string, string>>;

export function isExact({ version }: Dependency): boolean {
  return valid(version) !== null;
}

/** Without the `known` versions, a restart would be an upgrade that no window, dependency or pin holds back. */
export async function withRangesResolved(
  release: Release,
  known: Versions,
  confinement: Confinement,
): Promise<{ release: Release; versions: Versions }> {
  const versions: Record<string, string> = {};
  const resolved = async (wanted: Dependency): Promise<Dependency> => {
    if (isExact(wanted)) return wanted;
    const key = JSON.stringify([wanted.repository, wanted.name, wanted.version]);
    const version = known[key] ?? (await versionIn(await release.download(wanted), wanted, confinement));
    versions[key] = version;
    return { ...wanted, version };
  };
  const chart = typeof release.chart === "string" ? release.chart : await resolved(release.chart);
  const supplies = await Promise.all(
    release.supplies.map(async (it) => ("remote" in it ? { ...it, remote: await resolved(it.remote) } : it)),
  );
  return { release: { ...release, chart, supplies }, versions };
}
