import type { Access } from "../harness/access.ts";
import type { Cluster } from "../harness/cluster.ts";
import { builtCommand, expect, test } from "../harness/fixtures.ts";
import { gitRepository, kustomization } from "../harness/flux.ts";
import { clusterRole, configMap, deployment, job, roleBinding } from "../harness/objects.ts";
import { launch } from "../harness/processes.ts";
import type { Setpoint } from "../harness/setpoint.ts";
import { inTerminal } from "../harness/terminal.ts";

const SLOW = { timeout: 30_000 };
const logs = (setpoint: Setpoint, ...args: string[]) =>
  setpoint.spawn("logs", "app", "-n", setpoint.namespace, ...args);
const linesOf = (text: string) => text.split("\n").filter(Boolean);
const numbered = (word: string, amount: number) => Array.from({ length: amount }, (_, index) => `${word} ${index}`);
const untilPods = (cluster: Cluster, pattern: RegExp) =>
  expect.poll(() => cluster.kubectl(["get", "pods"]), SLOW).toMatch(pattern);

/** Makes the command run as one who may read statuses and workloads, and these resources of the core group. */
async function asReader(access: Access, cluster: Cluster, setpoint: Setpoint, ns: string, resources: string[]) {
  const [name, verbs] = [access.claimGuest(), ["get", "list", "watch"]];
  const rules = [
    { apiGroups: [""], resources: ["configmaps", ...resources], verbs },
    { apiGroups: ["apps"], resources: ["*"], verbs },
  ];
  await cluster.apply(clusterRole(name, rules));
  for (const namespace of [ns, setpoint.namespace])
    await cluster.apply(roleBinding(name, name, { kind: "User", name }, { namespace }));
  setpoint.env.KUBECONFIG = access.kubeconfig(name);
}

test("with no flags, the cause of a crash comes first, and flags narrow it as they do in kubectl", async ({
  repo,
  setpoint,
  cluster,
  node,
  controlPlane,
  ns,
}) => {
  node.program("crashing", { lines: [...numbered("boot", 40), "FATAL: no database"], exitCode: 3 });
  node.program("missing", { isUnpullable: true });
  const initContainers = [{ name: "prepare", image: "preparing" }];
  await repo.commit({
    "all.yaml": [
      deployment("front", { spec: { template: { spec: { initContainers } } } }),
      deployment("orders", { image: "crashing", replicas: 2 }),
      deployment("typo", { image: "missing" }),
    ],
  });
  await setpoint.start();
  const [[front], orders] = [await node.podsOf("front"), await node.podsOf("orders", 2)];
  await untilPods(cluster, /Running[^]*CrashLoopBackOff[^]*CrashLoopBackOff[^]*ImagePullBackOff/);
  await node.print(front, ["GET /", "GET /cart", "\tat Cart.load"]);

  const plain = await logs(setpoint).exited;
  expect(plain.code).toBe(0);
  expect(linesOf(plain.stdout)[0]).toMatch(/^orders-\S+\/app boot 0$/);
  expect(linesOf(plain.stdout).filter((it) => it.includes("FATAL"))).toHaveLength(2);
  expect(plain.stdout).toContain(`${front}/prepare started preparing`);
  expect(plain.stderr).toContain(
    `Pod ${orders[0]} of Deployment ${ns}/orders is Degraded: container app keeps crashing`,
  );
  expect(plain.stderr).toContain("It exited with code 3.");
  expect(plain.stderr).toMatch(/typo-\S+: It has not started: ImagePullBackOff\.[^]*setpoint events app/);

  const args = ["logs", "app", "-n", setpoint.namespace];
  const { screen } = await inTerminal(builtCommand(), setpoint, { columns: 120 }, args).exited;
  expect(screen.match(/FATAL: no database/g)).toHaveLength(1);
  expect(screen).toMatch(/Only the last 30 lines[^]*Left out: 2 pods/);
  expect(screen).not.toMatch(/GET|boot 0/);

  for (const flags of [[], ["--tail=2"], ["--timestamps"], ["--since=1h"]]) {
    const { stdout } = await logs(setpoint, "deploy/front", "--container=app", "--no-prefix", ...flags).exited;
    expect(stdout.trim()).toBe((await cluster.kubectl(["logs", front, "-c", "app", ...flags])).trim());
  }
  const previous = await logs(setpoint, orders[1], "--previous", "--no-prefix").exited;
  expect(previous.stdout.trim()).toBe((await cluster.kubectl(["logs", orders[1], "--previous"])).trim());
  expect((await logs(setpoint, "--since=2999-01-01T00:00:00Z").exited).stdout).toBe("");
  const found = await logs(setpoint, "--grep=get /c", "-o", "json").exited;
  expect(
    linesOf(found.stdout)
      .map((it) => JSON.parse(it))
      .filter(({ type }) => type === "line"),
  ).toMatchObject([{ namespace: ns, pod: front, container: "app", isPrevious: false, text: "GET /cart" }]);

  await node.exit(front, 137, "app");
  const restarted = await logs(setpoint, "front", "--container=app").exited;
  expect(restarted.stdout).toMatch(/\(previous\) \tat Cart.load\n\S+\/app started/);

  for (const [mistake, message] of [
    [["deployment/oders"], 'Did you mean "deployment/orders"?'],
    [["--container=web"], "There are: app, prepare."],
    [["--since=soon"], "--since must be"],
    [["--grep=("], "Invalid regular expression"],
  ] as const)
    expect(await logs(setpoint, ...mistake).exited).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  expect((await setpoint.cli("logs", "app", "-c", "app")).stderr).toContain("For a container, give --container.");
  // Completion gives up on a cluster that is slow.
  const offered = async () => (await setpoint.cli("complete", "--", ...args, "dep")).stdout;
  await expect.poll(offered).toContain("deployment/orders");

  await asReader(controlPlane, cluster, setpoint, ns, ["pods"]);
  const refused = await logs(setpoint).exited;
  expect(refused).toMatchObject({ code: 1, stdout: "" });
  expect(refused.stderr.match(/You may not read logs in the namespace/g)).toHaveLength(1);
  await asReader(controlPlane, cluster, setpoint, ns, []);
  const blind = await logs(setpoint).exited;
  expect(blind).toMatchObject({ code: 1, stderr: "Not shown where you may not list them: Pod.\n" });
});

