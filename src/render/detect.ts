import type { SyncError } from "../model/errors.ts";
import type { Snapshot } from "../model/source.ts";
import { failure } from "./failures.ts";
import { join } from "./resolve.ts";
import type { Target } from "./resolve.ts";

export type ToolName = "kustomize" | "helm";

export const KUSTOMIZATION_FILES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const CHART = "Chart.yaml";

export function toolOf(fileName: string): ToolName | undefined {
  if (KUSTOMIZATION_FILES.includes(fileName)) return "kustomize";
  return fileName === CHART ? "helm" : undefined;
}

/** A kustomization wins over a chart in the same folder, which it may well inflate. */
export function toolFor(fileNames: readonly string[]): ToolName | undefined {
  const tools = fileNames.map(toolOf);
  return (["kustomize", "helm"] as const).find((tool) => tools.includes(tool));
}

/** Refuses a file or folder in a chart's `templates`. */
export async function templateError(snapshot: Snapshot, target: Target): Promise<SyncError | undefined> {
  for (let inner = target; inner.parent !== undefined; inner = inner.parent) {
    const { id, path } = inner.parent;
    if (inner.path !== join(path, "templates") || !(await snapshot.list(id)).has(CHART)) continue;
    const waysOut = "Point `path` at the chart, with `renderer: auto` or `helm`, or add the folder to `exclude`.";
    return failure("RendererUnavailable", join(path, CHART), `only Helm can read this chart's templates. ${waysOut}`);
  }
  return undefined;
}
