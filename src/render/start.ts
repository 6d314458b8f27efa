import { posix } from "node:path";
import type { Snapshot } from "../model/source.ts";
import { templateError, toolOf } from "./detect.ts";
import { failure } from "./failures.ts";
import { resolve, rootOf, unresolvedError } from "./resolve.ts";
import type { Target } from "./resolve.ts";

export type RendererName = "auto" | "plain" | "kustomize" | "helm";

/** The file or folder that `path` names. A kustomization file or Chart.yaml stands for its folder. */
export async function startOf(snapshot: Snapshot, path: string, renderer: RendererName): Promise<Target> {
  const start = await resolve(snapshot, rootOf(snapshot), path);
  if (typeof start === "string") throw unresolvedError(start, path, "correct `path`");
  if (start.type === "file" && renderer !== "plain" && toolOf(posix.basename(path))) {
    return startOf(snapshot, posix.dirname(path), renderer);
  }
  const error = await templateError(snapshot, start);
  if (error) throw error;
  if (start.type === "file" && renderer !== "auto" && renderer !== "plain") {
    throw failure("PathNotFound", path, `\`renderer: ${renderer}\` needs a folder. Correct \`path\`.`);
  }
  return start;
}
