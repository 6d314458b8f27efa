import { range } from "es-toolkit";
import { expect, test } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";
import { command, release, stage, versionOf, waits } from "../harness/stages.ts";

/** A member is Healthy at a version only once the test has said so, as a controller would. */
const SLOW = {
  healthRules: [
    {
      kind: "ConfigMap",
      current: "has(data.up) && data.up == data.version",
      failed: "has(data.up) && data.up == 'not ' + data.version",
    },
  ],
};
const member = (name: string, index: number, atOnce?: unknown, more = {}) =>
  stage(name, { step: { of: "app", index, atOnce }, ...more });
const versionsIn = (cluster, names: string[]) =>
  Promise.all(names.map(async (it) => (await versionOf(cluster, it)) ?? "-")).then((all) => all.join(""));
const say = (cluster, name: string, up: string) => cluster.patch(configMap(name), { data: { up } });

test.for([1, 2])(
  "with %i shards, a rollout goes by step and a few at once, and stops at a failure",
  async (shards, { repo, cluster, setpoint }) => {
    const names = ["a", "b", "c", "d", "e"];
    const syncs = [member("a", 0), member("b", 1, 2), member("c", 1, 2), member("d", 1, 2), member("e", 2)];
    setpoint.configure(
      syncs.map((it) => ({ ...it, ...SLOW })),
      { sharding: shards > 1 },
    );
    const agents = await Promise.all(range(shards).map(() => setpoint.start()));
    const standsAt = async (versions: string, waiter: string, words: string) => {
      await expect.poll(() => versionsIn(cluster, names)).toBe(versions);
      await setpoint.until(`say "${words}"`, ({ message }) => message?.includes(words), waiter);
      expect(await versionsIn(cluster, names)).toBe(versions);
    };
    await repo.commit(release(names, "1"));
    await standsAt("1----", "b", "waits for step 0 of app");
    await say(cluster, "a", "1");
    await standsAt("111--", "d", "its turn in step 1 of app, which updates 2 at a time");
    await agents[0].kill();
    const last = await setpoint.start();
    await say(cluster, "c", "not 1");
    await standsAt("111--", "e", "has stopped in step 1 of app, at c");
    await say(cluster, "b", "1");
    await standsAt("111--", "d", "has stopped in step 1 of app, at c");
    expect((await setpoint.status("d")).detail.waiting.awaited).toMatchObject({ sync: "c", step: 1 });

    // The one that has failed is not forgotten while the agent starts.
    await last.kill();
    await setpoint.start();
    await setpoint.annotate({ "setpoint.dev/refresh": "after the restart" }, "d");
    await setpoint.until("look again", ({ lastRefresh }) => lastRefresh === "after the restart", "d");
    await standsAt("111--", "d", "has stopped in step 1 of app, at c");

    const fix = await repo.commit(release(names, "2"));
    await standsAt("211--", "c", "waits for step 0 of app");
    await say(cluster, "a", "2");
    await standsAt("222--", "d", "its turn");
    await say(cluster, "b", "2");
    await standsAt("2222-", "e", "waits for step 1 of app");
    for (const name of ["c", "d"]) await say(cluster, name, "2");
    await setpoint.reaches(fix, "e");
  },
);

test("a later step soaks, a person can promote one member, and a new member disturbs no other", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const syncs = (soak: string) => [member("a", 0), member("b", 1, "50%", { soak }), member("c", 1, "50%", { soak })];
  const names = ["a", "b", "c", "d"];
  setpoint.configure(syncs("1h"));
  const first = await repo.commit(release(names, "1"));
  await setpoint.start();
  const { detail, labels } = await waits(setpoint, "c", "Soaking", first);
  expect([detail.waiting.awaited.step, labels["setpoint.dev/attention"]]).toEqual([0, "false"]);
  expect((await command(setpoint, "promote c")).stdout).toMatch(/Passes over step: .* is soaking in step 0 of app/);
  expect(await versionsIn(cluster, names)).toBe("1-1-");
  setpoint.configure(syncs("1s"));
  await setpoint.reaches(first, "b");

  const mark = await setpoint.mark();
  setpoint.configure([...syncs("1s"), member("d", 0)]);
  await setpoint.reaches(first, "d");
  expect(
    (await mark.memberWrites()).filter(({ resource }) => resource === "configmaps").map(({ name }) => name),
  ).toEqual(["d"]);
});

test("a rollback stops a rollout, until a person has that member try again", async ({ repo, cluster, setpoint }) => {
  const names = ["a", "b"];
  setpoint.configure([member("a", 0, undefined, SLOW), member("b", 1)]);
  const first = await repo.commit(release(names, "1"));
  await setpoint.start();
  await setpoint.reaches(first, "a");
  await say(cluster, "a", "1");
  await setpoint.reaches(first, "b");
  const second = await repo.commit(release(names, "2"));
  await setpoint.reaches(second, "a");
  expect((await command(setpoint, "rollback a")).code).toBe(0);
  expect((await waits(setpoint, "b", "RolloutStopped", second)).message).toContain("at a, which was rolled back");
  await command(setpoint, "unpin a");
  expect(await versionsIn(cluster, names)).toBe("21");
  await say(cluster, "a", "2");
  await setpoint.reaches(second, "b");
});

