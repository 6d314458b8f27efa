import type { Json } from "../../model/json.ts";
import { failure } from "../failures.ts";
import { textsAt } from "./references.ts";

export interface ChartReferences {
  readonly valuesFiles: readonly string[];
  /** Where the chart is, or is downloaded to. */
  readonly folders: readonly string[];
  /** Where helm is told to keep its own files. */
  readonly settingsFolders: readonly string[];
  readonly isFetched: boolean;
}

/** For an entry of `helmCharts`, or of its predecessor `helmChartInflationGenerator`. */
export function chartReferences(chart: Json, globals: Json, file: string): ChartReferences {
  const names = textsAt(chart, "name", "chartName");
  const versions = textsAt(chart, "version", "chartVersion");
  // kustomize passes these to helm as bare arguments, and joins them into paths.
  if ([...names, ...versions, ...textsAt(chart, "releaseName")].some((it) => /^-|(^|\/)\.\.(\/|$)/.test(it))) {
    throw failure(
      "RenderFailed",
      file,
      `a chart's name, version or release starts with "-" or holds "..". Correct it.`,
    );
  }
  if (textsAt(chart, "additionalValuesFiles").some((path) => path.includes(",")))
    throw failure("RenderFailed", file, "a values file's path holds a comma, at which helm would split it. Rename it.");
  const homes = textsAt(globals, "chartHome");
  const folders = names.flatMap((name) => [name, ...versions.map((version) => `${name}-${version}`)]);
  return {
    valuesFiles: textsAt(chart, "valuesFile", "additionalValuesFiles", "values"),
    folders: (homes.length > 0 ? homes : ["charts"]).flatMap((home) => folders.map((folder) => `${home}/${folder}`)),
    settingsFolders: textsAt(globals, "configHome", "helmHome").map((home) => `${home}/helm`),
    isFetched: textsAt(chart, "repo", "chartRepoUrl").length > 0,
  };
}
