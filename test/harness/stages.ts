import { configMap } from "./objects.ts";
import type { Setpoint } from "./setpoint.ts";

/** A ConfigMap is as healthy as its `state` says, so that a test needs no workload. */
export const HEALTH = {
  healthRules: [
    { kind: "ConfigMap", current: "!has(data.state) || data.state == 'up'", failed: "data.state == 'crashed'" },
  ],
};

/** Each stage has a folder, and one ConfigMap in it, under its own name. */
export const stage = (name: string, more = {}) => ({ name, path: name, ...HEALTH, ...more });

export const release = (names: string[], version: string, state = "up") =>
  Object.fromEntries(names.map((name) => [`${name}/app.yaml`, configMap(name, { version, state })]));

export const versionOf = async (cluster, name: string) => (await cluster.get(configMap(name)))?.data.version;

export const command = (setpoint: Setpoint, line: string) =>
  setpoint.cli(...line.split(" "), "--config", setpoint.config);

/** It may be waiting for the next revision already. */
export const takes = (setpoint: Setpoint, name: string, commit: string) =>
  setpoint.until(`take ${commit}`, ({ revision }) => revision === commit, name);

export const waits = (setpoint: Setpoint, name: string, reason: string, commit?: string) =>
  setpoint.until(
    `wait with ${reason} for ${commit}`,
    (it) => it.reason === reason && (!commit || it.detail.waiting.awaited.revision === commit),
    name,
  );

export const CLOSED = [{ kind: "deny", schedule: "0 0 * * *", duration: "25h" }];
