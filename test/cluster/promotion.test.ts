import { setTimeout as sleep } from "node:timers/promises";
import { otherSettings } from "../harness/agents.ts";
import { registryFor } from "../harness/artifact-client.ts";
import { isWrite } from "../harness/audit.ts";
import { expect, test } from "../harness/fixtures.ts";
import { endJob, heldJob, started } from "../harness/jobs.ts";
import { configMap } from "../harness/objects.ts";
import { test as remoteTest } from "../harness/remotes.ts";
import { CLOSED, command, release, stage, takes, versionOf, waits } from "../harness/stages.ts";
import { fates } from "../harness/story.ts";

const BOTH = ["staging", "prod"];
const stages = (soak: string, prod = {}, staging = {}) => [
  stage("staging", staging),
  stage("prod", { promoteFrom: ["staging"], soak, ...prod }),
];
const spellOf = async (setpoint, name = "staging") => (await setpoint.status(name)).detail.proof.spells[0];
const soaked = (setpoint, commit, leastMs) =>
  setpoint.until(
    `have soaked ${commit}`,
    ({ detail }) => detail?.proof?.spells.some((it) => it.commits[0]?.id === commit && it.healthyMs >= leastMs),
    "staging",
  );

test("a release soaks in each stage of a chain, and other commits do not start that over", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const all = ["dev", ...BOTH];
  setpoint.configure([stage("dev"), ...stages("1s", {}, { promoteFrom: ["dev"], soak: "1s" })]);
  const first = await repo.commit(release(all, "1"));
  await setpoint.start();
  await setpoint.reaches(first, "prod");

  const second = await repo.commit(release(all, "2", "starting"));
  expect((await waits(setpoint, "staging", "StageNotReady", second)).message).toMatch(/waits for dev, which/);
  await setpoint.until("name the cause", ({ message }) => /waits for staging, .*dev/.test(message!), "prod");
  expect([await versionOf(cluster, "staging"), await versionOf(cluster, "prod")]).toEqual(["1", "1"]);

  // The branch is never quiet for as long as the soak.
  await repo.commit(release(all, "3"));
  for (let n = 0; (await versionOf(cluster, "prod")) !== "3"; n++) {
    await repo.commit({ README: `Edit ${n}` });
    await sleep(200);
  }
  await setpoint.reaches(await repo.commit({ "prod/more.yaml": configMap("more") }), "prod");
  expect(await fates(cluster, configMap("more"))).toEqual(["member"]);
});

test("a long soak says when it ends, calls nobody, makes no request, and lets drift be repaired", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure([stage("staging"), stage("prod")]);
  const first = await repo.commit(release(BOTH, "1"));
  await setpoint.start();
  await setpoint.reaches(first, "prod");
  setpoint.configure(stages("1h", { timeout: "1s" }));
  await setpoint.until("be a stage", ({ detail }) => detail.promotion?.taken?.id === first, "prod");

  let last = "";
  for (const version of ["2", "3", "4"])
    await waits(setpoint, "prod", "Soaking", (last = await repo.commit(release(BOTH, version))));
  await setpoint.reaches(last, "staging");
  await sleep(500);
  const mark = await setpoint.mark();
  await sleep(2500);
  expect((await mark.requests()).filter((it) => it.resource !== "leases" && it.verb !== "watch")).toEqual([]);
  const status = await setpoint.status("prod");
  expect(status).toMatchObject({ phase: "Waiting", revision: first, labels: { "setpoint.dev/attention": "false" } });
  expect(status.message).toMatch(/is soaking in staging, until .* 3 releases before it did not last the soak of 1h/);
  expect(status.detail.waiting.awaited).toEqual({ revision: last, sync: "staging", soakMs: 3_600_000, cutShort: 3 });
  expect(Date.parse(status.detail.waiting.until)).toBe((await spellOf(setpoint)).countedMs + 3_600_000);

  await cluster.patch(configMap("prod"), { data: { version: "edited" } });
  await expect.poll(() => versionOf(cluster, "prod")).toBe("1");
});

test("ill health starts the soak over, and names the stage", async ({ repo, cluster, setpoint }) => {
  const left = { ignore: [{ kind: "ConfigMap", fields: ["data.state"] }] };
  setpoint.configure(stages("1h", {}, left));
  const commit = await repo.commit(release(BOTH, "1"));
  await setpoint.start();
  const before = await waits(setpoint, "prod", "Soaking", commit);
  await cluster.patch(configMap("staging"), { data: { state: "crashed" } });
  expect((await waits(setpoint, "prod", "StageFailed")).message).toMatch(/waits for staging, .*is Degraded/);
  await cluster.patch(configMap("staging"), { data: { state: "up" } });
  const after = await waits(setpoint, "prod", "Soaking", commit);
  expect(after.detail.waiting.until > before.detail.waiting.until).toBe(true);
  expect(await versionOf(cluster, "prod")).toBeUndefined();
});

