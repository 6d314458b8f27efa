// Which cluster an interpreted object's sync goes to. Nothing here is contacted.

import { expect, test } from "vitest";
import { rolloutOf } from "../../src/interpret/argocd/rolling-sync.ts";
import { application, appProject, OWN_SERVER } from "../harness/argocd.ts";
import { interpreted } from "../harness/flux-in-memory.ts";
import { kustomization } from "../harness/flux.ts";
import { configMap } from "../harness/objects.ts";

const declared = (name: string, more = {}) => ({
  name,
  server: `https://${name}.example`,
  labels: {},
  annotations: {},
  isOwn: false,
  ...more,
});
const CLUSTERS = [
  declared("prod"),
  declared("test"),
  declared("team", { project: "shop" }),
  declared("part", { only: { namespaces: ["other"], clusterResources: false } }),
];
const source = { repoURL: "https://git.example/shop", path: "web" };
const appTo = (destination: object) =>
  application("web", "", { project: "shop", source, destination: { namespace: "web", ...destination } });

async function outcomeOf(objects: object[], root = {}, top = {}) {
  const [{ settings, error }] = (
    await interpreted(objects, { interpret: ["argocd", "flux"], ...root }, {}, top, CLUSTERS)
  ).syncs;
  return error?.message ?? settings;
}

const only = (...destinations: object[]) => ({ destinations: destinations.map((it) => ({ namespace: "*", ...it })) });

test.each([
  [{ name: "prod" }, {}, "prod"],
  [{ server: "https://prod.example/" }, only({ name: "pr*" }), "prod"],
  [{ name: "prod" }, only({ server: "https://prod.example" }), "prod"],
  [{ name: "test" }, only({ name: "!prod" }), "test"],
  [{ name: "team" }, { ...only(), permitOnlyProjectScopedClusters: true }, "team"],
  [{ server: OWN_SERVER }, only({ name: "in-cluster" }), undefined],
])("the destination %j under the project %j is the cluster %s", async (destination, project, cluster) => {
  const settings = await outcomeOf([appTo(destination), appProject("shop", project)]);
  expect([settings.name, settings.cluster, !!settings.interpret]).toEqual([expect.any(String), cluster, !cluster]);
});

test.each([
  [{ name: "prod" }, only({ server: OWN_SERVER }), "not permitted by the destinations"],
  [{ name: "prod", namespace: "" }, only({ name: "test" }), "does not permit"],
  [{ name: "prod", namespace: "" }, only({ name: "*" }, { server: "!https://prod.*" }), "does not permit"],
  [{ name: "prod" }, only({ name: "prod", namespace: "db" }, { name: "test" }), "not permitted by the destinations"],
  [{ name: "prod" }, { permitOnlyProjectScopedClusters: true }, "does not permit"],
  [{ server: OWN_SERVER }, { permitOnlyProjectScopedClusters: true }, "does not permit"],
  [{ name: "part" }, {}, "the namespaces of the cluster part"],
  [{ name: "secret:kube-system/admin" }, {}, "is no declared cluster"],
  [{ server: "https://me:hunter2@else.example" }, {}, "https://else.example is no declared cluster. Add the namespace"],
])("the destination %j under the project %j is refused", async (destination, project, words) => {
  expect(await outcomeOf([appTo(destination), appProject("shop", project)])).toContain(words);
});

test("a project's accounts and argocd-cm's exclusions go by the cluster's server", async () => {
  const accounts = ["test", "prod"].map((it) => ({
    server: `https://${it}.*`,
    namespace: "*",
    defaultServiceAccount: it,
  }));
  const exclusions =
    "- { kinds: [Secret], clusters: ['https://prod.*'] }\n- { kinds: [Pod], clusters: ['https://test.*'] }";
  const config = configMap("argocd-cm", { "resource.exclusions": exclusions }, { namespace: "argocd" });
  expect(
    await outcomeOf([appTo({ name: "prod" }), appProject("shop", { destinationServiceAccounts: accounts }), config]),
  ).toMatchObject({ serviceAccount: "web/prod", kinds: { exclude: ["*/Secret"] } });
});

const remote = kustomization("web", "team", { path: "web", kubeConfig: { secretRef: { name: "prod", key: "admin" } } });

test("a tenant's objects deploy only to the clusters that it is given", async () => {
  const root = { serviceAccount: "team/deployer" };
  const given = (...clusters: string[]) => ({
    tenants: [{ name: "team", serviceAccounts: ["team/deployer"], clusters }],
  });
  const app = [appTo({ name: "prod" }), appProject("shop")];
  for (const top of [{}, given("test")]) expect(await outcomeOf(app, root, top)).toContain('"clusters" in its entry');
  expect(await outcomeOf(app, root, given("prod"))).toMatchObject({ cluster: "prod", ...root });
  expect(await outcomeOf([remote], root, given("*"))).toContain('"clusters" in its entry');
  expect(await outcomeOf([remote], root, given("secret:team/*"))).toMatchObject({ cluster: "secret:team/prod/admin" });
});

test("what an Application declares stays in the clusters of its project", async () => {
  const { limits } = await outcomeOf([
    appTo({ server: OWN_SERVER }),
    appProject("shop", only({ server: OWN_SERVER }, { name: "test" })),
  ]);
  const below = (...objects: object[]) => outcomeOf([...objects, appProject("shop")], { limits });
  for (const it of [appTo({ name: "prod" }), remote]) expect(await below(it)).toContain("Its cluster is not permitted");
  expect(await below(appTo({ server: "https://test.example" }))).toMatchObject({ cluster: "test" });
});

const within = (operator: string, ...values: string[]) => ({ matchExpressions: [{ key: "env", operator, values }] });
const AUTO = { apply: "auto", dependsOn: [expect.any(String)] };
const STEPS = [
  within("In", "test"),
  { ...within("In", "test", "qa"), maxUpdate: 0 },
  { ...within("NotIn", "off"), maxUpdate: "150%" },
];

test.each([
  [STEPS, { env: "test" }, { ...AUTO, step: { of: expect.any(String), index: 0 } }],
  [STEPS, { env: "qa" }, { ...AUTO, step: { of: expect.any(String), index: 1, atOnce: 0 } }],
  [STEPS, {}, { ...AUTO, step: { of: expect.any(String), index: 2, atOnce: "100%" } }],
  [STEPS, { env: "off" }, { apply: "manual" }],
  [[within("Exists")], { env: "test" }, { apply: "manual" }],
  [[], { env: "test" }, {}],
])("RollingSync places an Application as Argo CD does (%#)", (steps, labels, expected) => {
  const ref = { group: "argoproj.io", kind: "ApplicationSet", namespace: "argocd", name: "web" };
  const set = { ref, object: { spec: { strategy: { type: "RollingSync", rollingSync: { steps } } } } };
  expect(rolloutOf({ above: [ref], object: { metadata: { labels } } } as never, { find: () => set } as never)).toEqual(
    expected,
  );
});
