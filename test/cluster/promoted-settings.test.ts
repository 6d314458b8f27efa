import { setTimeout as sleep } from "node:timers/promises";
import { SETTLING_MS } from "../../src/reconcile/promotion.ts";
import { definition } from "../harness/agents.ts";
import { startChartServer } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";
import { CLOSED, command, HEALTH, stage, takes, waits } from "../harness/stages.ts";

const dataIn = async (cluster, namespace) => (await cluster.get(configMap("web", {}, { namespace })))?.data;

test("a chart's version and values wait for the earlier stage, also when the next are declared already", async ({
  repo,
  cluster,
  setpoint,
  ns,
  onTestFinished,
}) => {
  const server = await startChartServer("web", ["1.0.0", "1.1.0", "1.2.0"]);
  onTestFinished(server.stop);
  // The size "huge" never gets Healthy.
  const healthRules = [{ kind: "ConfigMap", current: "data.size != 'huge'" }];
  const declare = (version: string, size: string, prod = {}, prodSize = size) => {
    const sync = (name, values, more = {}) => ({
      [`root/${name}.yaml`]: definition(setpoint, name, {
        name,
        targetNamespace: `${ns}-${name}`,
        interval: "100ms",
        healthRules,
        ...more,
        helm: { repo: server.http, chart: "web", version, values },
      }),
    });
    const later = { promoteFrom: ["staging"], soak: "1s", ...prod };
    return repo.commit({ ...sync("prod", { size: prodSize }, later), ...sync("staging", { size }) });
  };
  const prodHas = (version, size) => expect.poll(() => dataIn(cluster, `${ns}-prod`)).toEqual({ version, size });
  setpoint.configure({ name: "root", path: "root" }, { allowDefinitions: true });
  await declare("1.0.0", "small");
  await setpoint.start();
  await prodHas("1.0.0", "small");

  await declare("1.0.0", "huge");
  await setpoint.until(
    "wait",
    ({ message }) => /with its new settings waits for staging, .*not healthy/.test(message!),
    "prod",
  );
  await cluster.patch(configMap("web", {}, { namespace: `${ns}-prod` }), { data: { size: "edited" } });
  await prodHas("1.0.0", "small");

  await declare("1.1.0", "medium", { windows: CLOSED });
  await waits(setpoint, "prod", "WindowClosed");
  await declare("1.2.0", "huge");
  await prodHas("1.1.0", "medium");
  await waits(setpoint, "prod", "StageNotReady", "1.2.0");
  expect((await command(setpoint, "promote prod")).code).toBe(0);
  await prodHas("1.2.0", "huge");

  await declare("1.2.0", "large");
  await prodHas("1.2.0", "large");
  await declare("1.2.0", "large", {}, "own");
  await prodHas("1.2.0", "own");
});

/** Each commit gives both stages one color twice: in their files, and in their definitions. */
function definedStages({ repo, cluster, setpoint, ns }) {
  setpoint.configure({ name: "root", path: "root" }, { allowDefinitions: true });
  const declare = (color: string, state: string, prod = {}, staging = {}, text = color) => {
    const sync = (name, more = {}) => ({
      [`${name}/app.yaml`]: configMap(name, { color: "${COLOR}", text, state }),
      [`root/${name}.yaml`]: definition(setpoint, name, {
        ...stage(name, { repo: repo.url, targetNamespace: ns, interval: "100ms", ...more }),
        substitute: { vars: { COLOR: color } },
      }),
    });
    return repo.commit({ ...sync("staging", staging), ...sync("prod", { promoteFrom: ["staging"], ...prod }) });
  };
  return { declare, dataOf: async () => (await cluster.get(configMap("prod")))?.data };
}

const hasPending = (setpoint, amount: number) =>
  setpoint.until(`note ${amount}`, ({ detail }) => detail.promotion.pending?.length === amount, "prod");

test("settings that the earlier stage has refused are not promoted", async ({ repo, cluster, setpoint, ns }) => {
  const { declare, dataOf } = definedStages({ repo, cluster, setpoint, ns });
  const red = await declare("red", "up");
  await setpoint.start();
  await setpoint.reaches(red, "prod");
  await declare("green", "up", {}, { timeout: "five minutes" }, "red");
  await waits(setpoint, "prod", "StageFailed");
  await sleep(SETTLING_MS);
  expect(await dataOf()).toMatchObject({ color: "red" });
  await setpoint.reaches(await declare("green", "up"), "prod");
});

