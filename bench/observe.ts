import { createInterface } from "node:readline";
import { bodyOf, resourcePath } from "../test/harness/api.ts";
import type { KubeObject } from "../test/harness/objects.ts";
import type { Stage } from "../test/harness/stage.ts";
import { toStatus } from "../test/harness/status.ts";

const DEADLINE_SECONDS = 900;

/**
 * Watches ConfigMaps, as polling would blur the timing and load the server.
 * The watch is open on return, and `at` gives the moment of the first later change that `matches`.
 */
export async function observe(
  { cluster, setpoint }: Stage,
  { namespace, name }: { namespace?: string; name?: string },
  matches: (configMap: KubeObject) => boolean,
) {
  const fieldSelector = name ? `metadata.name=${name}` : "";
  const path = `${resourcePath("v1", "configmaps", namespace)}?fieldSelector=${fieldSelector}`;
  // On this etcd, a watch that names no version can fail while it waits for the server's cache.
  const { resourceVersion } = bodyOf(await cluster.api.send("GET", `${path}&limit=1`)).metadata;
  const query = `watch=true&resourceVersion=${resourceVersion}&timeoutSeconds=${DEADLINE_SECONDS}`;
  const stream = await cluster.api.open("GET", `${path}&${query}`);

  async function firstMatch() {
    for await (const line of createInterface(stream)) {
      const { type, object } = JSON.parse(line);
      if (type === "ERROR") throw new Error(`The watch on ${path} failed: ${object.message}`);
      if (matches(object)) return performance.now();
    }
    throw new Error(`The watch on ${path} ended first:\n${setpoint.output().slice(-2000)}`);
  }
  const at = firstMatch().finally(() => stream.destroy());
  // A failure is reported where `at` is awaited, which may be later than it happens.
  at.catch(() => {});
  return { at };
}

/** Waits until each of the syncs has reported a commit other than `previous` as Synced. */
export function observeSynced(stage: Stage, syncs: string[], previous?: string) {
  const pending = new Set(syncs.map((sync) => stage.setpoint.statusRef(sync).metadata.name));
  const name = syncs.length === 1 ? [...pending][0] : undefined;
  return observe(stage, { namespace: stage.setpoint.namespace, name }, (configMap) => {
    const status = toStatus(configMap);
    if (status.phase === "Failed") throw new Error(`${configMap.metadata.name} is Failed: ${status.message}`);
    if (status.phase === "Synced" && status.revision !== previous) {
      pending.delete(configMap.metadata.name);
    }
    return pending.size === 0;
  });
}
