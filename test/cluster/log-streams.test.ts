import { containersOf } from "../../src/inspect/containers.ts";
import type { LogEntry } from "../../src/inspect/log-entry.ts";
import { Logs } from "../../src/inspect/logs.ts";
import { connect } from "../../src/kube/cluster.ts";
import { expect, test } from "../harness/fixtures.ts";
import { startMiddlebox } from "../harness/middlebox.ts";
import { deployment, object } from "../harness/objects.ts";

const SLOW = { timeout: 30_000 };

test("a log goes on after its connection has gone silent, and a busy reader gets nothing more until it is ready", async ({
  cluster,
  controlPlane,
  node,
  user,
  ns,
  onTestFinished,
}) => {
  await cluster.apply(deployment("web", { image: "v1" }));
  await cluster.kubectl(["rollout", "status", "deployment/web"]);
  const [name] = await node.podsOf("web");
  const pod = (await cluster.get(object("v1", "Pod", name)))!;
  const middlebox = await startMiddlebox(controlPlane.url);
  const reached = connect({ kubeconfig: controlPlane.kubeconfig(user, { server: middlebox.url }) });
  const entries: LogEntry[] = [];
  let ready = Promise.resolve();
  const logs = new Logs(
    () => reached,
    { run: "latest", follow: true, silenceMs: 300 },
    (more) => (entries.push(...more), ready),
  );
  onTestFinished(() => {
    [logs, reached].forEach((it) => it.close());
    middlebox.stop();
  });
  const texts = () => entries.flatMap((it) => (it.type === "line" ? it.text : []));
  await logs.cover([{ id: pod.metadata.uid, namespace: ns, name, created: "", containers: containersOf(pod) }]);
  await expect.poll(node.following, SLOW).toEqual([expect.stringContaining("follow=true")]);

  middlebox.silence();
  await node.print(name, ["into the void"]);
  middlebox.restore();
  await expect.poll(texts, SLOW).toEqual(["started v1", "into the void"]);

  let letGo!: () => void;
  ready = new Promise((resolve) => (letGo = resolve));
  await node.print(name, ["taken"]);
  await expect.poll(texts, SLOW).toContain("taken");
  await node.print(name, ["held back"]);
  expect(await cluster.kubectl(["logs", name])).toContain("held back");
  expect(texts()).not.toContain("held back");
  letGo();
  await expect.poll(texts, SLOW).toEqual(["started v1", "into the void", "taken", "held back"]);
});

test("a restart is told although the node gave the new run before its status did", async ({
  cluster,
  node,
  proxy,
  ns,
  onTestFinished,
}) => {
  await cluster.apply(deployment("web", { image: "v1" }));
  await cluster.kubectl(["rollout", "status", "deployment/web"]);
  const [name] = await node.podsOf("web");
  const read = async () => (await cluster.get(object("v1", "Pod", name)))!;
  const before = await read();
  proxy.intercept(({ path, respond }) => path.endsWith(name) && respond(200, before));
  const reached = connect({ kubeconfig: proxy.kubeconfig });
  const told: string[] = [];
  const logs = new Logs(
    () => reached,
    { run: "latest", follow: true },
    (entries) => void told.push(...entries.map((it) => (it.type === "line" ? it.text : it.reason))),
  );
  onTestFinished(() => [logs, reached].forEach((it) => it.close()));
  const cover = (pod: typeof before) =>
    logs.cover([{ id: pod.metadata.uid, namespace: ns, name, created: "", containers: containersOf(pod) }]);
  await cover(before);
  await expect.poll(node.following, SLOW).toEqual([expect.stringContaining("follow=true")]);

  await node.exit(name, 1);
  await expect.poll(() => told, SLOW).toEqual(["started v1", "started v1"]);
  proxy.intercept();
  await cover(await read());
  await node.print(name, ["later"]);
  await expect.poll(() => told, SLOW).toEqual(["started v1", "started v1", "Exited", "Restarted", "later"]);
});
