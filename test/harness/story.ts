import { expect } from "vitest";
import type { Cluster } from "./cluster.ts";
import { configMap, type KubeObject } from "./objects.ts";
import type { Setpoint } from "./setpoint.ts";

export const PART_OF = "applyset.kubernetes.io/part-of";

/** Stays in Git, so that the render is never empty. */
export const anchor = { "anchor.yaml": configMap("anchor") };

export const marked = (policy: string) => ({ annotations: { "setpoint.dev/deletion-policy": policy } });

export const configMaps = (count: number) => Array.from({ length: count }, (_, index) => configMap(`item-${index}`));

/** Runs `setpoint sync`, expects this exit code, and gives the status of the sync `app`. */
export async function synced(setpoint: Setpoint, code = 0, ...names: string[]) {
  const result = await setpoint.sync(...names);
  expect(result.code, result.stdout + result.stderr).toBe(code);
  return setpoint.status();
}

export async function approveAndSync(setpoint: Setpoint, code = 0) {
  await setpoint.annotate({ "setpoint.dev/approve-prune": (await setpoint.status()).heldId! });
  return synced(setpoint, code);
}

/** What has become of each object: `gone` (or going), a `member` of some set, or `free`. */
export function fates(cluster: Cluster, ...objects: KubeObject[]) {
  const fate = async (object: KubeObject) => {
    const metadata = (await cluster.get(object))?.metadata;
    if (!metadata || metadata.deletionTimestamp) return "gone";
    return metadata.labels?.[PART_OF] ? "member" : "free";
  };
  return Promise.all(objects.map(fate));
}

export const uidOf = async (cluster: Cluster, object: KubeObject) => (await cluster.get(object))!.metadata.uid;
