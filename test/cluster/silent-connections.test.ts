import { once } from "es-toolkit";
import { test } from "../harness/browser-fixture.ts";
import { startUi } from "../harness/browser.ts";
import { startMiddlebox } from "../harness/middlebox.ts";
import { configMap, serviceAccount } from "../harness/objects.ts";
import type { SeenRequest } from "../harness/proxy.ts";
import { anchor } from "../harness/story.ts";

// Each mostly waits, so they run side by side. The deadline is shorter than the 60 s after which a request fails.
const SOON = { timeout: 45_000 };

/** A tunnel that loses every connection, once, while the chosen request is under way. New ones get through. */
async function tunnelLostAt({ proxy, controlPlane, user, onTestFinished }, isChosen: (it: SeenRequest) => boolean) {
  const tunnel = await startMiddlebox(proxy.url);
  onTestFinished(tunnel.stop);
  const lose = once(() => {
    tunnel.silence();
    tunnel.restore();
  });
  proxy.intercept((request: SeenRequest) => isChosen(request) && lose());
  return { ...tunnel, flags: ["--kubeconfig", controlPlane.kubeconfig(user, { server: tunnel.url })] };
}

test.concurrent("the agent goes on with a pass whose connections go silent during a write", async ({
  repo,
  setpoint,
  proxy,
  controlPlane,
  user,
  expect,
  onTestFinished,
}) => {
  const rig = { proxy, controlPlane, user, onTestFinished };
  const tunnel = await tunnelLostAt(rig, ({ isWrite, path }) => isWrite && path.endsWith("/shop"));
  await setpoint.start(...tunnel.flags);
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
  controlPlane,
  user,
  expect,
  onTestFinished,
}) => {
  const commit = await repo.commit({ "a.yaml": serviceAccount("shop") });
  await setpoint.start("--kubeconfig", controlPlane.kubeconfig(user));
  await setpoint.reaches(commit);
  const rig = { proxy, controlPlane, user, onTestFinished };
  // Every tree of the process waits for this one reading, which takes two requests.
  let asked = 0;
  const tunnel = await tunnelLostAt(rig, ({ path }) => /^\/apis?$/.test(path) && ++asked === 2);
  const { page } = await browser.open(
    `${(await startUi(setpoint, "-n", setpoint.namespace, ...tunnel.flags)).url}&sync=app`,
  );
  await expect
    .poll(() => page.getByRole("treeitem").allTextContents(), SOON)
    .toContainEqual(expect.stringContaining("shop"));
  expect(tunnel.droppedChunks()).toBeGreaterThan(0);
});
