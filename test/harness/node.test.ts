import { expect, test } from "./fixtures.ts";
import { deployment, job } from "./objects.ts";

test("the stand-in node rolls workloads out, and kubectl reads their logs through the API server", async ({
  cluster,
  node,
}) => {
  node.program("crashing", { lines: ["no database"], exitCode: 3 });
  node.program("missing", { isUnpullable: true });
  const initContainers = [{ name: "prepare", image: "preparing" }];
  await cluster.apply(deployment("web", { replicas: 2, spec: { template: { spec: { initContainers } } } }));
  await cluster.apply(deployment("api", { image: "crashing" }));
  await cluster.apply(deployment("typo", { image: "missing" }));
  await cluster.apply(job("migrate"));

  await cluster.kubectl(["rollout", "status", "deployment/web"]);
  const [[web], [api], [typo]] = await Promise.all([node.podsOf("web", 2), node.podsOf("api"), node.podsOf("typo")]);
  await node.print(web, ["one", "two"]);
  expect(await cluster.kubectl(["logs", web, "--tail=2"])).toMatch(/^one\ntwo\s*$/);
  expect(await cluster.kubectl(["logs", web, "-c", "prepare"])).toContain("started preparing");
  await expect(cluster.kubectl(["logs", web, "--previous"])).rejects.toThrow("previous terminated container");

  const followed = cluster.kubectl(["logs", web, "--follow", "--tail=0"]);
  await expect.poll(node.following).toHaveLength(1);
  await node.print(web, ["last words"]);
  await node.exit(web, 1);
  expect(await followed).toMatch(/^last words\s*$/);
  expect(await cluster.kubectl(["logs", web, "--previous", "--tail=1"])).toContain("last words");

  await expect.poll(() => cluster.kubectl(["get", "pods"])).toMatch(/CrashLoopBackOff[^]*ImagePullBackOff/);
  expect(await cluster.kubectl(["logs", api, "--previous"])).toContain("no database");
  await expect(cluster.kubectl(["logs", typo])).rejects.toThrow("trying and failing to pull image");
  expect(await cluster.kubectl(["events", "--for", `pod/${api}`])).toContain("Back-off restarting failed container");
  await expect.poll(() => cluster.kubectl(["logs", "job/migrate"])).toContain("started");

  await cluster.kubectl(["delete", "deployment/web", "--cascade=foreground"]);
  await node.podsOf("web", 0);
});