test("a soak survives a restart and a crash, less the time in which nobody watched", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure(stages("1h"), { leaseDuration: "4s" });
  const commit = await repo.commit(release(BOTH, "1"));
  let agent = await setpoint.start();
  await waits(setpoint, "prod", "Soaking", commit);
  await setpoint.reaches(commit, "staging");
  const restart = async (end: "stop" | "kill", meanwhile?: () => Promise<unknown>) => {
    const before = await spellOf(setpoint);
    await sleep(3000);
    await agent[end]();
    const endedMs = Date.now();
    await (meanwhile?.() ?? sleep(1000));
    agent = await setpoint.start();
    const isNew = (it) => it?.watcher && it.watcher !== before.watcher;
    await setpoint.until("count on", ({ detail }) => isNew(detail.proof.spells[0]), "staging");
    return { gainedMs: (await spellOf(setpoint)).healthyMs - before.healthyMs, ranMs: endedMs - before.countedMs };
  };
  for (const end of ["stop", "kill"] as const) {
    const { gainedMs, ranMs } = await restart(end);
    expect(gainedMs, end).toBeGreaterThan(0);
    expect(gainedMs, end).toBeLessThanOrEqual(ranMs);
  }
  await restart("kill", () => cluster.patch(configMap("staging"), { data: { version: "edited" } }));
  expect((await spellOf(setpoint)).healthyMs).toBe(0);
});

test("another agent may run the earlier stage, and proves nothing while it is down or suspended", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const [staging, prod] = stages("3s");
  const theirs = otherSettings(setpoint, "theirs", [staging]);
  setpoint.configure(prod);
  const first = await repo.commit(release(BOTH, "1"));
  await setpoint.start();
  expect(await waits(setpoint, "prod", "StageNotFound")).toMatchObject({
    labels: { "setpoint.dev/attention": "true" },
  });
  const other = setpoint.spawn("run", "--config", theirs);
  await setpoint.reaches(first, "prod");

  const second = await repo.commit(release(BOTH, "2"));
  await waits(setpoint, "prod", "Soaking", second);
  await other.kill();
  await setpoint.until("miss the agent", ({ message }) => message?.includes("no agent is watching"), "prod");
  await setpoint.annotate({ "setpoint.dev/suspend": "true" }, "staging");
  setpoint.spawn("run", "--config", theirs);
  await setpoint.until("name the suspension", ({ message }) => message?.includes("Suspended"), "prod");
  await sleep(3500);
  expect(await versionOf(cluster, "prod")).toBe("1");
  await setpoint.annotate({ "setpoint.dev/suspend": null }, "staging");
  await setpoint.reaches(second, "prod");
}, 90_000);

test("a window and an approval hold the newest revision that has soaked, and not the head", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure(stages("500ms"));
  const agent = await setpoint.start();
  await setpoint.reaches(await repo.commit(release(BOTH, "1")), "prod");
  setpoint.configure(stages("500ms", { apply: "manual", windows: CLOSED, labels: { gates: "on" } }));
  await setpoint.until("have gates", ({ labels }) => labels.gates, "prod");
  await soaked(setpoint, await repo.commit(release(BOTH, "2")), 500);
  const third = await repo.commit(release(BOTH, "3"));
  await soaked(setpoint, third, 500);
  const bad = await repo.commit(release(BOTH, "4", "crashed"));
  await setpoint.reaches(bad, "staging");
  const { planId } = await setpoint.until("plan", ({ detail }) => detail.plan?.commit.id === third, "prod");
  await command(setpoint, `approve prod --id ${planId}`);
  expect((await waits(setpoint, "prod", "WindowClosed")).message).toContain(`setpoint promote prod ${third}`);

  await agent.stop();
  setpoint.configure(stages("500ms", { apply: "manual" }));
  await setpoint.start();
  await takes(setpoint, "prod", third);
  const status = await waits(setpoint, "prod", "StageFailed", bad);
  expect((await command(setpoint, "resync prod")).code).toBe(0);
  expect([status.revision, await versionOf(cluster, "prod")]).toEqual([third, "3"]);
  expect(status.annotations).not.toHaveProperty(["setpoint.dev/approve-plan"]);

  // What has soaked is now older than what the stage has.
  expect((await command(setpoint, `promote prod ${bad.slice(0, 7)}`)).code).toBe(0);
  await waits(setpoint, "prod", "StageFailed", await repo.commit(release(BOTH, "5", "crashed")));
  expect(await versionOf(cluster, "prod")).toBe("4");
});

