import { builtCommand, expect, test } from "../harness/fixtures.ts";
import { configMap, namespace, persistentVolumeClaim } from "../harness/objects.ts";
import { anchor, approveAndSync, fates, synced } from "../harness/story.ts";
import { inTerminal } from "../harness/terminal.ts";

const [data, logs] = ["data", "logs"].map((name) => persistentVolumeClaim(name));

test("approve with no terminal deletes nothing, and gives the command for what it lists", async ({
  repo,
  cluster,
  setpoint,
}) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ ...anchor, "data.yaml": data, "logs.yaml": logs }));
  const { heldId } = await setpoint.reaches(await repo.commit({ "data.yaml": null, "logs.yaml": null }));

  const refusal = await setpoint.cli("approve", "app", "--config", setpoint.config);
  expect(refusal).toMatchObject({ code: 1, stdout: expect.stringMatching(/2 prunes held\n.*\/data.*\n.*\/logs/) });
  expect(await fates(cluster, data, logs)).toEqual(["member", "member"]);
  const command = /run: setpoint (.*)/.exec(refusal.stderr)![1];
  expect(command).toBe(`approve app --id ${heldId} -n ${setpoint.namespace}`);
  expect((await setpoint.cli(...command.split(" "))).code).toBe(0);
  expect(await fates(cluster, data, logs)).toEqual(["gone", "gone"]);
});

test("approve at a terminal does not cover what was held while it asked", async ({ repo, cluster, setpoint }) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ ...anchor, "data.yaml": data, "logs.yaml": logs }));
  await setpoint.reaches(await repo.commit({ "data.yaml": null }));

  const terminal = inTerminal(builtCommand(), setpoint, { columns: 200 }, ["approve", "app", "-n", setpoint.namespace]);
  await expect.poll(terminal.screen).toContain("(y/N)");
  await setpoint.reaches(await repo.commit({ "logs.yaml": null }));
  terminal.type("y\r");
  expect((await terminal.exited).code).toBe(1);
  expect(await fates(cluster, data, logs)).toEqual(["member", "member"]);
});

test("an approval does not delete what was shown as staying", async ({ repo, cluster, setpoint, ns }) => {
  const shared = namespace(`${ns}-shared`);
  const tenant = configMap("b", {}, { namespace: `${ns}-shared` });
  await repo.commit({
    "app/anchor.yaml": configMap("anchor"),
    "app/old.yaml": [shared, data],
    "tenant/b.yaml": tenant,
  });
  setpoint.configure(["app", "tenant"].map((name) => ({ name, path: name })));
  await synced(setpoint, 0, "app");
  await synced(setpoint, 0, "tenant");
  await repo.commit({ "app/old.yaml": null });
  await synced(setpoint, 0, "app");
  const { stdout } = await setpoint.cli("approve", "app", "--config", setpoint.config);
  expect(stdout.split("\n").filter((line) => line.startsWith("  - stays "))).toEqual([
    expect.stringContaining(`Namespace ${ns}-shared`),
  ]);

  await repo.commit({ "tenant/b.yaml": null, "tenant/c.yaml": configMap("c") });
  await synced(setpoint, 0, "tenant");
  expect((await approveAndSync(setpoint)).detail.held).toMatchObject([{ approvable: true }, { approvable: true }]);
  expect(await fates(cluster, shared, data)).toEqual(["member", "member"]);
});
