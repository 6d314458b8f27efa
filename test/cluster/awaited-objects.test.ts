import { expect, test } from "../harness/fixtures.ts";
import { configMap, crd, customResource, roleBinding, serviceAccount } from "../harness/objects.ts";
import { daemonSet, turn } from "../harness/rollouts.ts";
import { anchor, fates } from "../harness/story.ts";

const says = (setpoint, words: string) =>
  setpoint.until(`say "${words}"`, (it) => it.reason === "DependencyNotReady" && it.message.includes(words));

test("a commit waits for a condition of an object whose kind is not served yet", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const definition = crd("Certificate", `${ns}.example.com`);
  const [tls, kind] = [customResource(definition, "tls"), `Certificate.${ns}.example.com`];
  const report = (...conditions: object[]) => cluster.patch(tls, { status: { conditions } }, { subresource: "status" });
  const dependsOn = [
    { kind, name: "tls", condition: "Ready" },
    { kind, name: "tls", condition: "Expired", status: "False" },
  ];
  setpoint.configure({ dependsOn });
  const commit = await repo.commit(anchor);
  await setpoint.start();
  await says(setpoint, "does not serve the kind");
  await cluster.apply(definition);
  await says(setpoint, "tls: it does not exist");
  await cluster.apply(tls);
  await says(setpoint, "its condition Ready is not set");
  await report({ type: "Ready", status: "False", message: "Asking the CA" });
  await says(setpoint, "its condition Ready is False: Asking the CA");
  await report({ type: "Ready", status: "True", observedGeneration: 0 });
  await says(setpoint, "out of date");
  await report({ type: "Ready", status: "True", observedGeneration: 1 });
  await says(setpoint, "its condition Expired is not set");
  expect(await fates(cluster, configMap("anchor"))).toEqual(["gone"]);
  await report({ type: "Ready", status: "True" }, { type: "Expired", status: "False" });
  await setpoint.reaches(commit);
});

test("a commit waits for health and an expression, read with the sync's own account", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const db = daemonSet("db");
  for (const it of [db, serviceAccount("deployer")]) await cluster.apply(it);
  const dependsOn = [
    { kind: "DaemonSet.apps", name: "db" },
    { kind: "ConfigMap", name: "schema", expression: "int(data.version) >= 2" },
  ];
  setpoint.configure({ dependsOn, serviceAccount: "deployer" });
  const commit = await repo.commit(anchor);
  await setpoint.start();
  await says(setpoint, "its status cannot be read");
  await cluster.apply(
    roleBinding("deployer", "cluster-admin", { kind: "ServiceAccount", name: "deployer", namespace: ns }),
  );
  await turn(cluster, db, "up");
  await cluster.apply(configMap("schema", { version: "1" }));
  await says(setpoint, "schema: its expression does not hold");
  await cluster.apply(configMap("schema", { version: "2" }));
  await setpoint.reaches(commit);
});