test("what was rolled back or force-pushed away is not promoted, although it had soaked", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const hold = (value: string | null) => setpoint.annotate({ "setpoint.dev/suspend": value }, "prod");
  setpoint.configure(stages("300ms"));
  await setpoint.start();
  const first = await repo.commit(release(BOTH, "1"));
  await setpoint.reaches(first, "prod");

  await hold("true");
  const second = await repo.commit(release(BOTH, "2"));
  await soaked(setpoint, second, 300);
  expect((await command(setpoint, "rollback staging")).code).toBe(0);
  await hold(null);
  expect((await waits(setpoint, "prod", "StageNotReady", second)).message).toContain("pinned");
  expect((await command(setpoint, "unpin staging")).code).toBe(0);
  expect((await waits(setpoint, "prod", "StageFailed", second)).message).toContain("has rolled this release back");
  await soaked(setpoint, second, 300);
  await setpoint.annotate({ "setpoint.dev/refresh": "again" }, "prod");
  await setpoint.until("look again", ({ lastRefresh }) => lastRefresh === "again", "prod");
  expect(await versionOf(cluster, "prod")).toBe("1");

  await hold("true");
  await soaked(setpoint, await repo.commit(release(BOTH, "3")), 300);
  await repo.git("branch", "other", first);
  const rewritten = await repo.commit(release(BOTH, "4", "starting"), "Rewrite", "other");
  await repo.git("update-ref", "refs/heads/main", rewritten);
  await setpoint.reaches(rewritten, "staging");
  await hold(null);
  await waits(setpoint, "prod", "StageNotReady", rewritten);
  expect(await versionOf(cluster, "prod")).toBe("1");
  await setpoint.reaches(await repo.commit(release(BOTH, "5")), "prod");
});

test("each stage goes back by itself, and a later one tries only what is promoted next", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const policy = { onFailure: "rollback" };
  setpoint.configure(stages("300ms", policy, policy));
  await setpoint.start();
  const good = await repo.commit(release(BOTH, "1"));
  await setpoint.reaches(good, "prod");
  await repo.commit(release(BOTH, "2", "crashed"));
  await setpoint.until(
    "name the cause",
    ({ message }) => /staging, .* failed, and is taken back/.test(message!),
    "prod",
  );
  expect(await versionOf(cluster, "prod")).toBe("1");

  await repo.commit({ ...release(["staging"], "3"), ...release(["prod"], "3", "crashed") });
  await setpoint.until("go back", (it) => it.reason === "RolledBack" && !it.detail.release.failure, "prod");
  const mark = await setpoint.mark();
  const unproven = await repo.commit({ ...release(["staging"], "4", "starting"), ...release(["prod"], "4") });
  await setpoint.until("see it", ({ detail }) => detail.ahead?.tip === unproven, "prod");
  expect((await mark.requests()).filter((it) => isWrite(it) && it.name === "prod")).toEqual([]);
  await setpoint.reaches(await repo.commit(release(BOTH, "5")), "prod");
});

