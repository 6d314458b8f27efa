import { expect, test } from "../harness/fixtures.ts";
import { startGitServer } from "../harness/git-server.ts";
import { configMap, object } from "../harness/objects.ts";

const afterRequests = (gitServer, amount) =>
  expect.poll(() => gitServer.requests.length).toBeGreaterThan(gitServer.requests.length + amount);

test("at rest it polls Git, renews its Lease and logs nothing", async ({ repo, gitServer, cluster, setpoint }) => {
  const agent = await setpoint.start();
  await setpoint.reaches(await repo.commit({ "a.yaml": configMap("a") }));
  await expect.poll(() => cluster.kubectl(["get", "events", "-n", setpoint.namespace])).toContain("Applied");
  await afterRequests(gitServer, 3);
  const [mark, logged] = [await setpoint.mark(), agent.logs().length];
  await afterRequests(gitServer, 10);
  expect((await mark.requests()).filter(({ resource }) => resource !== "leases")).toEqual([]);
  expect(agent.logs()).toHaveLength(logged);

  await agent.stop();
  const restart = await setpoint.mark();
  await setpoint.start();
  await expect.poll(async () => (await restart.requests()).filter(({ verb }) => verb === "watch").length).toBe(2);
  await afterRequests(gitServer, 3);
  expect(
    (await restart.requests()).filter(
      ({ resource, verb }) => resource !== "leases" && !["get", "list", "watch"].includes(verb),
    ),
  ).toEqual([]);
});

test("syncs on one repository share a fetch, and only the touched one writes members", async ({
  repo,
  gitServer,
  setpoint,
}) => {
  const names = ["one", "two", "three", "four", "five", "six"];
  setpoint.configure(names.map((name) => ({ name, path: name })));
  const first = await repo.commit(Object.fromEntries(names.map((name) => [`${name}/a.yaml`, configMap(name)])));
  expect((await setpoint.sync()).code).toBe(0);
  expect(gitServer.requests.length).toBeLessThan(names.length);

  await setpoint.start();
  for (const name of names) await setpoint.reaches(first, name);
  const mark = await setpoint.mark();
  const second = await repo.commit({ "two/a.yaml": configMap("two", { key: "new" }) });
  for (const name of names) await setpoint.reaches(second, name);
  expect((await mark.memberWrites()).map(({ name }) => name)).toEqual(["two"]);
});

test("follows a branch through a force-push, a moved tag, a commit and a local repository", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const first = await repo.commit({ "a.yaml": configMap("a", { v: "1" }) });
  await repo.git("tag", "-a", "-m", "release", "v1", first);
  const second = await repo.commit({ "a.yaml": configMap("a", { v: "2" }) });
  const refs = { branch: { ref: "main" }, tag: { ref: "v1" }, commit: { ref: first }, local: { repo: repo.dir } };
  setpoint.configure(
    Object.entries(refs).map(([name, source]) => ({ name, targetNamespace: `${ns}-${name}`, ...source })),
  );
  await setpoint.start();
  for (const [name, commit] of Object.entries({ branch: second, tag: first, commit: first, local: second }))
    await setpoint.reaches(commit, name);

  await repo.git("tag", "-f", "-a", "-m", "moved", "v1", second);
  await repo.git("update-ref", "refs/heads/main", first);
  for (const [name, commit] of Object.entries({ branch: first, tag: second, local: first }))
    await setpoint.reaches(commit, name);
  expect((await cluster.get(configMap("a", {}, { namespace: `${ns}-branch` }))).data).toEqual({ v: "1" });

  await repo.git("tag", "main", second);
  expect((await setpoint.fails(undefined, "branch")).reason).toBe("RefAmbiguous");
});

test("a schedule decides when commits arrive, also beside a quicker sync", async ({ repo, cluster, setpoint, ns }) => {
  const sync = (name, schedule) => ({ name, schedule, timezone: "Asia/Tokyo", targetNamespace: `${ns}-${name}` });
  setpoint.configure([sync("often", "* * * * * *"), sync("rarely", "0 0 29 2 *")]);
  const first = await repo.commit({ "a.yaml": configMap("a", { v: "1" }) });
  await setpoint.start();
  await setpoint.reaches(first, "rarely");
  await setpoint.reaches(await repo.commit({ "a.yaml": configMap("a", { v: "2" }) }), "often");
  const rare = configMap("a", {}, { namespace: `${ns}-rarely` });
  await cluster.delete(rare);
  await expect.poll(async () => (await cluster.get(rare))?.data).toEqual({ v: "1" });
});

