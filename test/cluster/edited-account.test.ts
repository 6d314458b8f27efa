import { expect, test } from "../harness/fixtures.ts";
import { deployment } from "../harness/objects.ts";
import { synced } from "../harness/story.ts";

const workloads = (account?: string) =>
  Object.entries({ current: "serviceAccountName", older: "serviceAccount" }).map(([name, field]) =>
    deployment(name, { replicas: 0, spec: { template: { spec: { [field]: account } } } }),
  );

test("an account that was changed by hand is put back, and later goes with its line in Git", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const accounts = () =>
    Promise.all(workloads().map(async (it) => (await cluster.get(it)).spec.template.spec.serviceAccountName));
  await repo.commit({ "all.yaml": workloads("admin") });
  await synced(setpoint);
  await cluster.kubectl(["set", "serviceaccount", "deployments", "--all", "debug"]);
  expect(await accounts()).toEqual(["debug", "debug"]);
  await synced(setpoint);
  expect(await accounts()).toEqual(["admin", "admin"]);
  await repo.commit({ "all.yaml": workloads() });
  await synced(setpoint);
  expect(await accounts()).toEqual([undefined, undefined]);
});
