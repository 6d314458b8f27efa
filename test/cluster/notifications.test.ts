import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { definition } from "../harness/agents.ts";
import { expect, isolatedTest, test } from "../harness/fixtures.ts";
import { serve } from "../harness/git-front.ts";
import { configMap, deployment } from "../harness/objects.ts";
import { mockService } from "../on-call/service.ts";

// The controller of the shared control plane would overwrite the status that this writes.
isolatedTest(
  "each change of state is told once, through retries and a restart, and a dead target holds nothing up",
  async ({ repo, gitServer, cluster, setpoint }) => {
    const [slack, hook, github] = await Promise.all([mockService(), mockService(), mockService(() => [201])]);
    const silent = await serve(() => {});
    writeFileSync(join(setpoint.home, "slack-url"), `${slack.url}/services/T0/B0/slack-secret\n`);
    setpoint.env.TOKEN = "token-secret";
    const token = { env: "TOKEN" };
    const targets = [
      { name: "silent", webhook: { url: silent, secret: token } },
      { name: "team", slack: { url: { file: "slack-url" } }, events: ["applied"] },
      { name: "hook", webhook: { url: hook.url, secret: token }, syncs: ["app"] },
      { name: "github", github: { url: gitServer.url, apiUrl: github.url, token } },
    ];
    const notifications = { cluster: "prod-eu", targets };
    setpoint.configure({}, { notifications });
    const expected: string[] = [];
    const hears = (...kinds) => {
      expected.push(...kinds.map((kind) => `sync.${kind}`));
      return expect.poll(() => hook.received.map(({ body }) => body.type)).toEqual(expected);
    };
    const stateOf = (commit) =>
      expect.poll(() => github.received.findLast(({ url }) => url === `/repos/app/statuses/${commit}`)?.body.state);

    const good = await repo.commit({ "a.yaml": configMap("a") }, "Tell <!channel> & co");
    const agent = await setpoint.start();
    await hears("applied");
    await stateOf(good).toBe("success");
    await expect.poll(() => slack.received[0]?.text).toContain("Tell &lt;!channel&gt; &amp; co");
    expect(slack.received[0].body.text).toBe("prod-eu: app applied a commit");
    expect(hook.received[0].body.data).toMatchObject({ cluster: "prod-eu", sync: "app", revision: good });
    expect(github.received[0]).toMatchObject({
      headers: { authorization: "Bearer token-secret" },
      body: { context: "setpoint/prod-eu/app" },
    });

    const mark = await setpoint.mark();
    const attempts = async () => (await mark.requests()).filter(({ name }) => name === "Not_A_Name").length;
    const bad = await repo.commit({ "bad.yaml": configMap("Not_A_Name") });
    await hears("failed");
    await stateOf(bad).toBe("failure");
    await expect.poll(attempts).toBeGreaterThan(2);
    await agent.kill();
    const [tried, posted] = [await attempts(), github.received.length];
    await setpoint.start();
    await expect.poll(attempts).toBeGreaterThan(tried + 1);
    expect(github.received).toHaveLength(posted);

    const fixed = await repo.commit({ "bad.yaml": null, "web.yaml": deployment("web") });
    await hears("recovered", "applied");
    await stateOf(fixed).toBe("pending");
    const rollOut = (status) =>
      cluster.patch(deployment("web"), { status: { observedGeneration: 1, ...status } }, { subresource: "status" });
    await rollOut({ conditions: [{ type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded" }] });
    await hears("degraded");
    await stateOf(fixed).toBe("failure");
    const conditions = [
      { type: "Progressing", status: "True", reason: "NewReplicaSetAvailable" },
      { type: "Available", status: "True" },
    ];
    await rollOut({ replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions });
    await hears("healthy");
    await stateOf(fixed).toBe("success");

    await setpoint.annotate({ "setpoint.dev/suspend": "true" });
    await hears("suspended");
    setpoint.configure({ name: "successor", path: "missing" }, { notifications });
    await hears("blocked");
    expect(setpoint.output()).not.toMatch(/slack-secret|token-secret/);
  },
);

test("a leader with no sync to run tells of a refused definition", async ({ cluster, setpoint }) => {
  const hook = await mockService();
  setpoint.env.TOKEN = "token";
  const targets = [{ name: "hook", webhook: { url: hook.url, secret: { env: "TOKEN" } } }];
  setpoint.configure([], { allowDefinitions: true, notifications: { cluster: "prod", targets } });
  await cluster.apply(definition(setpoint, "shop", { name: "shop", repo: "/srv/git" }));
  await setpoint.start();
  await expect
    .poll(() => hook.received.map(({ body }) => body))
    .toMatchObject([{ type: "sync.failed", data: { sync: "shop", reason: "InvalidDefinition" } }]);
});
