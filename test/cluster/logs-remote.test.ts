import { expect } from "../harness/fixtures.ts";
import { startNode } from "../harness/node.ts";
import { object, serviceAccount } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";

const SLOW = { timeout: 40_000 };

test("logs and Events of a sync in another cluster are read there, through an outage, or say what is in the way", async ({
  repo,
  setpoint,
  cluster,
  east,
  onTestFinished,
}) => {
  const node = await startNode(east.plane);
  onTestFinished(() => node.stop());
  await cluster.apply(east.secret());
  await east.cluster.apply(serviceAccount("default"));
  setpoint.configure({ cluster: "east" });
  await repo.commit({
    "pod.yaml": object("v1", "Pod", "solo", { spec: { containers: [{ name: "app", image: "v1" }] } }),
  });
  expect((await setpoint.sync("--wait")).code).toBe(0);
  const run = (...args: string[]) => setpoint.spawn(...args, "app", "-n", setpoint.namespace);
  expect((await run("events").exited).stdout).toContain("Started container app");

  const following = run("logs", "--follow");
  await expect.poll(node.following, SLOW).toEqual([expect.stringContaining("follow=true")]);
  east.cutOff();
  node.hangUp();
  await expect.poll(following.stderr, SLOW).toContain("Out of date: Cannot reach");
  expect(await run("logs").exited).toMatchObject({ code: 1, stderr: expect.stringContaining("Cannot reach") });
  await node.print("solo", ["during the outage"]);
  east.proxy.intercept();
  await expect.poll(following.stdout, SLOW).toBe("solo/app started v1\nsolo/app during the outage\n");
  await following.stop();

  await cluster.delete(east.secret());
  const lost = await run("logs").exited;
  expect(lost).toMatchObject({ code: 1, stderr: expect.stringContaining("You have no way into the cluster east.") });
});
