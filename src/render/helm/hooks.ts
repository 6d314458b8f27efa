import { isObject, objectAt, textAt, type Json, type JsonObject } from "../../model/json.ts";
import { ANNOTATION } from "../../model/names.ts";
import { toYaml } from "../print.ts";
import { readDocuments, splitDocuments } from "../reader.ts";

const HOOK = "helm.sh/hook";

/** Every render is an install, so only install hooks stay, as members that are marked to behave as under Helm. */
export function settleHook(document: Json): JsonObject[] {
  if (!isObject(document)) return [];
  const hook = textAt(document, "metadata", "annotations", HOOK);
  if (hook === undefined) return [document];
  const runsOn = (event: string): boolean => new RegExp(`(^|,)\\s*(pre|post)-${event}\\s*(,|$)`, "i").test(hook);
  if (!runsOn("install")) return [];
  // The server refuses to change a Job or a Pod, and Helm never changes a hook that is only for installs.
  const isMadeOnce = document.kind === "Job" || document.kind === "Pod" || !runsOn("upgrade");
  const metadata = objectAt(document, "metadata");
  const annotations = {
    ...(isMadeOnce && { [ANNOTATION.reconcile]: "create-only" }),
    // Charts leave such a Secret out once `lookup` finds it, and count on Helm to keep it.
    ...(document.kind === "Secret" && { [ANNOTATION.deletionPolicy]: "abandon" }),
    ...objectAt(metadata, "annotations"),
  };
  const name = metadata.name ?? textAt(metadata, "generateName")?.replace(/[-.]+$/, "");
  return [{ ...document, metadata: { ...metadata, name, annotations } }];
}

/** `text` is what helm printed, itself or through kustomize. */
export function withHooksSettled(text: string, file: string): string {
  if (!text.includes(HOOK)) return text;
  const settle = (part: string): string =>
    part.includes(HOOK) ? `---\n${toYaml(readDocuments(part, file).flatMap(settleHook))}` : part;
  return splitDocuments(text).map(settle).join("");
}