test.for(["unpin", "promote"])(
  "%s gives a commit its own settings, and not later ones",
  async (action, { repo, cluster, setpoint, ns }) => {
    const { declare, dataOf } = definedStages({ repo, cluster, setpoint, ns });
    const red = await declare("red", "up");
    await setpoint.start();
    await setpoint.reaches(red, "prod");
    await command(setpoint, "pin prod");
    const more = action === "promote" ? { soak: "1h" } : {};
    const green = await declare("green", "up", more);
    await hasPending(setpoint, 1);
    await setpoint.reaches(green, "staging");
    await sleep(SETTLING_MS);
    await takes(setpoint, "staging", await declare("blue", "crashed", more));
    await hasPending(setpoint, 2);
    await command(setpoint, action === "promote" ? `promote prod ${green}` : "unpin prod");
    await takes(setpoint, "prod", green);
    expect(await dataOf()).toMatchObject({ color: "green", text: "green" });
  },
);

test("a definition's settings go with their commit, and the plan is that of the two", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const { declare, dataOf } = definedStages({ repo, cluster, setpoint, ns });
  const red = await declare("red", "up");
  const agent = await setpoint.start();
  await setpoint.reaches(red, "prod");

  const green = await declare("green", "up", { apply: "manual" });
  const { planId } = await setpoint.until("plan", ({ detail }) => detail.plan?.commit.id === green, "prod");
  const blue = await declare("blue", "crashed", { apply: "manual" });
  await hasPending(setpoint, 2);
  await agent.stop();
  await setpoint.annotate({ "setpoint.dev/refresh": "after the restart" }, "prod");
  await setpoint.start();
  await setpoint.until("be back", ({ lastRefresh }) => lastRefresh === "after the restart", "prod");
  expect(await dataOf()).toMatchObject({ color: "red", text: "red" });
  await setpoint.until("plan again", (it) => it.planId && it.detail.plan.commit.id === green, "prod");
  const approved = await command(setpoint, `approve prod --id ${planId}`);
  expect(approved.code, approved.stdout + approved.stderr).toBe(0);
  await waits(setpoint, "prod", "StageFailed", blue);
  expect(await dataOf()).toMatchObject({ color: "green", text: "green" });
});

test("a chart's range is promoted by version, alone or beside a repository", async ({
  repo,
  cluster,
  setpoint,
  ns,
  onTestFinished,
}) => {
  const server = await startChartServer("web", ["1.0.0"]);
  onTestFinished(server.stop);
  const helm = { repo: server.http, chart: "web", version: "semver:^1" };
  const healthRules = [{ kind: "ConfigMap", current: "data.version != '1.2.0'" }];
  const sync = (name, more) => ({ name, ...HEALTH, healthRules, targetNamespace: `${ns}-${name}`, helm, ...more });
  const values = { path: "none", helm: { ...helm, valuesFiles: ["values.yaml"] } };
  await repo.commit({ "values.yaml": "size: small", "none/README": "" });
  setpoint.configure([
    sync("a", { repo: undefined }),
    sync("b", { repo: undefined, promoteFrom: ["a"] }),
    sync("c", { ...values, path: ".", exclude: ["values.yaml"] }),
    sync("d", { ...values, path: ".", exclude: ["values.yaml"], promoteFrom: ["c"] }),
  ]);
  const versions = () => Promise.all(["b", "d"].map(async (it) => (await dataIn(cluster, `${ns}-${it}`))?.version));
  await setpoint.start();
  await expect.poll(versions).toEqual(["1.0.0", "1.0.0"]);
  await server.publish("1.1.0");
  await expect.poll(versions).toEqual(["1.1.0", "1.1.0"]);
  await server.publish("1.2.0");
  for (const name of ["b", "d"]) await setpoint.until("wait", ({ message }) => message?.includes("not healthy"), name);
  expect(await versions()).toEqual(["1.1.0", "1.1.0"]);
});
