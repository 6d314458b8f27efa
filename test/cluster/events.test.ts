import { builtCommand, expect, test } from "../harness/fixtures.ts";
import {
  clusterRole,
  configMap,
  deployment,
  type KubeObject,
  object,
  roleBinding,
  secret,
} from "../harness/objects.ts";
import type { Setpoint } from "../harness/setpoint.ts";
import { inTerminal } from "../harness/terminal.ts";

const SLOW = { timeout: 30_000 };
const events = (setpoint: Setpoint, ...args: string[]) =>
  setpoint.spawn("events", "app", "-n", setpoint.namespace, ...args);
const asJson = async (setpoint: Setpoint, ...args: string[]): Promise<any[]> =>
  JSON.parse((await events(setpoint, "-o", "json", ...args).exited).stdout);
const about = ({ apiVersion, kind, metadata: { name, namespace, uid } }: KubeObject) => ({
  apiVersion,
  kind,
  name,
  namespace,
  uid,
});

test("the Events of members and their pods come with the unhealthy first, in either shape, and nobody else's", async ({
  repo,
  setpoint,
  cluster,
  node,
  ns,
  controlPlane,
}) => {
  node.program("missing", { isUnpullable: true });
  const fillers = Array.from({ length: 30 }, (_, index) => configMap(`filler-${index}`));
  await cluster.apply(deployment("stranger"));
  await repo.commit({
    "all.yaml": [deployment("front"), deployment("typo", { image: "missing" }), clusterRole(ns), ...fillers],
  });
  const agent = await setpoint.start();
  await setpoint.until("be degraded", ({ health }) => health === "Degraded");
  await agent.stop();
  const [[typo], [front]] = [await node.podsOf("typo"), await node.podsOf("front")];
  const [role, filler] = [(await cluster.get(clusterRole(ns)))!, (await cluster.get(fillers[0]))!];
  const old = { involvedObject: { ...about(filler), uid: "an-earlier-one" }, reason: "Earlier" };
  await cluster.create(object("v1", "Event", "earlier", old));
  const audited = { involvedObject: about(role), reason: "Audited", message: "two\nlines \u001B[2J" };
  await cluster.create(object("v1", "Event", ns, audited, { namespace: "default" }));
  const series = { count: 7, lastObservedTime: "2020-01-01T00:05:00.000000Z" };
  const reporter = { reportingController: "example.com/reloader", reportingInstance: "one", action: "Reload" };
  const stale = {
    regarding: about(filler),
    type: "Warning",
    reason: "Stale",
    note: "not reloaded",
    series,
    ...reporter,
  };
  const modern = object("events.k8s.io/v1", "Event", "modern", { ...stale, eventTime: "2020-01-01T00:00:00.000000Z" });
  await cluster.create(modern);

  const { metadata } = (await cluster.get(deployment("front")))!;
  const second = { involvedObject: about({ ...deployment("front"), metadata }), lastTimestamp: "2020-01-01T00:00:00Z" };
  for (const reason of ["Zeroth", "First"])
    await cluster.create(object("v1", "Event", reason.toLowerCase(), { ...second, reason }));
  expect((await asJson(setpoint, "front")).slice(0, 2)).toMatchObject([{ reason: "Zeroth" }, { reason: "First" }]);

  const mark = await setpoint.mark();
  const all = await asJson(setpoint);
  const lists = (await mark.requests()).filter(({ resource, verb }) => resource === "events" && verb === "list");
  expect(lists).toHaveLength(2);
  const members = [...new Set(all.map(({ member }) => member))];
  expect(members).toEqual([
    `Deployment ${ns}/typo`,
    `ConfigMap ${ns}/filler-0`,
    `ClusterRole ${ns}`,
    `Deployment ${ns}/front`,
  ]);
  const counted = { count: 7, first: "2020-01-01T00:00:00Z", last: "2020-01-01T00:05:00Z", message: "not reloaded" };
  expect(all.filter((it) => it.object.startsWith("ConfigMap"))).toMatchObject([counted]);
  const { items } = JSON.parse(await cluster.kubectl(["events", "--for", `pod/${typo}`, "-o", "json"]));
  expect((await asJson(setpoint, `pod/${typo}`)).map(({ message }) => message)).toEqual(
    items.map((it: any) => it.message),
  );
  expect((await asJson(setpoint, "--warnings", "--since=1h")).map(({ reason }) => reason)).toEqual(["Failed"]);
  expect((await events(setpoint, "--grep=audited").exited).stdout).toMatch(/^LAST.*\n.* two lines \\u001b\[2J\n$/);

  const { screen } = await inTerminal(builtCommand(), setpoint, { columns: 80 }, [
    "events",
    "app",
    "-n",
    setpoint.namespace,
  ]).exited;
  expect(screen).toMatch(
    /Failed to pull image "missing": not found[^]*\(x7\) not reloaded[^]*Left out: \d Normal Events/,
  );

  const watching = events(setpoint, "--watch");
  await expect.poll(watching.stdout, SLOW).toContain("(x7) not reloaded");
  await cluster.patch(modern, { series: { ...series, count: 8 } });
  await cluster.kubectl(["delete", "pod", front]);
  const [successor] = await node.podsOf("front");
  await expect.poll(watching.stdout, SLOW).toMatch(new RegExp(`Started +Pod ${ns}/${successor}`));
  expect(watching.stdout().match(/not reloaded|Failed to pull/g)).toEqual([
    "Failed to pull",
    "not reloaded",
    "not reloaded",
  ]);
  await watching.stop();
  expect((await asJson(setpoint, "front")).map((it) => it.object)).toContain(`Pod ${ns}/${front}`);

  const [name, verbs] = [controlPlane.claimGuest(), ["get", "list", "watch"]];
  const rules = [
    { apiGroups: [""], resources: ["configmaps"], verbs },
    { apiGroups: ["events.k8s.io"], resources: ["events"], verbs },
  ];
  await cluster.apply(clusterRole(name, rules));
  for (const namespace of [ns, setpoint.namespace])
    await cluster.apply(roleBinding(name, name, { kind: "User", name }, { namespace }));
  setpoint.env.KUBECONFIG = controlPlane.kubeconfig(name);
  const partial = await events(setpoint, "-o", "json").exited;
  expect(partial).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("may not list them: ClusterRole, Deployment"),
  });
  expect(JSON.parse(partial.stdout)).toMatchObject([{ ...counted, count: 8, source: "example.com/reloader" }]);
});

