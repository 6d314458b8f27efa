import { stripVTControlCharacters } from "node:util";
import { builtCommand, expect, test } from "../harness/fixtures.ts";
import { configMap, object, persistentVolumeClaim, roleBinding } from "../harness/objects.ts";
import { anchor } from "../harness/story.ts";
import { inTerminal } from "../harness/terminal.ts";

const WAIT = { timeout: 30_000 };
const ESC = "\u001B";

const rowsOf = (table: string) =>
  table
    .trimEnd()
    .split("\n")
    .slice(1)
    .map((row) => row.split(/ {2,}/));
const jsonLines = (text: string) =>
  text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));

test("status puts what needs a person first, says what to run, and fits any output", async ({ repo, setpoint }) => {
  const here = ["-n", setpoint.namespace];
  const cli = (...args: string[]) => setpoint.cli(...args, ...here);
  setpoint.configure(["app", "billing", "mail"].map((name) => ({ name, path: name, labels: { team: name } })));
  const first = await repo.commit({
    "app/a.yaml": configMap("app"),
    "billing/a.yaml": configMap("billing"),
    "billing/data.yaml": persistentVolumeClaim("ledger"),
    "mail/a.yaml": configMap("mail"),
  });
  await setpoint.sync();
  const second = await repo.commit(
    { "app/b.yaml": configMap("sale"), "billing/data.yaml": null, "mail/a.yaml": "kind: [" },
    `Start the ${ESC}[2J\u009B31m sale, with a subject that is much too long for a narrow terminal`,
  );
  await setpoint.sync();

  const [table, one, json, chosen, history, typo, badSelector] = await Promise.all([
    cli("status"),
    cli("status", "billing"),
    cli("status", "-o", "json"),
    cli("status", "-l", "team in (app)"),
    cli("history", "app"),
    cli("status", "biling"),
    cli("status", "-l", "a b c"),
  ]);
  expect(rowsOf(table.stdout).map(([name, phase, , commit, , agent]) => [name, phase, commit, agent])).toEqual([
    ["mail", "Failed", first.slice(0, 7), "none"],
    ["billing", "Synced", second.slice(0, 7), "none"],
    ["app", "Synced", second.slice(0, 7), "none"],
  ]);
  expect(table.stdout).toContain("much too long for a narrow terminal");
  const { heldId } = await setpoint.status("billing");
  expect(one.stdout).toMatch(/1 prune held\n.*PersistentVolumeClaim .*ledger/);
  expect(one.stdout).toContain(`setpoint approve billing --id ${heldId} -n ${setpoint.namespace}`);
  expect(JSON.parse(json.stdout)).toMatchObject([
    { name: "mail", reason: "InvalidManifest", attention: true, revision: first, attemptedRevision: second },
    { name: "billing", attention: true, heldId },
    { name: "app", attention: false, agent: { state: "none" } },
  ]);
  expect(rowsOf(chosen.stdout).map(([name]) => name)).toEqual(["app"]);
  expect(rowsOf(history.stdout).map(([commit, , outcome, , changes]) => [commit, outcome, changes])).toEqual([
    [second.slice(0, 7), "Synced", "1 created"],
    [first.slice(0, 7), "Synced", "1 created"],
  ]);
  expect(typo).toMatchObject({ code: 2, stderr: expect.stringContaining('Did you mean "billing"?') });
  expect(badSelector).toMatchObject({ code: 2, stderr: expect.stringContaining("selector is not valid") });

  await setpoint.annotate({ "setpoint.dev/suspend": "true", "setpoint.dev/suspend-reason": `${ESC}]0;x\u0007\u009B` });
  const terminal = (env, ...args) =>
    inTerminal(builtCommand(), setpoint, { columns: 60, env }, [...args, ...here]).exited;
  const [coloured, plain, plainOne, pipedOne, names] = await Promise.all([
    terminal({}, "status"),
    terminal({ NO_COLOR: "1" }, "status"),
    terminal({ NO_COLOR: "1" }, "status", "mail"),
    cli("status", "app"),
    setpoint.cli("complete", "--", "rollback", ...here, "b"),
  ]);
  expect(coloured.screen).toContain(`${ESC}[31mFailed`);
  const widths = stripVTControlCharacters(coloured.screen + plainOne.screen)
    .split("\n")
    .filter((line) => !line.includes("setpoint "))
    .map(({ length }) => length);
  expect(Math.max(...widths)).toBe(60);
  expect(pipedOne.stdout).toContain("\\u001b]0;x");
  for (const text of [plain.screen, plainOne.screen, table.stdout, json.stdout, history.stdout, pipedOne.stdout])
    expect(text.replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  expect(names.stdout).toBe("billing\t\n:4\n");
});

test("a watch follows commits, outlasts an outage, and sees a Lease run out", async ({
  repo,
  cluster,
  setpoint,
  proxy,
  controlPlane,
  user,
}) => {
  const here = ["-n", setpoint.namespace];
  const first = await repo.commit(anchor);
  const agent = await setpoint.start("--kubeconfig", controlPlane.kubeconfig(user));
  const { annotations } = await setpoint.reaches(first);
  const watch = setpoint.spawn("status", "--watch", "-o", "json", ...here);
  const history = setpoint.spawn("history", "app", "--watch", ...here);
  const latest = () => jsonLines(watch.stdout()).at(-1);
  await expect.poll(latest, WAIT).toMatchObject({ phase: "Synced", revision: first, agent: { state: "alive" } });
  await expect.poll(history.stdout, WAIT).toContain(first.slice(0, 7));

  proxy.intercept(({ drop }) => drop());
  proxy.cutWatches();
  await expect.poll(watch.stderr, WAIT).toContain("Out of date: Cannot reach the cluster");
  const second = await repo.commit({ "b.yaml": configMap("b") }, "Add b");
  await setpoint.reaches(second);
  proxy.intercept();
  await expect.poll(watch.stderr, WAIT).toContain("Up to date again.");
  await expect.poll(latest, WAIT).toMatchObject({ phase: "Synced", revision: second });
  await expect.poll(history.stdout, WAIT).toMatch(new RegExp(`${second.slice(0, 7)} .* Add b`));

  // A frozen process still exists, so only the passing of time tells that it is dead.
  process.kill(agent.pid, "SIGSTOP");
  const lease = object(
    "coordination.k8s.io/v1",
    "Lease",
    annotations["setpoint.dev/lease"],
    {},
    { namespace: setpoint.namespace },
  );
  await cluster.patch(lease, { spec: { leaseDurationSeconds: 2 } });
  await expect.poll(latest, WAIT).toMatchObject({ phase: "AgentDead", attention: true, agent: { state: "dead" } });
  expect((await setpoint.status()).phase).toBe("Synced");
  const [one, resync] = await Promise.all([
    setpoint.cli("status", "app", ...here),
    setpoint.cli("resync", "app", ...here),
  ]);
  expect(one.stdout).toMatch(/^app {2}AgentDead\n[^]*dead, last seen/);
  expect(resync).toMatchObject({ code: 1, stdout: expect.stringContaining("No agent is running app") });

  await agent.kill();
  await cluster.delete(setpoint.statusRef());
  await expect.poll(latest, WAIT).toEqual({ name: "app", phase: "Removed" });
  expect(await watch.end("SIGINT")).toBe(0);
});

test("a reader sees the status, and is told why they cannot steer", async ({
  repo,
  cluster,
  controlPlane,
  setpoint,
}) => {
  await repo.commit(anchor);
  await setpoint.sync();
  const guest = controlPlane.claimGuest();
  const cli = (...args: string[]) =>
    setpoint.cli(...args, "-n", setpoint.namespace, "--kubeconfig", controlPlane.kubeconfig(guest));
  expect(await cli("status")).toMatchObject({ code: 1, stderr: expect.stringContaining("You may not read the syncs") });

  const extra = { namespace: setpoint.namespace };
  const rules = [
    { apiGroups: [""], resources: ["configmaps"], resourceNames: ["app-status"], verbs: ["get", "list", "watch"] },
  ];
  await cluster.create(object("rbac.authorization.k8s.io/v1", "Role", "reader", { rules }, extra));
  await cluster.create(
    roleBinding("reader", "reader", { kind: "User", name: guest }, { ...extra, roleRef: { kind: "Role" } }),
  );
  await expect.poll(async () => (await cli("status", "app")).stdout, WAIT).toMatch(/^app +Synced/m);
  expect(await cli("suspend", "app")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("You may read app but not steer it"),
  });
  expect((await setpoint.status()).annotations["setpoint.dev/suspend"]).toBeUndefined();
});