test("following loses and doubles no line through dropped connections, restarts, an outage and a rollout", async ({
  repo,
  setpoint,
  node,
  proxy,
}) => {
  node.program("v1", { lines: ["v1 is up"] });
  node.program("v2", { lines: numbered("v2", 5) });
  await repo.commit({ "web.yaml": deployment("web", { image: "v1" }) });
  await setpoint.start();
  await setpoint.until("be healthy", ({ health }) => health === "Healthy");
  const [pod] = await node.podsOf("web");
  const following = logs(setpoint, "--follow", "--tail=0", "--no-prefix");
  const expected: string[] = [];
  const print = (...lines: string[]) => (expected.push(...lines), node.print(pod, lines));
  const caughtUp = () => expect.poll(() => linesOf(following.stdout()), SLOW).toEqual(expected);
  await expect.poll(node.following, SLOW).toEqual([expect.stringContaining("follow=true")]);

  await print("same", "same");
  await caughtUp();
  node.hangUp();
  await print("same", "while it was away");
  await caughtUp();

  await print("last words");
  await node.exit(pod, 1);
  expected.push("v1 is up");
  await caughtUp();

  proxy.intercept(({ path, respond }) => path.endsWith("/log") && respond(500, "dial tcp: connection refused"));
  proxy.silenceWatches();
  node.hangUp();
  await expect.poll(following.stderr, SLOW).toContain("Its node does not answer");
  await print("unseen end");
  await node.exit(pod, 2);
  expected.push("v1 is up");
  proxy.intercept();
  await caughtUp();
  expect(following.stderr()).toMatch(/code 1\.[^]*started again[^]*Reconnected[^]*code 2\.[^]*after 2 restarts/);
  proxy.cutWatches();

  await repo.commit({ "web.yaml": deployment("web", { image: "v2" }) });
  expected.push(...numbered("v2", 5));
  await caughtUp();
  await expect.poll(following.stderr, SLOW).toContain(`${pod}/app: The pod is gone.`);
  await following.end("SIGINT");
  expect((await following.exited).code).toBe(0);
  await expect.poll(node.following).toEqual([]);
});

