import { expect, test } from "../harness/fixtures.ts";
import { configMap, deployment, secret } from "../harness/objects.ts";
import { synced } from "../harness/story.ts";

const FORBIDDEN = 'User "x" cannot list resource';

test.for([
  ["refuses everything", 403, FORBIDDEN],
  ["has loaded only some roles", 500, "[+]ping ok\n[-]informer-sync failed: reason withheld"],
])(
  "the refusals of a starting API server that %s are not taken for missing rights",
  async ([, code, readiness], { repo, setpoint, proxy }) => {
    await setpoint.start();
    await setpoint.reaches(await repo.commit({ "a.yaml": configMap("a") }));
    const from = proxy.requests.length;
    const secrets = () =>
      proxy.requests.slice(from).filter(({ path, query }) => path.endsWith("/secrets") && query.has("labelSelector"));
    // As behind a load balancer: no connection fails.
    proxy.intercept(({ path, respond }) => {
      if (secrets().length === 0 || secrets().length > 3) return;
      if (path === "/readyz") respond(code, readiness);
      if (path === "/api/v1/secrets" || (path === "/api" && code === 403)) respond(403, FORBIDDEN);
    });
    await setpoint.reaches(await repo.commit({ "b.yaml": secret("b") }));
    await expect.poll(() => secrets().filter(({ isWatch }) => isWatch)).not.toEqual([]);
    expect(secrets().filter(({ path }) => path !== "/api/v1/secrets")).toEqual([]);
  },
);

test.for([
  [403, FORBIDDEN],
  [500, "[-]kms-providers failed: reason withheld"],
])("a missing right is believed where /readyz always answers %i", async ([code, body], { repo, setpoint, proxy }) => {
  proxy.intercept(({ path, respond }) => {
    if (path === "/readyz") respond(code, body);
    if (path === "/api/v1/configmaps") respond(403, FORBIDDEN);
  });
  await repo.commit({ "a.yaml": configMap("a") });
  expect((await synced(setpoint)).phase).toBe("Synced");
  expect(proxy.requests.map(({ path }) => path)).toEqual(expect.arrayContaining(["/readyz", "/api/v1/configmaps"]));
});

test("watches of single namespaces give way to the cluster's, once that is allowed", async ({
  repo,
  cluster,
  setpoint,
  proxy,
  ns,
}) => {
  const everywhere = "/apis/apps/v1/deployments";
  const all = [ns, `${ns}-b`].map((namespace) => deployment("web", { replicas: 0, namespace }));
  await cluster.ensureNamespace(`${ns}-b`);
  const watches = () => proxy.watchedPaths().filter((path) => path.endsWith("/deployments"));
  proxy.intercept(({ path, respond }) => path === everywhere && respond(403, FORBIDDEN));
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "all.yaml": all }));
  await expect.poll(watches).toHaveLength(4);

  proxy.intercept();
  proxy.expireWatches();
  await expect.poll(watches).toEqual([everywhere, everywhere]);
  await cluster.patch(all[1], { spec: { replicas: 2 } });
  await expect.poll(async () => (await cluster.get(all[1])).spec.replicas).toBe(0);
  await setpoint.reaches(await repo.commit({ "all.yaml": deployment("web", { replicas: 1 }) }));
  await setpoint.until("see the rollout", ({ health }) => health === "Progressing");
});

test("where autoscalers cannot be listed, a count that a controller has scaled stands", async ({
  repo,
  cluster,
  setpoint,
  proxy,
}) => {
  const names = ["scaled", "by-hand", "dropped", "changed"];
  const counts = () => Promise.all(names.map(async (it) => (await cluster.get(deployment(it))).spec.replicas));
  const scale = (name, manager) =>
    cluster.patch(deployment(name), { spec: { replicas: 7 } }, { subresource: "scale", manager });
  const declare = (image, replicas) =>
    repo.commit({ "all.yaml": names.map((name, at) => deployment(name, { image, replicas: replicas[at] })) });
  proxy.intercept(({ path, respond }) => path.endsWith("/horizontalpodautoscalers") && respond(403, FORBIDDEN));
  await declare("app:1", [2, 2, 2, 2]);
  await synced(setpoint);
  await scale("scaled", "kube-controller-manager");
  await scale("by-hand", "kubectl");
  await synced(setpoint);
  expect(await counts()).toEqual([7, 2, 2, 2]);

  for (const image of ["app:2", "app:3"]) {
    await declare(image, [2, 2, undefined, 3]);
    await synced(setpoint);
    expect(await counts()).toEqual([7, 2, 2, 3]);
  }
});
