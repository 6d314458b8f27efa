import { createHmac, generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { connect } from "node:net";
import { setImmediate } from "node:timers/promises";
import { range } from "es-toolkit";
import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import { SyncError } from "../../src/model/errors.ts";
import { notifications } from "../../src/model/traffic.ts";
import { noticesOf } from "../../src/notify/notices.ts";
import { Notifier } from "../../src/notify/notifier.ts";
import { readValue } from "../../src/inputs/value.ts";
import { onCallOptions } from "../../src/settings/on-call.ts";
import { blankReport, type Report } from "../../src/state/report.ts";
import { afterPass } from "../../src/state/pass-result.ts";
import { serveTls } from "../harness/git-front.ts";
import { closeServer, listenOnLoopback } from "../harness/loopback.ts";
import { mockService, recorder } from "./service.ts";

const poll = (read) => expect.poll(read, { timeout: 30_000 });
const id = (digit) => digit.repeat(40);
/** Each input is its own name. */
const given = (value) => ({ env: value });

const notifying = (...targets) => notifyingAfter("0s", targets);

function notifyingAfter(grace, targets) {
  const logs: string[] = [];
  const read = async ({ env }: any) => ({ values: new Map([["", Buffer.from(env)]]), isSecret: true, version: "" });
  const log = pino({}, { write: (line) => logs.push(line) });
  const elsewhere = new Set<string>();
  const notifier = new Notifier({
    log,
    inputs: { read },
    api: { get: async () => undefined, patch: async () => ({}) },
    namespace: "setpoint",
    readKey: async () => Buffer.from("the agent's key"),
    isElsewhere: (name) => elsewhere.has(name),
    awaitsTargets: () => false,
    syncsIn: () => [],
  });
  onTestFinished(() => notifier.close());
  const configure = (all) =>
    notifier.configure(onCallOptions.notifications.parse({ cluster: "prod", targets: all, grace }));
  configure(targets);

  function sync(name, { repo = "git@127.0.0.1:group/sub/shop.git", ref = "main", labels = {} } = {}) {
    let report = blankReport({ source: { repo, ref: ref || undefined, path: "." }, settingsHash: "", labels }, "");
    let writer = notifier;
    writer.declare({ name, repo, ref: ref || undefined });
    writer.hear({ sync: name, before: undefined, after: report, outcomes: [] });
    const become = (changes: Partial<Report>) => {
      const before = report;
      writer.hear({ sync: name, before, after: (report = { ...before, ...changes }), outcomes: [] });
    };
    const pass = (commit, failure?: SyncError, outcomes: any[] = []) => {
      const result = { commit: commit && { id: commit, subject: "Change" }, failure, outcomes };
      become(afterPass(report, { ...result, problems: [], skipped: [], objects: 1 }, new Date().toISOString()));
    };
    const object = { group: "", kind: "ConfigMap", namespace: "shop", name: "a" };
    return {
      become,
      saved: () => writer.dataFor(name)["notifications.json"],
      /** `next` carries on from what was saved, and knows no settings of the sync. */
      movesTo(next: Notifier, edit = (text) => text) {
        const data = { "notifications.json": edit(this.saved()) };
        elsewhere.add(name);
        (writer = next).hear({ sync: name, before: undefined, after: report, outcomes: [], data });
      },
      passes: (commit) => pass(commit),
      applies: (commit) => pass(commit, undefined, [{ action: "updated", ref: object }]),
      fails: (commit, message = "Broken.") => pass(commit, new SyncError("InvalidManifest", message)),
      losesCluster: (commit) => pass(commit, new SyncError("ClusterUnreachable", "The socket hung up.")),
      losesGit: (message) => pass(undefined, new SyncError("RepoUnreachable", message)),
    };
  }
  return { sync, logs, notifier, configure };
}

const counted = (target, result) =>
  [...notifications.counts].find(({ labels }) => labels.target === target && labels.result === result)?.amount;

test("retries, unrelated commits and a crash loop are told once, to the targets that want them", async () => {
  const [all, some] = await Promise.all([mockService(), mockService()]);
  const { sync } = notifying(
    { name: "all", webhook: { url: all.url, secret: given("key") }, syncs: ["shop"] },
    {
      name: "some",
      webhook: { urlFrom: given(some.url), secret: given("key") },
      syncs: ["shop*", "!*-test"],
      labels: { team: "a" },
      events: ["failed"],
    },
  );
  const shop = sync("shop");
  shop.applies(id("1"));
  shop.losesGit("Refused.");
  shop.losesGit("Timed out.");
  shop.passes(id("2"));
  shop.fails(id("3"));
  shop.fails(id("4"));
  shop.fails(id("5"), "Broken in another way.");
  for (const health of ["Degraded", "Progressing", "Degraded", "Progressing", "Healthy"] as const)
    shop.become({ health });
  for (const name of ["shop-eu", "shop-test", "cart"]) sync(name, { labels: { team: "a" } }).fails(id("3"));
  sync("shop-us", { labels: { team: "a" } }).applies(id("1"));

  const kinds = ["applied", "failed", "recovered", "failed", "failed", "degraded", "healthy"];
  await poll(() => all.received.map(({ body }) => body.type)).toEqual(kinds.map((kind) => `sync.${kind}`));
  expect(some.received.map(({ body }) => body.data.sync)).toEqual(["shop-eu"]);
});

test("an outage is told only once it has lasted, also by the next leader", async () => {
  const hook = await mockService();
  const targets = [{ name: "pager", webhook: { url: hook.url, secret: given("key") } }];
  const told = () => hook.received.map(({ body }) => `${body.data.sync} ${body.type} ${body.data.reason}`);
  const { sync } = notifyingAfter("1s", targets);
  const [blip, broken, down] = ["blip", "broken", "down"].map((name) => sync(name));
  blip.losesGit("Refused.");
  blip.passes(id("1"));
  broken.fails(id("1"));
  broken.losesGit("Refused.");
  broken.fails(id("1"));
  down.losesGit("Refused.");
  down.losesGit("Timed out.");
  const expected = ["broken sync.failed InvalidManifest", "down sync.failed RepoUnreachable"];
  await poll(told).toEqual(expected);
  down.passes(id("1"));
  await poll(told).toEqual([...expected, "down sync.recovered Recovered"]);

  const inherited = notifyingAfter("1s", targets).sync("inherited");
  inherited.losesGit("Refused.");
  inherited.movesTo(notifyingAfter("1s", targets).notifier);
  await poll(() => told().slice(3)).toEqual(["inherited sync.failed RepoUnreachable"]);
});

test("a thousand failures are one Slack message", async () => {
  const slack = await mockService();
  const { sync } = notifying({ name: "storm", slack: { url: given(slack.url) } });
  for (const n of range(1000)) sync(`s${n}`).fails(id("1"), "<!here>&".repeat(100));
  await poll(() => counted("storm", "sent")).toBe(1000);
  const [{ body, text }, second] = slack.received;
  expect([body.text, body.blocks.length, second]).toEqual(["prod: 1000 failed", 12, undefined]);
  expect(Math.max(...body.blocks.map((block) => block.text.text.length))).toBeLessThanOrEqual(3000);
  expect(text).not.toContain("<");
});

const hookTo = (name, { url }) => ({ name, webhook: { url, secret: given("key") } });
const typesIn = ({ received }) => received.map(({ body }) => body.type);

test("a dead target is owed the newest notices that fit, and gets them in order under a corrected URL", async () => {
  const [down, up] = await Promise.all([mockService(() => [503]), mockService()]);
  const { sync, configure } = notifying(hookTo("bounded", down));
  const shop = sync("shop");
  for (const n of range(40)) shop.fails(String(n).padStart(40, "0"), `${n} ${"x".repeat(700)}`);
  const dropped = counted("bounded", "dropped")!;
  expect(dropped).toBeGreaterThan(0);
  expect(shop.saved()!.length).toBeLessThan(33 * 1024);
  configure([hookTo("bounded", up), hookTo("newcomer", up)]);
  await poll(() => shop.saved()).toBeUndefined();
  expect(up.received.map(({ body }) => Number.parseInt(body.data.message))).toEqual(range(dropped, 40));
});

test("a notice is retried without end, is counted as delayed, and holds up no other sync", async () => {
  let isCured = false;
  const hook = await mockService(({ body }) => [body.data.sync === "poison" && !isCured ? 500 : 200]);
  const { sync } = notifying(hookTo("patient", hook));
  const poison = sync("poison");
  // The spread of a backoff is 0.9 + random / 5, so this takes the waits away.
  const random = vi.spyOn(Math, "random").mockReturnValue(-4.5);
  onTestFinished(() => random.mockRestore());
  poison.fails(id("1"));
  await poll(() => counted("patient", "delayed")).toBeGreaterThan(2);
  sync("shop").fails(id("1"));
  await poll(() => counted("patient", "sent")).toBe(1);
  isCured = true;
  await poll(() => counted("patient", "sent")).toBe(2);
  expect([counted("patient", "failed"), poison.saved()]).toEqual([0, undefined]);
});

test("the next writer knows that a sync was degraded, and the former one sends no more", async () => {
  const [former, next] = await Promise.all([mockService(), mockService()]);
  const shop = notifying(hookTo("moving", former)).sync("shop");
  for (const health of ["Degraded", "Progressing"] as const) shop.become({ health });
  shop.movesTo(notifying(hookTo("moving", next)).notifier);
  shop.become({ health: "Healthy" });
  await poll(() => typesIn(next)).toEqual(["sync.degraded", "sync.healthy"]);
  expect(former.received).toEqual([]);
});

test.for([
  { edit: "nothing", from: "", to: "", posts: 1, log: "" },
  { edit: "the repository", from: "sub/shop", to: "sub/bank", posts: 0, log: "may not set commit statuses" },
  { edit: "the commit", from: id("1"), to: "../../../bank/statuses/1", posts: 0, log: "" },
  { edit: "the syntax", from: "{", to: "", posts: 0, log: "damaged" },
])("an orphan's saved commit status gives $posts posts after an edit of $edit", async ({ from, to, posts, log }) => {
  const github = await mockService(() => [201]);
  const target = { name: "sealed", github: { url: github.url, token: given("pat") } };
  const shop = notifying(target).sync("shop");
  await setImmediate();
  shop.applies(id("1"));
  const next = notifying(target);
  shop.movesTo(next.notifier, (text) => text.replace(from, to));
  await poll(() => shop.saved()).toBeUndefined();
  expect(github.received).toHaveLength(posts);
  expect(next.logs).toEqual(log ? [expect.stringContaining(log)] : []);
});

test("an edited status reaches no target that does not follow the sync or want the event", async () => {
  const hook = await mockService();
  const shop = notifying(hookTo("own", hook)).sync("shop");
  shop.fails(id("1"));
  const others = [
    { ...hookTo("other", hook), syncs: ["bank"] },
    { ...hookTo("calm", hook), events: ["applied"] },
  ];
  const { notifier } = notifying(hookTo("own", hook), ...others);
  shop.movesTo(notifier, (text) => text.replace('["own"]', '["other","calm"]'));
  expect(shop.saved()).toBeUndefined();
});

test("a webhook is signed, waits for Retry-After, and goes through the proxy to a private authority", async () => {
  const { received, listener } = recorder((_, count) => (count === 1 ? [429, { "retry-after": "2" }] : undefined));
  const { url, port, ca } = await serveTls(listener);
  const tunnels: string[] = [];
  const proxy = createServer().on("connect", (request, client) => {
    tunnels.push(request.url!);
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    const server = connect(port, "127.0.0.1").on("error", () => {});
    client
      .on("error", () => {})
      .pipe(server)
      .pipe(client);
    onTestFinished(() => void client.destroy());
  });
  const proxyUrl = `http://127.0.0.1:${await listenOnLoopback(proxy)}`;
  onTestFinished(() => closeServer(proxy).then(() => void vi.unstubAllEnvs()));
  for (const name of ["no_proxy", "NO_PROXY", "https_proxy"]) vi.stubEnv(name, "");
  vi.stubEnv("HTTPS_PROXY", proxyUrl);

  const secret = given(`whsec_${Buffer.from("the key").toString("base64")}`);
  notifying({ name: "hook", webhook: { url, secret }, ca: given(ca) })
    .sync("shop")
    .fails(id("1"));
  await poll(() => received.length).toBe(2);
  const [refused, { headers, text, atMs }] = received;
  expect(atMs - refused.atMs).toBeGreaterThanOrEqual(1990);
  const signed = [refused.headers["webhook-id"], headers["webhook-timestamp"], text].join(".");
  expect(headers["webhook-signature"]).toBe(`v1,${createHmac("sha256", "the key").update(signed).digest("base64")}`);
  expect(tunnels).toContain(`127.0.0.1:${port}`);
});

test("a redirect is not followed, and no failure quotes a secret URL", async () => {
  const elsewhere = await mockService();
  const moved = await mockService(({ url }) => [307, { location: elsewhere.url + url }, url]);
  const { sync, logs } = notifying(
    { name: "moved", slack: { url: given(`${moved.url}/very-secret`) } },
    { name: "typo", slack: { url: given("very-secret") } },
  );
  sync("shop").fails(id("1"));
  await poll(() => [counted("moved", "failed"), counted("typo", "failed")]).toEqual([1, 1]);
  expect([moved.received.length, elsewhere.received.length]).toEqual([1, 0]);
  expect(logs.join()).toMatch(/redirects/);
  expect(logs.join()).not.toContain("very-secret");
});

test("GitLab follows the commits that touch a sync on its own host, and a repeated state is no failure", async () => {
  const repeat = JSON.stringify({ message: "Cannot transition status via :run from :running" });
  const gitlab = await mockService(({ body }, count) =>
    count === 1 ? [409] : body.state === "running" ? [400, {}, repeat] : [201],
  );
  const { sync } = notifying({ name: "lab", gitlab: { url: `${gitlab.url}/lab`, token: given("pat") } });
  const shop = sync("shop");
  sync("foreign", { repo: "https://other.example/group/shop.git" }).applies(id("9"));
  shop.become({ activity: "syncing", attemptedRevision: id("1") });
  await poll(() => counted("lab", "sent")).toBe(1);
  shop.become({ health: "Progressing" });
  shop.applies(id("1"));
  shop.become({ activity: "syncing", attemptedRevision: id("2") });
  shop.become({ health: "Healthy" });
  shop.applies(id("2"));
  shop.passes(id("3"));
  shop.losesGit("Refused.");
  shop.fails(id("4"), "x".repeat(500));
  await poll(() => counted("lab", "sent")).toBe(4);

  const path = "/lab/api/v4/projects/group%2Fsub%2Fshop/statuses/";
  const posted = gitlab.received.map(({ url, body }) => `${url.replace(path, "")[0]} ${body.state}`);
  expect(posted).toEqual(["1 running", "1 running", "1 canceled", "2 success", "4 failed"]);
  const { headers, body } = gitlab.received.at(-1)!;
  expect([headers["private-token"], body.name, body.description.length]).toEqual(["pat", "setpoint/prod/shop", 255]);
});

test.for([
  { ref: "", name: "trunk" },
  { ref: "release/1", name: "release/1" },
  { ref: "refs/tags/v1", name: "v1" },
  { ref: "refs/merge-requests/7/head", name: "refs/merge-requests/7/head" },
  { ref: "semver:^1.2", name: "v1.9.0" },
  { ref: id("1"), name: undefined },
])("GitLab is told $name as the ref of a sync that follows $ref", async ({ ref, name }) => {
  const project = "/api/v4/projects/group%2Fsub%2Fshop";
  const tags = ["nightly", "v1.1.0", "v1.10.0", "v1.9.0"].map((it) => ({ type: "tag", name: it }));
  const answers = {
    [project]: { default_branch: "trunk" },
    [`${project}/repository/commits/${id("1")}/refs`]: tags,
  };
  const gitlab = await mockService(({ url, headers }, count) => {
    if (headers["private-token"] !== "pat") return [401];
    const answer = answers[url.split("?")[0]];
    return answer && count === 1 ? [502] : [200, {}, JSON.stringify(answer)];
  });
  const shop = notifying({ name: "refs", gitlab: { url: gitlab.url, token: given("pat") } }).sync("shop", { ref });
  const posted = () => gitlab.received.flatMap(({ body }) => (body.state ? [[body.state, body.ref]] : []));
  shop.become({ activity: "syncing", attemptedRevision: id("1") });
  await poll(posted).toEqual([["running", name]]);
  answers[project] = { default_branch: "renamed" };
  shop.applies(id("1"));
  await poll(() => posted()[1]).toEqual(["success", name]);
});

test("GitHub Enterprise gets a description that it accepts, after its rate limit", async () => {
  const spent = { "x-ratelimit-remaining": "0", "x-ratelimit-reset": String(Math.floor(Date.now() / 1000)) };
  const github = await mockService((_, count) => (count === 1 ? [403, spent] : [201]));
  notifying({ name: "hub", github: { url: github.url, token: given("pat") } })
    .sync("shop", { repo: `${github.url}/team/shop.git` })
    .fails(id("1"), "💥".repeat(200));
  await poll(() => counted("hub", "sent")).toBe(1);
  expect(github.received[1]).toMatchObject({
    url: `/api/v3/repos/team/shop/statuses/${id("1")}`,
    body: { state: "failure", description: `${"\uFFFD".repeat(139)}…` },
  });
});

test("a commit that has used up GitHub's statuses is not blamed on the token, and holds up no other", async () => {
  const full = JSON.stringify({
    errors: [{ message: "This SHA and context has reached the maximum number of statuses." }],
  });
  const github = await mockService(({ url }) => (url.endsWith(id("1")) ? [422, {}, full] : [201]));
  const { sync, logs } = notifying({ name: "full", github: { url: github.url, token: given("pat") } });
  const shop = sync("shop");
  shop.applies(id("1"));
  shop.applies(id("2"));
  await poll(() => counted("full", "sent")).toBe(1);
  expect([github.received.length, counted("full", "failed")]).toEqual([2, 1]);
  expect(logs.join()).toContain("1,000 statuses");
  expect(logs.join()).not.toContain("secret");
});

test("a GitHub App signs in once for a repository", async () => {
  const minted = JSON.stringify({ token: "minted", expires_at: new Date(Date.now() + 3_600_000) });
  const github = await mockService(({ url }) => [200, {}, url.endsWith("/installation") ? '{"id":7}' : minted]);
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" });
  const { sync } = notifying({
    name: "app",
    github: { url: github.url, app: { appId: "1", privateKey: given(key) } },
  });
  for (const name of ["shop", "cart"]) sync(name, { repo: "git@127.0.0.1:team/shop" }).applies(id("1"));
  await poll(() => counted("app", "sent")).toBe(2);
  const status = `/api/v3/repos/team/shop/statuses/${id("1")}`;
  const signIn = ["/api/v3/repos/team/shop/installation", "/api/v3/app/installations/7/access_tokens"];
  expect(github.received.map(({ url }) => url)).toEqual([...signIn, status, status]);
  expect(github.received[3].headers.authorization).toBe("Bearer minted");
});

test("a GitHub App that is not installed is refused for good, and one past its rate limit is not", async () => {
  const spent = { "x-ratelimit-remaining": "0", "x-ratelimit-reset": "0" };
  const github = await mockService((_, count) => (count === 1 ? [403, spent] : [404]));
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" });
  const app = { appId: "1", privateKey: given(key) };
  const shop = notifying({ name: "absent", github: { url: github.url, app } }).sync("shop");
  shop.applies(id("1"));
  await poll(() => counted("absent", "failed")).toBe(1);
  expect([github.received.length, shop.saved()]).toEqual([2, undefined]);
});

test("a secret may be saved as PowerShell saves it", async () => {
  const values = new Map([["", Buffer.from("\uFEFFcanary\r\n", "utf16le")]]);
  expect(await readValue({ read: async () => ({ values, isSecret: true, version: "" }) }, given(""))).toBe("canary");
});

test("new settings at the same commit are told as applied, and an upgrade that first names them is not", () => {
  const entry = { revision: id("a"), subject: "Change", time: "", outcome: "Synced", changes: { updated: 1 } };
  const blank = blankReport({ source: { repo: "", path: "." }, settingsHash: "" }, "");
  const at = (revisionSettings) => ({
    ...blank,
    revision: id("a"),
    revisionSettings,
    history: [{ ...entry, changedSettings: ["helm.version"] }],
  });
  const told = (before, after) =>
    noticesOf({ sync: "shop", before: at(before), after: at(after), outcomes: [] }, false);
  expect(told("1", "2")).toMatchObject([{ kind: "applied", message: expect.stringContaining("helm.version") }]);
  expect([told(undefined, "1"), told("1", "1")]).toEqual([[], []]);
});

test("a cluster that is lost in mid-pass fails no commit, and its thousand syncs are one event", async () => {
  const [hook, github] = await Promise.all([mockService(), mockService()]);
  const forge = { name: "forge", github: { url: "https://127.0.0.1", apiUrl: github.url, token: given("token") } };
  const { sync } = notifying(
    { ...hookTo("fleet", hook), events: ["failed", "recovered"] },
    { ...forge, syncs: ["s0"] },
  );
  const syncs = range(1000).map((n) => sync(`s${n}`));
  const errors = [{ reason: "ClusterUnreachable", message: "No answer." } as const];
  for (const it of syncs) it.become({ cluster: "east", reached: { id: "east", server: "" }, health: "Healthy" });
  for (const it of syncs) {
    it.losesCluster(id("1"));
    it.become({ outage: { since: "" }, health: undefined, errors });
  }
  await poll(() => hook.received.map(({ body }) => [body.type, body.data.syncCount])).toEqual([
    ["cluster.failed", 1000],
  ]);
  for (const it of syncs) {
    it.become({ activity: "syncing", health: "Progressing" });
    it.applies(id("1"));
    it.become({ outage: undefined, health: "Healthy" });
  }
  await poll(() => syncs.filter((it) => it.saved() !== undefined).length).toBe(0);
  expect(typesIn(hook)).toEqual(["cluster.failed", "cluster.recovered"]);
  expect(github.received.map(({ body }) => body.state)).toEqual(["success"]);
});
