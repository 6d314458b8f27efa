import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { chart } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import { helmIn } from "../harness/helm.ts";
import { configMap, crd } from "../harness/objects.ts";
import { run, scratchDir } from "../harness/processes.ts";
import { kustomization } from "../harness/renderers.ts";
import { toYaml } from "../harness/repo.ts";

const LOCAL_CONFIG = "config.kubernetes.io/local-config";
const marked = (name, value: unknown = "true") => configMap(name, {}, { annotations: { [LOCAL_CONFIG]: value } });
const namesIn = (text) => text.match(/(?<=^ {2}name: ).+/gm);

test("every renderer leaves out the local config that kustomize does, and lists it", async ({
  repo,
  setpoint,
  controlPlane,
}) => {
  const objects = [...["true", true, "false", "False", "", null].map((it, n) => marked(`c${n}`, it)), configMap("d")];
  const cwd = scratchDir("oracle");
  writeFileSync(join(cwd, "a.yaml"), toYaml(objects));
  writeFileSync(join(cwd, "kustomization.yaml"), "resources: [a.yaml]");
  const kept = namesIn(await run(controlPlane.tools.kustomize, ["build"], { cwd }));
  expect(kept).toEqual(["c2", "d"]);

  await repo.commit({
    "plain/a.yaml": objects,
    "list/a.yaml": { apiVersion: "v1", kind: "List", items: objects },
    "kustomize/a.yaml": objects,
    "kustomize/kustomization.yaml": kustomization({ resources: ["a.yaml"] }),
    ...chart("helm", { "a.yaml": objects }),
  });
  for (const path of ["plain", "list", "kustomize", "helm"]) {
    setpoint.configure({ path });
    const { stdout, stderr } = await setpoint.render();
    expect(namesIn(stdout), path).toEqual(kept);
    expect(stderr.match(/(?<=a\.yaml \(ConfigMap )\w+(?= is local config)/g), path).toEqual([
      "c0",
      "c1",
      "c3",
      "c4",
      "c5",
    ]);
  }
});

test("local config that a patch makes an ordinary object is not listed", async ({ repo, setpoint }) => {
  await repo.commit({
    "a.yaml": marked("a"),
    "kustomization.yaml": kustomization({
      resources: ["a.yaml"],
      namePrefix: "prod-",
      patches: [{ patch: toYaml(marked("a", "false")) }],
    }),
  });
  const { stdout, stderr } = await setpoint.render();
  expect([namesIn(stdout), stderr]).toEqual([["prod-a"], ""]);
});

test("a member that was applied as local config is held, and not deleted", async ({ repo, cluster, setpoint }) => {
  // Both the commit that was last applied and the next leave it out, as after an upgrade from 0.1.0.
  await repo.commit({ "a.yaml": [configMap("a"), configMap("local"), marked("other")] });
  await setpoint.sync();
  await cluster.patch(configMap("local"), { metadata: { annotations: { [LOCAL_CONFIG]: "true" } } });
  await repo.commit({ "a.yaml": [configMap("a"), marked("local"), marked("other")] });
  await setpoint.sync();
  expect(await cluster.get(configMap("local"))).toBeDefined();
  expect(await cluster.get(configMap("other"))).toBeUndefined();
  const { phase, detail } = await setpoint.status();
  expect(phase).toBe("Synced");
  expect(detail.held).toMatchObject([{ reason: expect.stringContaining(LOCAL_CONFIG) }]);
  expect(detail.skipped).toHaveLength(2);
});

const umbrella = (folder, first, second) => ({
  ...chart(folder, {}),
  ...Object.assign(
    {},
    ...Object.entries<object>({ a: first, b: second }).map(([name, files]) => ({
      ...chart(`${folder}/charts/${name}`, {}),
      ...Object.fromEntries(Object.entries(files).map(([path, it]) => [`${folder}/charts/${name}/${path}`, it])),
    })),
  ),
});

test("a chart may print an object twice, as under helm install", async ({
  repo,
  cluster,
  setpoint,
  controlPlane,
  ns,
}) => {
  const [same, differing, templated] = ["Same", "Differing", "Templated"].map((it) => crd(it, `${ns}.example.com`));
  const hook = configMap("hook", {}, { annotations: { "helm.sh/hook": "pre-install" } });
  const subchart = (name, namespace?) => ({
    [`crds/${name}.yaml`]: [same, { ...differing, metadata: { ...differing.metadata, labels: { from: name } } }],
    "templates/all.yaml": [templated, configMap("shared", {}, { namespace }), hook],
  });
  await repo.commit(umbrella("web", subchart("a"), subchart("b", ns)));
  expect((await setpoint.sync()).code).toBe(0);
  // Which of two that differ helm leaves in place changes from run to run.
  expect((await cluster.get(differing)).metadata.labels.from).toBe("b");
  expect((await setpoint.status()).detail.skipped).toHaveLength(5);
  expect((await setpoint.status()).detail.skipped).toContainEqual({
    file: "web/charts/a/crds/a.yaml",
    why: expect.stringMatching(/sames.* is printed again in web\/charts\/b\/crds\/b.yaml/),
  });

  const all = [same, differing, templated, configMap("shared"), hook];
  for (const it of all) await cluster.delete(it);
  for (const it of all) await expect.poll(() => cluster.get(it)).toBeUndefined();
  const helm = await helmIn(repo, controlPlane, ns);
  expect(await helm("install", "web", "./web")).toContain("STATUS: deployed");
});

test("two charts, or two different hooks, still may not share a name", async ({ repo, setpoint }) => {
  const hook = (value) => ({
    "templates/a.yaml": configMap("a", { value }, { annotations: { "helm.sh/hook": "pre-install" } }),
  });
  await repo.commit({
    ...chart("charts/a", { "a.yaml": configMap("a") }),
    ...chart("charts/b", { "a.yaml": configMap("a") }),
    ...umbrella("hooks", hook("a"), hook("b")),
  });
  for (const path of ["charts", "hooks"]) {
    setpoint.configure({ path });
    expect((await setpoint.render()).stderr, path).toContain("is declared twice");
  }
});
