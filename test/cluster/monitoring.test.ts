import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { expect, test } from "../harness/fixtures.ts";
import { configMap, persistentVolumeClaim } from "../harness/objects.ts";
import { ANY_PORT, scrape, statusOf, urlOf } from "../harness/on-call.ts";
import { projectRoot, run } from "../harness/processes.ts";
import { mockService } from "../on-call/service.ts";

const shipped = (file) => readFileSync(join(projectRoot, "deploy/monitoring", file), "utf8");

test("metrics follow a sync through commits, drift and an outage, and forget it when it goes", async ({
  repo,
  gitServer,
  cluster,
  setpoint,
}) => {
  gitServer.setAuth({ username: "robot", password: "s3cr3t-in-url" });
  const app = { repo: repo.url.replace("//", "//robot:s3cr3t-in-url@"), path: "app" };
  const other = { ...app, name: "other", path: "other" };
  setpoint.env.SIGNING = "signing-secret";
  const webhook = { url: (await mockService(() => [410])).url, secret: { env: "SIGNING" } };
  const topLevel = {
    listen: ANY_PORT,
    webhooks: { listen: ANY_PORT, secret: { env: "SIGNING" } },
    notifications: { cluster: "test", targets: [{ name: "gone", webhook, syncs: ["other"] }] },
  };
  setpoint.configure([app, other], topLevel);
  const first = await repo.commit({
    "app/a.yaml": configMap("a"),
    "app/claim.yaml": persistentVolumeClaim("data"),
    "other/b.yaml": configMap("b"),
  });
  const url = await urlOf(await setpoint.start(), "metrics");
  const metrics = expect.poll(() => scrape(url), { interval: 100 });
  await setpoint.reaches(first);
  await setpoint.reaches(first, "other");

  await setpoint.reaches(await repo.commit({ "app/a.yaml": configMap("a", { key: "new" }), "app/claim.yaml": null }));
  await cluster.patch(configMap("a"), { data: { key: "edited" } });
  await metrics.toMatchObject({
    setpoint_leader: 1,
    'setpoint_sync_phase{sync="app",phase="Synced",reason="PrunesHeld"}': 1,
    'setpoint_sync_health{sync="other",health="Healthy"}': 1,
    'setpoint_sync_held_prunes{sync="app"}': 1,
    'setpoint_sync_attention{sync="app"}': 1,
    'setpoint_sync_attention{sync="other"}': 0,
    'setpoint_sync_drift_repairs_total{sync="app"}': 1,
    'setpoint_object_changes_total{action="created"}': 3,
    'setpoint_commit_to_applied_seconds_bucket{le="120"}': 1,
    setpoint_commit_to_applied_seconds_count: 1,
    'setpoint_git_requests_total{operation="fetch",result="ok"}': 2,
    'setpoint_api_requests_total{method="PATCH",code="201"}': expect.any(Number),
    'setpoint_notifications_total{target="gone",result="failed"}': 1,
  });

  const text = await (await fetch(`${url}/metrics`)).text();
  expect(text).not.toMatch(/s3cr3t|robot/);
  await run("promtool", ["check", "metrics"], { stdin: text });
  const queries = [
    ...parse(shipped("alerts.yaml")).groups.flatMap(({ rules }) => rules),
    ...JSON.parse(shipped("dashboard.json")).panels.flatMap(({ targets }) => targets),
  ];
  const named = new Set(queries.flatMap(({ expr }) => expr.match(/\b(?:setpoint|process|nodejs)_\w+/g)));
  const served = new Set(text.match(/^\w+|(?<=^# TYPE )\w+/gm));
  expect([...named].filter((name) => !served.has(name))).toEqual([]);
  const manual = readFileSync(join(projectRoot, "docs/monitoring.md"), "utf8");
  expect(text.match(/(?<=# TYPE )setpoint_\w+/g)!.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);

  gitServer.setFault("down");
  await setpoint.fails();
  const failedAt = Date.now() / 1000;
  await metrics.toMatchObject({ 'setpoint_sync_errors{sync="app"}': 1 });
  const polledAt = (await scrape(url))['setpoint_sync_last_successful_poll_timestamp_seconds{sync="app"}'];
  expect(polledAt).toSatisfy((seconds) => seconds > failedAt - 120 && seconds <= failedAt);
  expect([await statusOf(`${url}/healthz`), await statusOf(`${url}/readyz`)]).toEqual([200, 200]);
  gitServer.setFault();

  setpoint.configure([app], { ...topLevel, lisen: ANY_PORT });
  await metrics.toMatchObject({ 'setpoint_settings_errors{reason="InvalidSettings"}': 1, setpoint_syncs: 2 });
  setpoint.configure([app], topLevel);
  await metrics.toMatchObject({ 'setpoint_settings_errors{reason="InvalidSettings"}': 0, setpoint_syncs: 1 });
  expect(Object.keys(await scrape(url)).filter((series) => series.includes('"other"'))).toEqual([]);
});

test("it is ready once it has seen the Lease, also as a standby and through an outage", async ({
  repo,
  setpoint,
  proxy,
}) => {
  const commit = await repo.commit({ "a.yaml": configMap("a") });
  const readiness = (url) => fetch(`${url}/readyz`).then(async (it) => `${it.status} ${(await it.text()).trim()}`);
  proxy.intercept(({ drop }) => drop());
  const leader = await urlOf(await setpoint.start("--listen", ANY_PORT), "metrics");
  expect(await readiness(leader)).toMatch(/^503 starting/);
  expect(await statusOf(`${leader}/healthz`)).toBe(200);
  proxy.intercept();
  await setpoint.reaches(commit);
  expect(await readiness(leader)).toBe("200 leading");

  const standby = await urlOf(await setpoint.start("--listen", ANY_PORT), "metrics");
  await expect.poll(() => readiness(standby)).toBe("200 standing by");
  expect(await scrape(standby)).toMatchObject({ setpoint_leader: 0, setpoint_syncs: 0 });

  proxy.intercept(({ drop }) => drop());
  await expect.poll(async () => Object.keys(await scrape(standby)).join()).toContain('code="none"');
  expect(await readiness(standby)).toBe("200 standing by");

  const clash = await (await setpoint.start("--listen", new URL(leader).host)).exited;
  expect(clash).toMatchObject({ code: 2, stderr: expect.stringContaining("the port is in use") });
});