test("an Event that may quote a secret shows it only when asked to", async ({ repo, setpoint, cluster, node }) => {
  node.program("shop:s3cret-tag", { isUnpullable: true });
  node.program("plain:hunter22", { isUnpullable: true });
  await cluster.apply(secret("values", { TAG: "s3cret-tag" }, { namespace: setpoint.namespace }));
  setpoint.configure({ substitute: { from: [{ secret: "values" }] } });
  await repo.commit({
    "shop.yaml": deployment("shop", { image: "shop:${TAG}" }),
    "plain.yaml": [deployment("plain", { image: "plain:hunter22" }), secret("login", { password: "hunter22" })],
  });
  expect((await setpoint.sync()).code).toBe(0);
  await expect.poll(() => asJson(setpoint, "--warnings"), SLOW).toHaveLength(2);

  const { stdout, stderr } = await events(setpoint).exited;
  expect(stdout).toContain('Failed to pull image "plain:[hidden]"');
  expect(stderr).toContain("--show-secrets");
  expect((await events(setpoint, "--grep=s3cret").exited).stdout).toBe("");
  await setpoint.cli("logs", "app", "-n", setpoint.namespace);
  expect(setpoint.output()).not.toMatch(/s3cret-tag|hunter22/);
  expect((await events(setpoint, "--show-secrets").exited).stdout).toContain("shop:s3cret-tag");
});
