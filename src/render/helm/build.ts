import { compact, isEqual, mapAsync, omit, union } from "es-toolkit";
import type { AgentOnlySettings } from "../../agent-only/settings.ts";
import { canonicalJson, digest, shortDigest } from "../../model/digest.ts";
import { textAt, valueAt, type Json } from "../../model/json.ts";
import { withoutVersion } from "../files/detect.ts";
import { join, type RepoEntry } from "../files/resolve.ts";
import { unfilledIn } from "../substitute/unfilled.ts";
import type { BuildResult, Output, StandIn, Tool, ToolContext, UsedChart } from "../tool.ts";
import type { Charts } from "./cluster.ts";
import { liveCounter } from "./counter.ts";
import { withCreatorAnnotations } from "./lookups.ts";
import { pack, unpack, type ChartRender, type StandInOutput } from "./memo.ts";
import { isExact, metadataOf } from "./metadata.ts";
import { isInCrds, type Printed } from "./printed.ts";
import {
  folderOf,
  placeOf,
  releaseOf,
  remotesOf,
  withCounter,
  withRangesResolved,
  type ChartSettings,
  type Release,
} from "./release.ts";
import { carriedOver, isFromRelease, refuseSpoiled } from "./released-variables.ts";
import { renderInCluster, renderOffline } from "./render.ts";
import { straysIn } from "./strays.ts";

export interface ChartSurroundings {
  /** Undefined for `setpoint render`. */
  readonly charts: Charts | undefined;
  readonly cacheDir: string;
  readonly agentOnly: AgentOnlySettings;
}

type Outputs = BuildResult[];

export function helmTool(settings: ChartSettings, surroundings: ChartSurroundings): Tool {
  const cluster = surroundings.charts;
  return async (folder, context) => {
    const name = (await cluster?.releaseName()) ?? settings.name;
    const release = await releaseOf(folder, { ...settings, name }, surroundings, context);
    const { selection, dependencies, layers } = release;
    const run = async (): Promise<Outputs> => {
      const metadata = typeof release.chart === "string" ? await metadataOf(context.snapshot, folder) : undefined;
      if (!context.isRoot && textAt(metadata, "type") === "library") return [];
      const { outputs, resolved } = await (cluster
        ? runInCluster(release, savedAs(folder, settings), cluster, context)
        : runOffline(release, context));
      const printed = outputs.filter((it) => "bytes" in it);
      const strays = metadata === undefined ? [] : await straysIn(folder.path, selection, printed);
      const unfilled = printed.flatMap(({ file, bytes }) => unfilledIn(bytes, "${", file, context.variables));
      return [...outputs, ...strays, ...unfilled, usedChart(release, resolved, metadata)];
    };
    // The selection lacks a lock file that .helmignore lists.
    const others = [
      release.chart,
      release.buildMetadata,
      dependencies,
      layers.map(({ id }) => id),
      context.variables?.version,
      await cluster?.version(),
      await Promise.all(remotesOf(release).map(release.signersOf)),
    ];
    return { selection, digest: shortDigest(JSON.stringify(others)), run };
  };
}

function savedAs({ type, path }: RepoEntry, { among }: ChartSettings): string {
  return join(among ? `$${among.name}` : "", type === "file" ? withoutVersion(path) : path);
}

interface Run {
  readonly outputs: Outputs;
  /** With a version for each range. */
  readonly resolved: Release;
}

/** `metadata` is the Chart.yaml of a chart in the repository. */
function usedChart(declared: Release, resolved: Release, metadata: Json | undefined): UsedChart {
  const folder = folderOf(resolved);
  if (typeof resolved.chart === "string") {
    const version = valueAt(metadata, "version") ?? "";
    const name = textAt(metadata, "name") ?? "";
    return { chart: { name, version: typeof version === "object" ? "" : String(version), folder } };
  }
  const { name, version } = resolved.chart;
  return {
    chart: { name, version, folder },
    ...(resolved.chart !== declared.chart && { resolved: { helm: { version } } }),
  };
}

async function runOffline(declared: Release, context: ToolContext): Promise<Run> {
  const { printed, standIn } = await renderOffline(declared, context);
  const { release } = await withRangesResolved({ ...declared, dependencies: [] }, {}, context);
  return { outputs: outputsOf(printed, release, standIn), resolved: release };
}