test("bad input fails with advice, prunes nothing, and the next good commit recovers", async ({
  repo,
  gitServer,
  cluster,
  setpoint,
}) => {
  setpoint.configure({ ref: "live", path: "app" });
  await repo.commit({ "README.md": "hello" });
  await setpoint.start();
  expect(await setpoint.fails()).toMatchObject({ reason: "RefNotFound", message: expect.stringContaining("live") });
  const commit = (changes) => repo.commit(changes, "change", "live");
  expect((await setpoint.fails(await commit({ "other.md": "" }))).reason).toBe("PathNotFound");
  const good = await commit({ "app/a.yaml": configMap("a"), "app/b.yaml": configMap("b") });
  await setpoint.reaches(good);

  const broken = await setpoint.fails(await commit({ "app/a.yaml": null, "app/c.yaml": "a: 1\n b: [\n" }));
  expect(broken).toMatchObject({
    reason: "InvalidManifest",
    revision: good,
    message: expect.stringMatching(/app\/c\.yaml:\d/),
  });
  const refused = await setpoint.fails(await commit({ "app/c.yaml": object("v1", "ConfigMap", "c", { dta: {} }) }));
  expect(refused).toMatchObject({
    reason: "ObjectRefused",
    message: expect.stringMatching(/ConfigMap \S+\/c \(app\/c\.yaml:1\).*\.dta.*Fix/),
  });
  gitServer.setFault("down");
  await setpoint.until("miss Git", ({ reason }) => reason === "RepoUnreachable");
  expect(await cluster.get(configMap("a"))).toBeDefined();

  gitServer.setFault();
  expect((await setpoint.reaches(await commit({ "app/c.yaml": null }))).labels["setpoint.dev/attention"]).toBe("false");
  expect(await cluster.get(configMap("a"))).toBeUndefined();
});

test("a hanging Git server, a hanging write and an alias bomb hold up no other sync", async ({
  repo,
  cluster,
  setpoint,
  proxy,
  onTestFinished,
}) => {
  const sick = await startGitServer();
  onTestFinished(() => sick.stop());
  const unreachable = await sick.createRepo();
  sick.setFault("hang");
  proxy.intercept(({ isWrite, path, hang }) => isWrite && /\/stuck-\d+$/.test(path) && hang());
  setpoint.configure([
    { name: "git", repo: unreachable.url, targetNamespace: "elsewhere" },
    { name: "write", path: "stuck" },
    { name: "bomb", path: "bomb" },
    { path: "app" },
  ]);
  const levels = Array.from({ length: 30 }, (_, n) => `l${n + 1}: &l${n + 1} [*l${n}, *l${n}, *l${n}]`);
  await repo.commit({
    "stuck/a.yaml": Array.from({ length: 60 }, (_, n) => configMap(`stuck-${n}`)),
    "bomb/a.yaml": ["l0: &l0 x", ...levels].join("\n"),
    "app/a.yaml": configMap("a"),
  });
  const agent = await setpoint.start();
  expect((await setpoint.fails(undefined, "bomb")).reason).toBe("LimitExceeded");
  await expect.poll(() => sick.requests).not.toEqual([]);
  await expect.poll(() => proxy.requests.some(({ isWrite, path }) => isWrite && path.includes("/stuck-"))).toBe(true);
  await expect.poll(() => cluster.get(configMap("a"))).toBeDefined();
  await setpoint.reaches(await repo.commit({ "app/a.yaml": configMap("b") }));
  expect(await cluster.get(configMap("a"))).toBeUndefined();
  expect(await agent.stop()).toBe(0);
});

test("a new commit interrupts a stuck pass, whose late write never lands", async ({
  repo,
  cluster,
  setpoint,
  proxy,
}) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "a.yaml": configMap("a", { v: "1" }) }));
  let sendLate;
  proxy.intercept(({ body, forward, hang }) => {
    if (!body.includes('"v":"2"')) return undefined;
    sendLate = forward;
    return hang();
  });
  await repo.commit({ "a.yaml": configMap("a", { v: "2" }) });
  await expect.poll(() => sendLate).toBeDefined();
  await setpoint.reaches(await repo.commit({ "a.yaml": configMap("a", { v: "3" }) }));
  expect(await sendLate()).toBe(409);
  expect((await cluster.get(configMap("a"))).data).toEqual({ v: "3" });
});

test("a refused object is retried with no new commit", async ({ repo, cluster, setpoint, ns }) => {
  const commit = await repo.commit({ "a.yaml": configMap("a", {}, { namespace: `${ns}-later` }) });
  await setpoint.start();
  expect((await setpoint.fails(commit)).message).toContain("Declare its namespace");
  await cluster.ensureNamespace(`${ns}-later`);
  await setpoint.reaches(commit);
});
