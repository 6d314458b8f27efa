import { setTimeout as sleep } from "node:timers/promises";
import { range } from "es-toolkit";
import { test } from "../harness/fixtures.ts";
import { startMiddlebox } from "../harness/middlebox.ts";
import { configMap } from "../harness/objects.ts";

// Each mostly waits, so they run side by side. Every deadline is shorter than the 60 s after which a request fails.
const many = (key: string) => range(20).map((n) => configMap(`c${n}`, { key }));

test.concurrent("applies commits behind a firewall that drops idle connections", async ({
  repo,
  controlPlane,
  setpoint,
  user,
  expect,
  onTestFinished,
}) => {
  // Shorter than the time between two renewals, so that the Lease's connection is dropped too.
  const firewall = await startMiddlebox(controlPlane.url, { idleMs: 2000 });
  onTestFinished(firewall.stop);
  setpoint.env.KUBECONFIG = controlPlane.kubeconfig(user, { server: firewall.url });
  const agent = await setpoint.start();
  await setpoint.reaches(await repo.commit({ "a.yaml": many("first") }));
  await sleep(2500);
  await setpoint.reaches(await repo.commit({ "a.yaml": many("second") }));
  expect(firewall.droppedChunks()).toBeGreaterThan(0);
  expect(agent.logs().filter(({ reason }) => /WriterBusy|ClusterUnreachable/.test(reason))).toEqual([]);
});

test.concurrent("waits for a slow server, and sends a write that a webhook holds only once", async ({
  repo,
  cluster,
  setpoint,
  proxy,
  expect,
}) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "a.yaml": configMap("slow") }));
  await sleep(1000);
  const writes: string[] = [];
  proxy.intercept(({ path, isWrite }) => {
    if (!path.endsWith("/slow")) return;
    if (isWrite) writes.push(path);
    return sleep(4000);
  });
  await cluster.patch(configMap("slow"), { data: { key: "edited" } });
  await setpoint.until("repair", ({ detail }) => detail.drift.repaired.length === 1);
  expect(writes).toHaveLength(1);
  expect((await cluster.get(configMap("slow")))!.data.key).toBe("value");
});