test("a log stays text, a long one comes whole, and a reader that leaves ends the command", async ({
  repo,
  setpoint,
  node,
}) => {
  await repo.commit({ "web.yaml": deployment("web", { replicas: 3 }) });
  expect((await setpoint.sync("--wait")).code).toBe(0);
  const [odd, long] = await node.podsOf("web", 3);
  const invalid = Buffer.from([0x61, 0xff, 0x62]);
  await node.print(odd, ["\u001B[31mred\u001B[0m\r", "\u001B]0;title\u0007\u009B2J", invalid, "", "x".repeat(300_000)]);
  const { stdout } = await logs(setpoint, odd, "--no-prefix").exited;
  const cut = `${"x".repeat(65_536)}… [cut]`;
  expect(stdout.split("\n").slice(1)).toEqual(["red", "\\u001b]0;title\\u0007\\u009b2J", "a\uFFFDb", "", cut, ""]);

  await node.print(long, numbered("é line", 100_000));
  const whole = await logs(setpoint, long, "--no-prefix").exited;
  expect(linesOf(whole.stdout).slice(1).join()).toBe(numbered("é line", 100_000).join());

  const limited = logs(setpoint, "--follow", "--tail=0", "--max-streams=2");
  await expect.poll(limited.stderr, SLOW).toMatch(/At most 2 containers can be followed at once. Left out: web-/);
  await expect.poll(() => node.following().filter((it) => it.includes("follow=true")), SLOW).toHaveLength(2);
  await limited.stop();

  const line = `"$@" | head -n 1; exit \${PIPESTATUS[0]}`;
  const command = [process.execPath, builtCommand(), "logs", "app", long, "-f", "-n", setpoint.namespace];
  const piped = await launch("bash", ["-c", line, "bash", ...command], { env: setpoint.env }).exited;
  expect(piped).toMatchObject({ code: 0, stderr: "", stdout: expect.stringMatching(/^web-.* started .*\n$/) });
});

test("a failed hook shows its log, which is never in the status, or says that its delete policy took it", async ({
  repo,
  setpoint,
  node,
  cluster,
  ns,
}) => {
  await repo.commit({ "settings.yaml": configMap("settings") });
  await setpoint.sync();
  expect(await logs(setpoint).exited).toMatchObject({ code: 0, stdout: "", stderr: "The sync app has no pods.\n" });

  node.program("migrating", { lines: ["column exists already"], exitCode: 1 });
  const hook = (more = {}) =>
    job("migrate", {
      image: "migrating",
      annotations: { "setpoint.dev/hook": "pre", ...more },
      spec: { backoffLimit: 0 },
    });
  await setpoint.start();
  await setpoint.fails(await repo.commit({ "hook.yaml": hook() }));
  const failed = await logs(setpoint).exited;
  expect(failed.stdout).toMatch(/^migrate-\S+ column exists already\n$/);
  expect(failed.stderr).toContain(`of the hook Job ${ns}/migrate is Degraded`);
  expect(JSON.stringify(await cluster.get(setpoint.statusRef()))).not.toContain("column exists");

  await setpoint.fails(await repo.commit({ "hook.yaml": hook({ "setpoint.dev/hook-delete-policy": "hook-failed" }) }));
  const gone = await logs(setpoint).exited;
  expect(gone.stderr).toContain(`The hook Job ${ns}/migrate failed, and has been deleted, so its log is gone.`);
  await expect
    .poll(async () => (await setpoint.cli("events", "app", "-n", setpoint.namespace)).stdout, SLOW)
    .toMatch(/Started +Pod \S+\/migrate-[^]*BackoffLimitExceeded +Job/);
});

test("an interpreted sync goes by its object's name, and its parent points to it", async ({
  repo,
  setpoint,
  node,
  ns,
}) => {
  const sourceRef = { kind: "GitRepository", name: "fleet" };
  await repo.commit({
    "root/all.yaml": [
      gitRepository("fleet", ns, { url: repo.url }),
      kustomization("shop", ns, { path: "./shop", sourceRef, targetNamespace: ns }),
    ],
    "shop/web.yaml": deployment("web", { image: "v1" }),
  });
  setpoint.configure({ path: "root", interpret: ["flux"] });
  await setpoint.start();
  const [pod] = await node.podsOf("web");
  const run = async (command: string) => (await setpoint.cli(command, "ks/shop", "-n", setpoint.namespace)).stdout;
  await expect.poll(() => run("logs"), SLOW).toBe(`${pod}/app started v1\n`);
  expect(await run("events")).toContain(`Pod ${ns}/${pod}`);
  expect((await logs(setpoint).exited).stderr).toContain(`a sync that it declares: Kustomization/${ns}/shop.`);
});

test("a delete hook, which is no member, shows its log too when it fails", async ({ repo, setpoint, node }) => {
  node.program("backing-up", { lines: ["the bucket is full"], exitCode: 1 });
  const annotations = { "setpoint.dev/hook": "pre-delete" };
  const hook = job("backup", { image: "backing-up", annotations, spec: { backoffLimit: 0 } });
  await repo.commit({ "all.yaml": [configMap("settings"), hook] });
  expect((await setpoint.sync()).code).toBe(0);
  expect((await setpoint.cli("remove", "app", "--prune", "-n", setpoint.namespace)).code).toBe(1);
  expect((await logs(setpoint).exited).stdout).toMatch(/^backup-\S+ the bucket is full\n$/);
});
