import type { KubeObject } from "./objects.ts";

export interface Status {
  phase?: string;
  revision?: string;
  attemptedRevision?: string;
  reason?: string;
  message?: string;
  lastResync?: string;
  heldId?: string;
  /** `status.json`, parsed. */
  detail?: any;
  labels: Record<string, string>;
  annotations: Record<string, string>;
  resourceVersion?: string;
  [key: string]: any;
}

export const statusRef = (namespace: string, sync: string) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: `${sync}-status`, namespace },
});

function parseDetail(json = "") {
  try {
    return JSON.parse(json);
  } catch {
    // Tests corrupt it on purpose, and then wait for its repair.
    return undefined;
  }
}

/** A missing ConfigMap reads as a status with no phase. */
export function toStatus(configMap?: KubeObject): Status {
  const { "status.json": json, ...data } = configMap?.data ?? {};
  const { labels = {}, annotations = {}, resourceVersion }: Record<string, any> = configMap?.metadata ?? {};
  return { ...data, detail: parseDetail(json), labels, annotations, resourceVersion };
}

export const hasReached = (status: Status, commit: string) => status.revision === commit && status.phase === "Synced";
