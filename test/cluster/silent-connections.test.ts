import { setTimeout as sleep } from "node:timers/promises";
import { once } from "es-toolkit";
import { startUi } from "../harness/browser.ts";
import { configMap } from "../harness/objects.ts";
import type { Rule, SeenRequest } from "../harness/proxy.ts";
import { anchor } from "../harness/story.ts";
import { test, type Tunnel } from "../harness/tunnel.ts";

// Each mostly waits, so they run side by side. The deadline is shorter than the 60 s after which a request fails.
const SOON = { timeout: 50_000 };

/** The tunnel loses every connection, once, while the chosen request is under way. New ones get through. */
function losingAt(tunnel: Tunnel, isChosen: (it: SeenRequest) => boolean): Rule {
  const lose = once(() => {
    tunnel.silence();
    tunnel.restore();
  });
  return (request) => isChosen(request) && lose();
}

test.concurrent("the agent goes on with a pass whose connections go silent during a write", async ({
  repo,
  setpoint,
  proxy,
  tunnel,
  expect,
}) => {
  proxy.intercept(losingAt(tunnel, ({ isWrite, path }) => isWrite && path.endsWith("/shop")));
  await setpoint.start("--kubeconfig", tunnel.kubeconfig);
  await setpoint.reaches(await repo.commit(anchor));
  const commit = await repo.commit({ "a.yaml": configMap("shop") });
  await expect.poll(setpoint.status, SOON).toMatchObject({ phase: "Synced", revision: commit });
  expect(tunnel.droppedChunks()).toBeGreaterThan(0);
});

test.concurrent("the page shows members although its connections went silent during discovery", async ({
  browser,
  repo,
  setpoint,
  proxy,
  tunnel,
  expect,
}) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit(anchor));
  // Every tree of the process waits for this one reading, which takes two requests.
  let asked = 0;
  proxy.intercept(losingAt(tunnel, ({ path }) => /^\/apis?$/.test(path) && ++asked === 2));
  const ui = await startUi(setpoint, "-n", setpoint.namespace, "--kubeconfig", tunnel.kubeconfig);
  const { page } = await browser.open(`${ui.url}&sync=app`);
  await expect.poll(async () => (await page.getByRole("treeitem").allTextContents()).join(), SOON).toContain("anchor");
  expect(tunnel.droppedChunks()).toBeGreaterThan(0);
});

test.concurrent("a slow webhook gets its time, although watches keep lagging", async ({
  repo,
  gitServer,
  cluster,
  setpoint,
  proxy,
  expect,
}) => {
  const [shop, busy] = [configMap("shop"), await gitServer.createRepo("busy")];
  setpoint.configure([{}, { name: "busy", repo: busy.url }]);
  await repo.commit(anchor);
  await busy.commit({ "a.yaml": configMap("busy") });
  await setpoint.start("--kubeconfig", proxy.kubeconfig);
  for (const name of ["app", "busy"]) await setpoint.until("be synced", ({ phase }) => phase === "Synced", name);
  let tries = 0;
  proxy.intercept(async ({ isWrite, path }) => {
    if (!isWrite || !path.endsWith("/shop")) return;
    tries++;
    await sleep(20_000);
  });
  const commit = await repo.commit({ "shop.yaml": shop });
  // No watch shows the other sync's writes, and each of those casts suspicion on every connection.
  for (let round = 0; !(await cluster.get(shop)); round++) {
    expect(tries).toBeLessThanOrEqual(2);
    proxy.silenceWatches();
    await busy.commit({ "a.yaml": configMap("busy", { round: String(round) }) });
    await sleep(1000);
  }
  const { detail } = await setpoint.reaches(commit);
  expect(detail.history.map(({ outcome }) => outcome)).toEqual(["Synced", "Synced"]);
});