async function runInCluster(declared: Release, path: string, cluster: Charts, context: ToolContext): Promise<Run> {
  const bytes = await cluster.saved(path, context.fresh);
  const [stored, clusterId] = await Promise.all([unpack(bytes), cluster.id()]);
  // Guard: what a chart has looked up or drawn for one cluster does not follow its sync to another.
  const saved = stored?.cluster === clusterId ? stored : undefined;
  const known = context.fresh ? undefined : stored?.versions;
  const { release: resolved, versions } = await withRangesResolved(declared, known ?? {}, context);
  // The saved output does not say who had signed its charts.
  for (const remote of remotesOf(resolved)) if (await resolved.signersOf(remote)) await resolved.download(remote);
  const counter = resolved.options.counterInVersion
    ? (saved?.counter ?? (await counterOf(resolved, cluster, context)))
    : undefined;
  const release = withCounter(resolved, counter);
  const inputs = await inputsOf(release, await mapAsync(release.layers, async (it) => it.filledId?.()));
  const variables = isFromRelease(saved) ? context.variables : undefined;
  const isUnfilled = variables && saved?.inputs !== inputs && saved?.inputs === (await inputsOf(release, []));
  const earlier = saved && isUnfilled ? await carriedOver(saved, inputs, variables, context) : saved;
  const usable = earlier && (await withNewSecrets(earlier, release, context));
  const memo = await renderInCluster(release, inputs, usable, cluster, context);
  if (saved && variables && !context.fresh)
    await refuseSpoiled(saved.printed, memo.printed, variables, release.subject);
  for (const secret of memo.secrets) context.secrets.add(secret);
  const isSaved = memo === saved && isEqual(saved.versions ?? {}, versions);
  const save =
    bytes && isSaved ? bytes : await pack({ ...memo, versions, counter, cluster: clusterId }, release.subject);
  const changes =
    memo.standIn?.changes && (await withCreatorAnnotations({ ...memo, printed: memo.standIn.changes }, release));
  const standIn = memo.standIn && { ...memo.standIn, changes };
  const outputs = outputsOf(await withCreatorAnnotations(memo, release), release, standIn);
  return { outputs: [...outputs, { file: path, release: release.name, save }], resolved: release };
}

/** Only a render tells which objects to look at. */
async function counterOf(release: Release, cluster: Charts, context: ToolContext): Promise<string> {
  const { printed } = await renderInCluster(release, "", undefined, cluster, context);
  return liveCounter(printed, (it) => cluster.read(it, release.namespace));
}

/** Values that move from a ConfigMap to a Secret leave the output as it is, and make more of it secret. */
async function withNewSecrets(saved: ChartRender, { layers }: Release, { secrets }: ToolContext): Promise<ChartRender> {
  for (const layer of layers) if (layer.isSecret) await layer.read();
  const all = union(saved.secrets, [...secrets]).toSorted();
  return all.length === saved.secrets.length ? saved : { ...omit(saved, ["standIn"]), secrets: all };
}

/** An exact version stands for itself, so that a restart needs no chart repository. One such as 1.2 does not. */
async function inputsOf(release: Release, filledIds: readonly (string | undefined)[]): Promise<string> {
  const { name, namespace, chart, selection, layers, download } = release;
  const remotes = remotesOf(release);
  const floating = await Promise.all(remotes.filter((it) => !isExact(it)).map(download));
  const contents = floating.map((bytes) => digest(bytes).toString("hex"));
  const values = layers.map(({ id, path }, at) => [filledIds[at] ?? id, path]);
  // Each is there only if it is set, or the digests that were saved without it would change.
  const edits = compact([release.options.defaultValues === false && "no default values", release.buildMetadata]);
  return shortDigest(
    canonicalJson([name, namespace, chart, remotes, selection.digest(), contents, values, ...edits]),
    32,
  );
}

/** Names each template as a file under the chart's place. */
function outputsOf(printed: Printed, release: Release, standIn?: StandInOutput | null): Output[] {
  const words = new Set(standIn?.words);
  const standInOf = (path: string, bytes: Uint8Array): StandIn | undefined => {
    if (!standIn) return undefined;
    const { changes, retry } = standIn;
    const changed = changes?.[path];
    return { bytes: changes && (changed === undefined ? bytes : Buffer.from(changed)), words, retry };
  };
  return Object.entries(printed).flatMap(([path, text]) => {
    const file = join(placeOf(release), path.slice(path.indexOf("/") + 1));
    const bytes = Buffer.from(text);
    const chartPart = join(folderOf(release), isInCrds(path) ? "crds" : "templates");
    return /^(?!---$)[ \t]*[^#\s]/m.test(text) ? [{ file, bytes, chartPart, standIn: standInOf(path, bytes) }] : [];
  });
}
