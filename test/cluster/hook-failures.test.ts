import { expect, test } from "../harness/fixtures.ts";
import { endJob, heldJob, started } from "../harness/jobs.ts";
import { configMap, crd, customResource, deployment, job, object, serviceAccount } from "../harness/objects.ts";
import { fates, synced, uidOf } from "../harness/story.ts";
import { waitFor } from "../harness/wait.ts";

const pre = (more = {}) => ({ annotations: { "setpoint.dev/hook": "pre", ...more } });
const settings = (version) => ({ "settings.yaml": configMap("settings", { version }) });
const versionIn = async (cluster) => (await cluster.get(configMap("settings")))?.data.version;

test("a hook is awaited though exempt, suspended, late or deleted", async ({ repo, cluster, setpoint }) => {
  setpoint.configure({ timeout: "1s", healthIgnore: [{ kind: "Job" }] });
  const migrate = heldJob("migrate", { ...pre({ "setpoint.dev/health": "ignore" }), spec: { suspend: true } });
  const commit = await repo.commit({ ...settings("1"), "migrate.yaml": migrate });
  const hurried = await setpoint.start();
  expect(await setpoint.fails(commit)).toMatchObject({
    reason: "HookFailed",
    message: expect.stringContaining("is past the timeout, and is still awaited: it has not finished yet"),
  });
  const first = await started(cluster, "migrate");
  await hurried.stop();

  setpoint.configure({ timeout: "1h", healthIgnore: [{ kind: "Job" }] });
  await setpoint.start();
  await setpoint.until("wait again", ({ detail }) => Date.parse(detail.waiting?.until) > Date.now() + 60_000);
  await cluster.kubectl(["delete", "job/migrate"]);
  expect((await started(cluster, "migrate")).metadata.uid).not.toBe(first.metadata.uid);
  expect(await versionIn(cluster)).toBeUndefined();
  await cluster.patch(migrate, { spec: { suspend: false } });
  await endJob(cluster, "migrate");
  await setpoint.reaches(commit);
});

test("a hook that may not be watched has not failed, and is left running", async ({
  repo,
  cluster,
  setpoint,
  proxy,
}) => {
  const migrate = heldJob("migrate", pre({ "setpoint.dev/hook-delete-policy": "hook-failed" }));
  const exempt = deployment("helper", pre({ "setpoint.dev/health": "ignore" }));
  await repo.commit({ ...settings("1"), "hooks.yaml": [migrate, exempt] });
  proxy.intercept(({ query, respond }) => query.get("fieldSelector")?.includes("migrate") && respond(403));
  expect((await synced(setpoint, 1)).message).toContain("has no result: its status cannot be read");

  proxy.intercept();
  const { uid } = (await endJob(cluster, "migrate")).metadata;
  await synced(setpoint);
  expect(await uidOf(cluster, migrate)).toBe(uid);
});

test("CRD and Pod hooks run, a failed one is cleared, and a rollback runs none", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const plans = crd("Plan", `${ns}.example.com`, pre());
  const plan = customResource(plans, "first", {}, { annotations: { "helm.sh/hook": "pre-install" } });
  const spec = { restartPolicy: "Never", serviceAccountName: "checker", containers: [{ name: "app", image: "app" }] };
  const check = object("v1", "Pod", "check", { spec }, pre({ "setpoint.dev/hook-delete-policy": "hook-failed" }));
  async function endPod(phase) {
    await waitFor("a new pod", async () => (await cluster.get(check))?.status.phase === "Pending");
    await cluster.patch(check, { status: { phase } }, { subresource: "status" });
  }
  const first = await repo.commit({
    ...settings("1"),
    "hooks.yaml": [plans, plan, serviceAccount("checker", pre()), check],
  });
  await setpoint.start();
  await endPod("Succeeded");
  await setpoint.reaches(first);
  expect(await fates(cluster, plans, plan, check)).toEqual(["member", "member", "member"]);

  const second = await repo.commit(settings("2"));
  await endPod("Succeeded");
  await setpoint.reaches(second);
  const third = await repo.commit(settings("3"));
  await endPod("Failed");
  expect((await setpoint.fails(third)).message).toMatch(/pre hook Pod .*check.* failed/);
  expect(await fates(cluster, check)).toEqual(["gone"]);

  const mark = await setpoint.mark();
  await setpoint.annotate({ "setpoint.dev/pin": first, "setpoint.dev/rollback": first });
  await setpoint.reaches(first);
  expect((await mark.memberWrites()).map(({ name }) => name)).toEqual(["settings"]);
});

test("killed after each write, a rollout runs each hook once and recreates what it must", async ({
  repo,
  cluster,
  setpoint,
  proxy,
}) => {
  const cleared = { "setpoint.dev/hook": "post", "setpoint.dev/hook-delete-policy": "hook-succeeded" };
  const recreated = { immutable: true, annotations: { "setpoint.dev/recreate": "true" } };
  const version = (word) => ({
    "all.yaml": [
      heldJob("migrate", pre()),
      configMap("frozen", { word }, recreated),
      heldJob("smoke", { annotations: cleared }),
    ],
  });
  const runs: string[] = [];
  const deleted: string[] = [];
  const steps = new Set<string>();
  let doomed;
  proxy.intercept(async ({ method, path, isWrite, forward }) => {
    if (!isWrite || !/\/(jobs|configmaps)\//.test(path)) return;
    const [code, name] = [await forward(), path.split("/").at(-1)!];
    // Each start claims the status, so only a save that records some progress is a step.
    const progress = name === "app-status" && JSON.stringify((await setpoint.status()).detail?.record?.hooks);
    const step = `${method} ${name} ${progress}`;
    if (method === "DELETE") deleted.push(name);
    if (code >= 300) return;
    if (doomed && !steps.has(step)) await doomed.kill();
    if (doomed) steps.add(step);
    if (method !== "PATCH" || code !== 201 || !path.includes("/jobs/")) return;
    runs.push(name);
    await endJob(cluster, name);
  });
  await repo.commit(version("one"));
  await synced(setpoint);

  const commit = await repo.commit(version("two"));
  do {
    expect(steps.size).toBeLessThan(20);
    doomed = setpoint.spawn("sync", "--config", setpoint.config);
  } while ((await doomed.exited).code === null);
  expect([...steps]).toEqual(
    expect.arrayContaining(["DELETE migrate false", "DELETE frozen false", "PATCH smoke false"]),
  );
  expect(runs).toEqual(["migrate", "smoke", "migrate", "smoke"]);
  expect(deleted).toEqual(["smoke", "migrate", "frozen", "smoke"]);
  expect((await cluster.get(configMap("frozen"))).data).toEqual({ word: "two" });
  expect(await fates(cluster, job("migrate"), job("smoke"))).toEqual(["member", "gone"]);
  expect(await setpoint.status()).toMatchObject({ phase: "Synced", revision: commit });
});
