// The agent is killed once a release has been written, and before its status says so.
import { expect, test } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";
import { CLOSED, release, stage, versionOf } from "../harness/stages.ts";

/** Pushes the files, and kills the agent when the server has taken its write of the ConfigMap `prod`. */
async function killedAfter(files, { repo, proxy }, agent) {
  proxy.intercept(async ({ isWrite, path, forward, drop }) => {
    if (!isWrite || !path.endsWith("/prod")) return;
    await forward();
    await agent.kill();
    drop();
  });
  const commit = await repo.commit(files);
  await agent.exited;
  proxy.intercept();
  return commit;
}

const outcomes = ({ detail }) => detail.history.map(({ revision, outcome }) => [revision, outcome]);

test("a release is in the history, although the next leader finds nothing left to do", async ({
  repo,
  proxy,
  setpoint,
}) => {
  setpoint.configure(stage("prod"));
  const first = await repo.commit(release(["prod"], "1"));
  const agent = await setpoint.start();
  await setpoint.reaches(first, "prod");
  const second = await killedAfter(release(["prod"], "2"), { repo, proxy }, agent);
  await setpoint.start();
  await setpoint.reaches(second, "prod");
  expect(outcomes(await setpoint.reaches(await repo.commit({ README: "Changes no object" }), "prod"))).toEqual([
    [second, "Synced"],
    [first, "Synced"],
  ]);
});

test.for([
  ["crashes", release(["prod"], "2", "crashed")],
  ["is refused in part", { ...release(["prod"], "2"), "prod/more.yaml": configMap("Not_A_Name") }],
])("a release that %s goes back all the same", async ([, files], { repo, proxy, cluster, setpoint }) => {
  setpoint.configure(stage("prod", { onFailure: "rollback", timeout: "2s" }));
  const good = await repo.commit(release(["prod"], "1"));
  const agent = await setpoint.start();
  await setpoint.until("be Healthy", ({ health }) => health === "Healthy", "prod");
  const bad = await killedAfter(files, { repo, proxy }, agent);
  await setpoint.start();
  const isBack = ({ reason, revision, detail }) =>
    reason === "RolledBack" && revision === good && !detail.release.failure;
  expect(outcomes(await setpoint.until("go back", isBack, "prod"))).toContainEqual([bad, "Failed"]);
  expect(await versionOf(cluster, "prod")).toBe("1");
});

test("a release that has passed its gates is not undone when the next leader finds them shut", async ({
  repo,
  proxy,
  cluster,
  setpoint,
}) => {
  const configure = (more = {}) =>
    setpoint.configure([stage("staging"), stage("prod", { promoteFrom: ["staging"], ...more })]);
  configure();
  const first = await repo.commit(release(["staging", "prod"], "1"));
  const agent = await setpoint.start();
  await setpoint.reaches(first, "prod");
  const second = await killedAfter(release(["staging", "prod"], "2"), { repo, proxy }, agent);
  configure({ windows: CLOSED });
  await setpoint.start();
  await setpoint.reaches(second, "prod");
  expect(await versionOf(cluster, "prod")).toBe("2");
});
