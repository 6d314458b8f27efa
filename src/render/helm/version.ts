import { runProgram, type Confinement } from "../confine/program.ts";
import type { Workspace } from "../confine/workspace.ts";
import { failure } from "../failures.ts";

let known: string | undefined;

/** What makes helm ask the cluster. Without `--validate`, which Helm 4 refuses here, Helm 3 makes up the capabilities. */
export async function serverFlags(workspace: Workspace, subject: string, confinement: Confinement): Promise<string[]> {
  const args = ["version", "--short"];
  const version = known ?? String(await runProgram(workspace, { program: "helm", args, subject }, confinement)).trim();
  if (/\bv(2\.|3\.(\d|1[0-5])\.)/.test(version))
    throw failure("RendererUnavailable", subject, `this needs helm 3.16 or later, not ${version}. Upgrade it.`, true);
  known = version;
  return ["--dry-run=server", "--disable-openapi-validation", ...(version.startsWith("v3.") ? ["--validate"] : [])];
}