test("a person promotes at once, is told what that passes over, and the stage does not fall back", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure(stages("1h", { windows: CLOSED, apply: "manual" }));
  const first = await repo.commit(release(BOTH, "1"));
  await setpoint.start();
  await waits(setpoint, "prod", "Soaking", first);
  const told = await command(setpoint, "promote prod");
  expect(told.code, told.stdout + told.stderr).toBe(0);
  expect(told.stdout).toMatch(/Passes over soak: staging has been[^]*approval[^]*window[^]*Promoted \w+ to prod/);
  expect(told.stdout).not.toMatch(/\d{4}-\d\d-\d\dT/);
  const status = await setpoint.reaches(first, "prod");
  expect(status.detail.history[0].passedOver.map(({ gate }) => gate)).toEqual(["soak", "approval", "window"]);
  expect(Object.keys(status.annotations).filter((it) => /promote$|pin/.test(it))).toEqual([]);

  const second = await repo.commit(release(BOTH, "2"));
  await waits(setpoint, "prod", "Soaking", second);
  await setpoint.annotate({ "setpoint.dev/promote": "now" }, "prod");
  await setpoint.reaches(second, "prod");
  expect((await command(setpoint, "promote prod")).stdout).toContain("already");
  expect((await command(setpoint, `promote prod ${first}`)).stderr).toContain("is older than");
  expect((await command(setpoint, "promote staging")).stderr).toContain('neither "promoteFrom" nor "step"');
  await setpoint.annotate({ "setpoint.dev/promote": "main" }, "prod");
  await setpoint.until("drop it", ({ annotations }) => !annotations["setpoint.dev/promote"], "prod");

  const third = await repo.commit(release(BOTH, "3", "starting"));
  await waits(setpoint, "prod", "StageNotReady", third);
  expect((await command(setpoint, `pin prod ${third}`)).stdout).toContain("Passes over promoteFrom: staging is not");
  await command(setpoint, "unpin prod");
  expect(await versionOf(cluster, "prod")).toBe("3");
  expect((await command(setpoint, "rollback prod")).stdout).toMatch(/Passes over window/);
  expect((await command(setpoint, "history prod")).stdout).toContain("promoteFrom, approval, window");
});

test("a release that the first stage has reverted does not reach the third", async ({ repo, cluster, setpoint }) => {
  const all = ["dev", ...BOTH];
  const hold = (name, value: string | null) => setpoint.annotate({ "setpoint.dev/suspend": value }, name);
  setpoint.configure([stage("dev"), ...stages("0", {}, { promoteFrom: ["dev"] })]);
  await setpoint.start();
  await setpoint.reaches(await repo.commit(release(all, "1")), "prod");
  await hold("prod", "true");
  await soaked(setpoint, await repo.commit(release(all, "2")), 0);
  await hold("staging", "true");
  const revert = await repo.commit(release(all, "1"));
  await setpoint.reaches(revert, "dev");
  await hold("prod", null);
  await waits(setpoint, "prod", "StageNotReady", revert);
  expect(await versionOf(cluster, "prod")).toBe("1");
});

test("a stage may come during the earlier one's first pass, and its removal is held", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const hook = heldJob("migrate", { annotations: { "setpoint.dev/hook": "pre" } });
  const commit = await repo.commit({ ...release(BOTH, "1"), "staging/hook.yaml": hook });
  const configure = (syncs) => setpoint.configure(syncs, { removalDelay: "100ms" });
  configure(stage("staging"));
  await setpoint.start();
  await started(cluster, "migrate");
  configure(stages("0", { onRemoval: "prune" }));
  await waits(setpoint, "prod", "StageNotReady");
  await endJob(cluster, "migrate");
  await setpoint.reaches(commit, "prod");

  configure(stage("staging"));
  const { heldId } = await setpoint.until("be held", (it) => it.heldId, "prod");
  expect(await fates(cluster, configMap("prod"))).toEqual(["member"]);
  expect((await command(setpoint, `approve prod --id ${heldId}`)).code).toBe(0);
  expect(await fates(cluster, configMap("prod"))).toEqual(["gone"]);
});

test("an artifact is promoted by its digest", async ({ cluster, setpoint }) => {
  const registry = await registryFor({});
  const source = { repo: registry.url("shop"), ref: "semver:^1", plainHttp: true };
  setpoint.configure(stages("300ms", source, source));
  const first = await registry.pushFlux("shop:1.0.0", release(BOTH, "1"));
  await setpoint.start();
  await setpoint.reaches(first, "prod");
  await waits(setpoint, "prod", "StageFailed", await registry.pushFlux("shop:1.1.0", release(BOTH, "2", "crashed")));
  expect(await versionOf(cluster, "prod")).toBe("1");
  await setpoint.reaches(await registry.pushFlux("shop:1.2.0", release(BOTH, "3")), "prod");
});

test("stages that can never promote say why", async ({ repo, gitServer, setpoint }) => {
  const other = await gitServer.createRepo("other");
  await other.commit(release(["staging"], "1"));
  await repo.commit(release(["a", "b", "prod"], "1"));
  const cycle = [stage("a", { promoteFrom: ["b"] }), stage("b", { dependsOn: ["a"] })];
  setpoint.configure([...stages("0", {}, { repo: other.url }), ...cycle]);
  await setpoint.start();
  expect((await waits(setpoint, "a", "StageCycle")).message).toContain("a → b → a");
  const status = await waits(setpoint, "prod", "StageSourceDiffers");
  expect(status.labels["setpoint.dev/attention"]).toBe("true");
});