test("a failure stops a step until that member has tried something else", async ({ repo, cluster, setpoint }) => {
  const names = ["a", "b", "c"];
  setpoint.configure([member("a", 0, 2, SLOW), member("b", 0, 2), member("c", 0, 2)]);
  await repo.commit({ ...release(names, "1"), ...release(["b"], "1", "crashed") });
  await setpoint.start();
  await waits(setpoint, "c", "RolloutStopped");
  await expect.poll(() => versionsIn(cluster, names)).toBe("11-");
  await say(cluster, "a", "1");
  await command(setpoint, "suspend b");
  const commit = await repo.commit({ README: "Changes nothing" });
  await setpoint.reaches(commit, "a");
  await waits(setpoint, "c", "RolloutStopped", commit);
  expect(await versionsIn(cluster, names)).toBe("11-");
});

test.for(["a second source", "a ref that is spelt out"])(
  "a later step waits for the canary with %s",
  async (what, { repo, gitServer, cluster, setpoint }) => {
    const isSecond = what === "a second source";
    const source = isSecond ? await gitServer.createRepo("other") : repo;
    const more = (name) => (isSecond ? { sources: [{ name: "app", repo: source.url, path: name }] } : {});
    await repo.commit({ "a/own.yaml": configMap("own-a"), "b/own.yaml": configMap("own-b") });
    await source.commit(release(["a", "b"], "1"));
    // The canary is slow to hear of the next commit.
    setpoint.configure([
      member("b", 1, 1, more("b")),
      member("a", 0, 1, { ...more("a"), ref: "main", interval: "1h" }),
    ]);
    await setpoint.start();
    await setpoint.until("be there", ({ phase }) => phase === "Synced", "b");
    await source.commit(release(["a", "b"], "2"));
    await waits(setpoint, "b", "WaitingForStep");
    expect(await versionsIn(cluster, ["a", "b"])).toBe("11");
    await setpoint.annotate({ "setpoint.dev/refresh": "now" }, "a");
    await expect.poll(() => versionsIn(cluster, ["a", "b"])).toBe("22");
  },
);

test("a member whose cluster is not there takes no place, and is named", async ({ repo, cluster, setpoint }) => {
  await repo.commit(release(["a", "b", "c"], "1"));
  setpoint.configure([member("a", 0, 1, { cluster: "undeclared" }), member("b", 0, 1), member("c", 1)]);
  await setpoint.start();
  await expect.poll(() => versionOf(cluster, "b")).toBe("1");
  await setpoint.until("name it", ({ message }) => message?.includes("That waits for a, "), "c");
});

test("members with their own sources and settings wait for each other's newest", async ({
  repo,
  gitServer,
  cluster,
  setpoint,
}) => {
  const other = await gitServer.createRepo("other");
  await repo.commit({ "a/app.yaml": configMap("a", { version: "${V}" }) });
  await other.commit({ "b/app.yaml": configMap("b", { version: "${V}" }) });
  const configure = (version: string) => {
    const more = { ...SLOW, substitute: { vars: { V: `v${version}` } } };
    setpoint.configure([member("b", 1, undefined, { ...more, repo: other.url }), member("a", 0, undefined, more)]);
  };
  configure("1");
  await setpoint.start();
  await expect.poll(() => versionsIn(cluster, ["a", "b"])).toBe("v1-");
  await say(cluster, "a", "v1");
  await expect.poll(() => versionOf(cluster, "b")).toBe("v1");
  configure("2");
  await waits(setpoint, "b", "WaitingForStep");
  expect(await versionsIn(cluster, ["a", "b"])).toBe("v2v1");
  await say(cluster, "a", "v2");
  await expect.poll(() => versionOf(cluster, "b")).toBe("v2");
});

test("setpoint sync takes a rollout to its end, or to its first failure", async ({ repo, cluster, setpoint }) => {
  const names = ["a", "b", "c"];
  setpoint.configure([member("a", 0), member("b", 1, 1), member("c", 1, 1)]);
  await repo.commit(release(names, "1"));
  expect((await setpoint.sync()).code).toBe(0);
  await repo.commit({ ...release(names, "2"), ...release(["b"], "2", "crashed") });
  expect(await setpoint.sync()).toMatchObject({ code: 1, stdout: expect.stringContaining("has stopped in step 1") });
  expect(await versionsIn(cluster, names)).toBe("221");
  await repo.commit(release(names, "3"));
  expect((await setpoint.sync()).code).toBe(0);
});
