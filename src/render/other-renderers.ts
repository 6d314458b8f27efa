import type { SyncError } from "../model/errors.ts";
import type { Snapshot } from "../model/source.ts";
import { failure } from "./failures.ts";
import { join } from "./resolve.ts";
import type { Target } from "./resolve.ts";

const CHART = "Chart.yaml";
const TOOLS_BY_FILE = new Map([
  ["kustomization.yaml", "Kustomize"],
  ["kustomization.yml", "Kustomize"],
  ["Kustomization", "Kustomize"],
  [CHART, "Helm"],
]);

export function toolOf(fileName: string): string | undefined {
  return TOOLS_BY_FILE.get(fileName);
}

export function needsTool(file: string, tool: string): SyncError {
  const plain = tool === "Helm" ? "" : " set `renderer: plain` to apply the files as they are,";
  const waysOut = `Commit its output,${plain} point \`path\` at plain manifests, or add the folder to \`exclude\`.`;
  return failure("RendererUnavailable", file, `this needs ${tool}, which Setpoint cannot run. ${waysOut}`);
}

/** The Chart.yaml whose `templates` folder holds `target`, if there is one. */
export async function chartAround(snapshot: Snapshot, target: Target): Promise<string | undefined> {
  for (let inner = target; inner.parent !== undefined; inner = inner.parent) {
    const { id, path } = inner.parent;
    if (inner.path === join(path, "templates") && (await snapshot.list(id)).has(CHART)) return join(path, CHART);
  }
  return undefined;
}
