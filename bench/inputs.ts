import { createHash } from "node:crypto";
import { range } from "es-toolkit";
import { configMap, crd, customResource, namespace, service } from "../test/harness/objects.ts";
import type { Changes } from "../test/harness/repo.ts";
import { workload } from "./workload.ts";

/** Gives a history, oldest commit first, with its manifests under `deploy`. `scale` shrinks counts for a trial. */
export type Input = (scale: (count: number) => number) => Changes[];

const GROUP = "bench.example.com";

/** 64 characters that compress no better than real content. */
const noise = (seed: string) => createHash("sha256").update(seed).digest("hex");

const fromRange = <T>(count: number, entry: (n: number) => [string, T]) => Object.fromEntries(range(count).map(entry));

const tenKilobytes = (n: number) =>
  configMap(
    `settings-${n}`,
    fromRange(125, (key) => [`setting-${key}`, noise(`${n}/${key}`)]),
  );

function megabyteCrd(n: number) {
  const field = (seed: string) => ({ type: "string", description: `Sets ${noise(seed)} for ${noise(`${seed}!`)}.` });
  const section = (s: number) => ({
    type: "object",
    properties: fromRange(70, (f) => [`field${f}`, field(`${n}/${s}/${f}`)]),
  });
  const definition = crd(`Large${n}`, GROUP);
  const spec = { type: "object", properties: fromRange(75, (s) => [`section${s}`, section(s)]) };
  definition.spec.versions[0].schema.openAPIV3Schema = { type: "object", properties: { spec } };
  return [definition, customResource(definition, "one", { section0: { field0: "set" } })];
}

function tenant(n: number) {
  const extra = { namespace: `tenant-${n}` };
  return [namespace(extra.namespace), configMap("settings", undefined, extra), service("web", extra)];
}

function kind(n: number) {
  const definition = crd(`Kind${n}`, `group${n % 20}.${GROUP}`);
  return [definition, ...range(5).map((item) => customResource(definition, `item-${item}`))];
}

const sourceFile = (n: number, version: string): [string, string] => [
  `src/${n % 50}/${Math.floor(n / 50) % 20}/file-${n}.txt`,
  range(8)
    .map((line) => noise(`${n}/${version}/${line}`))
    .join("\n"),
];

export const INPUTS: Record<string, Input> = {
  "big-file": (scale) => [{ "deploy/all.yaml": range(scale(2000)).map(tenKilobytes) }],
  "big-crds": (scale) => [fromRange(scale(10), (n) => [`deploy/crd-${n}.yaml`, megabyteCrd(n)])],
  namespaces: (scale) => [fromRange(scale(500), (n) => [`deploy/tenant-${n}.yaml`, tenant(n)])],
  kinds: (scale) => [fromRange(scale(200), (n) => [`deploy/kind-${n}.yaml`, kind(n)])],
  monorepo: (scale) => [
    fromRange(scale(50_000), (n) => sourceFile(n, "first")),
    ...range(scale(5000)).map((n) => Object.fromEntries([sourceFile(n, "second")])),
    { "deploy/apps.yaml": Object.values(workload(100)) },
  ],
};
