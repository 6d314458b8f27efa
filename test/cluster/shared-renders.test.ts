import { expect } from "../harness/fixtures.ts";
import { configMap, namespace, secret } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";
import { countRuns, kustomization, replaceProgram } from "../harness/renderers.ts";
import { scratchDir } from "../harness/processes.ts";
import { readFileSync } from "node:fs";

const chart = (name: string, ...templates: string[]) => ({
  [`${name}/Chart.yaml`]: { apiVersion: "v2", name, version: "1.0.0" },
  ...Object.fromEntries(templates.map((it, at) => [`${name}/templates/${at}.yaml`, it])),
});
const printing = (kind: string, name: string, value: string) =>
  `{apiVersion: v1, kind: ${kind}, metadata: {name: ${name}}, ${kind === "Secret" ? "stringData" : "data"}: {value: "${value}"}}`;
const HUB = [{ name: "hub" }];

function countTemplates(setpoint) {
  const log = `${scratchDir("runs")}/log`;
  replaceProgram(setpoint, "helm", `echo "$@" >> '${log}'; exec helm "$@"`);
  return (name: string) => readFileSync(log, "utf8").match(new RegExp(`^template .*/${name}$`, "gm"))?.length;
}

test("each program runs once for three clusters, and not again for one that comes later", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
  ns,
}) => {
  const generator = {
    repo: repo.url,
    clusters: {},
    folders: ["*"],
    targetNamespace: ns,
    interval: "200ms",
    jsonnet: {},
    substitute: { vars: { HERE: "{{cluster}}" } },
  };
  setpoint.configure([], { clusters: HUB, generators: [generator] });
  await cluster.apply(east.secret());
  const [kustomize, jsonnet, helm] = [
    countRuns(setpoint, "kustomize"),
    countRuns(setpoint, "jsonnet"),
    countTemplates(setpoint),
  ];
  const first = await repo.commit({
    "overlay/kustomization.yaml": kustomization({ resources: ["a.yaml"] }),
    "overlay/a.yaml": configMap("overlay", { value: "${HERE}" }),
    "code/main.jsonnet": JSON.stringify(configMap("code")),
    ...chart("plain", printing("ConfigMap", "{{ .Release.Name }}", "{{ .Capabilities.KubeVersion.Major }}")),
    ...chart("unused", printing("ConfigMap", "unused", "{{ if .Values.on }}{{ randAlpha 9 }}{{ end }}")),
  });
  const reach = async (commit: string, ...clusters: string[]) => {
    for (const folder of ["overlay", "code", "plain", "unused"])
      for (const it of clusters) await setpoint.reaches(commit, `${folder}--${it}`);
  };
  const runs = () => [kustomize(), jsonnet(), helm("plain"), helm("unused")];
  await setpoint.start();
  await reach(first, "hub", "east");
  await cluster.apply(west.secret());
  await reach(first, "west");
  expect(runs()).toEqual([1, 1, 1, 2]);
  for (const [name, it] of Object.entries({ hub: cluster, east: east.cluster, west: west.cluster })) {
    expect((await it.get(configMap("overlay")))!.data.value).toBe(name);
    expect((await it.get(configMap("plain")))!.data.value).toBe("1");
  }

  await reach(await repo.commit({ "overlay/a.yaml": configMap("overlay") }), "hub", "east", "west");
  expect(runs()).toEqual([2, 1, 1, 2]);
});

test("what a chart looks up or draws stays in its cluster, also when its sync moves", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
  ns,
}) => {
  const files = {
    ...chart("draws", printing("Secret", "drawn", "{{ randAlphaNum 20 }}")),
    ...chart("looks", printing("Secret", "seen", `{{ (lookup "v1" "Secret" "${ns}" "local").data.value | b64dec }}`)),
  };
  const places = { hub: cluster, east: east.cluster, west: west.cluster };
  for (const [name, it] of Object.entries(places))
    for (const object of [namespace(ns), secret("local", { value: `of-${name}` })]) await it.apply(object);
  const valueIn = async (place: string, name: string) => atob((await places[place].get(secret(name)))!.data.value);
  await cluster.apply(east.secret({ used: "true" }));
  await cluster.apply(west.secret());
  const generator = {
    repo: repo.url,
    clusters: { matchLabels: { used: "true" } },
    folders: ["*"],
    targetNamespace: ns,
  };
  setpoint.configure([], { clusters: [{ name: "hub", labels: { used: "true" } }], generators: [generator] });
  const commit = await repo.commit(files);
  expect(await setpoint.sync()).toMatchObject({ code: 0 });
  expect([await valueIn("hub", "seen"), await valueIn("east", "seen")]).toEqual(["of-hub", "of-east"]);
  const drawn = await valueIn("east", "drawn");
  expect(await valueIn("hub", "drawn")).not.toBe(drawn);
  await setpoint.sync();
  expect(await valueIn("east", "drawn")).toBe(drawn);

  await cluster.apply(west.secret({ used: "true" }, { called: "east" }));
  await cluster.delete(west.secret());
  await setpoint.start();
  for (const name of ["drawn", "seen"]) await expect.poll(() => west.cluster.get(secret(name))).toBeDefined();
  await setpoint.until("apply", ({ attemptedRevision }) => attemptedRevision === commit, "draws--east");
  expect(await valueIn("west", "seen")).toBe("of-west");
  expect(await valueIn("west", "drawn")).not.toBe(drawn);
});