test("a new stage starts on what has soaked, and both stages keep their place under new names", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure(stage("staging"));
  const first = await repo.commit(release(BOTH, "1"));
  await setpoint.start();
  await setpoint.reaches(first, "staging");
  setpoint.configure(stages("1s"));
  await setpoint.reaches(first, "prod");
  const second = await repo.commit({ ...release(BOTH, "2", "starting"), ...release(["late"], "2") });
  await waits(setpoint, "prod", "StageNotReady", second);

  const after = { promoteFrom: ["test"], soak: "1s" };
  setpoint.configure([
    stage("staging", { name: "test" }),
    stage("prod", { ...after, name: "live" }),
    stage("late", after),
  ]);
  await setpoint.until("stay", (it) => it.revision === first && it.reason === "StageNotReady", "live");
  await waits(setpoint, "late", "StageNotReady", second);
  expect([await versionOf(cluster, "prod"), (await setpoint.status("prod")).phase]).toEqual(["1", undefined]);
  const third = await repo.commit(release([...BOTH, "late"], "3"));
  for (const name of ["live", "late"]) await setpoint.reaches(third, name);
});

test("an object stays with a stage until the commit that moves it is promoted", async ({ repo, cluster, setpoint }) => {
  const moved = configMap("moved");
  setpoint.configure([...stages("0"), stage("other")]);
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ ...release([...BOTH, "other"], "1"), "prod/moved.yaml": moved }), "prod");
  const { uid } = (await cluster.get(moved))!.metadata;
  await repo.commit({ ...release(["staging"], "2", "starting"), "prod/moved.yaml": null, "other/moved.yaml": moved });
  await setpoint.until("leave it", ({ reason }) => reason === "OwnedByOther", "other");
  const commit = await repo.commit(release(["staging"], "2"));
  for (const name of ["prod", "other"]) await setpoint.reaches(commit, name);
  expect((await cluster.get(moved))!.metadata.uid).toBe(uid);
});

test("a stage that waits for its next promotion still lets its dependents take the same one", async ({
  repo,
  setpoint,
}) => {
  const web = stage("web", { promoteFrom: ["staging"], dependsOn: ["prod"], suspend: true });
  setpoint.configure([...stages("0"), web]);
  await setpoint.start();
  const first = await repo.commit(release([...BOTH, "web"], "1"));
  await setpoint.reaches(first, "prod");
  await waits(setpoint, "prod", "StageNotReady", await repo.commit(release(BOTH, "2", "starting")));
  setpoint.configure([...stages("0"), { ...web, suspend: false }]);
  expect((await takes(setpoint, "web", first)).reason).toBe("StageNotReady");
});

test("setpoint sync promotes within one run, and sits out a soak only if --timeout allows", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure(stages("0"));
  await repo.commit(release(BOTH, "1"));
  expect((await setpoint.sync()).code).toBe(0);
  setpoint.configure(stages("1s"));
  await repo.commit(release(BOTH, "2"));
  expect(await setpoint.sync()).toMatchObject({ code: 1, stdout: expect.stringContaining("is soaking in staging") });
  expect((await command(setpoint, "diff prod")).stdout).toContain("Healthy in staging for 1s");
  expect(await versionOf(cluster, "prod")).toBe("1");
  expect((await setpoint.sync("--timeout", "30s")).code).toBe(0);

  await repo.commit(release(BOTH, "3"));
  expect((await setpoint.sync("prod")).code).toBe(1);
  expect((await command(setpoint, "pin staging")).code).toBe(0);
  expect((await setpoint.sync()).stdout).toContain("pinned");
  expect(await versionOf(cluster, "prod")).toBe("2");
});

remoteTest(
  "a soak stands still while the earlier stage's cluster is out of reach",
  async ({ repo, cluster, east, setpoint }) => {
    await cluster.apply(east.secret());
    setpoint.configure(stages("4s", {}, { cluster: "east" }));
    const commit = await repo.commit(release(BOTH, "1"));
    await setpoint.start();
    await waits(setpoint, "prod", "Soaking", commit);
    east.cutOff();
    await setpoint.until("name the outage", ({ message }) => message?.includes("Cannot reach"), "prod");
    await sleep(4000);
    expect(await versionOf(cluster, "prod")).toBeUndefined();
    east.proxy.intercept();
    await waits(setpoint, "prod", "Soaking", commit);
    await setpoint.reaches(commit, "prod");
  },
);
