import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { keyBy, mapValues } from "es-toolkit";
import { onTestFinished } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { expect, test } from "../harness/fixtures.ts";
import { relayTo, serveTls } from "../harness/git-front.ts";
import { secret } from "../harness/objects.ts";
import { projectRoot, run } from "../harness/processes.ts";
import { ageKey, watchTemporary } from "../harness/renderers.ts";
import type { Setpoint } from "../harness/setpoint.ts";
import { sshKey, startSshd } from "../harness/sshd.ts";
import { anchor, approveAndSync, synced } from "../harness/story.ts";

const byKind = (text: string) =>
  keyBy(
    parseAllDocuments(text).map((document) => document.toJS()),
    ({ kind }) => kind,
  );

function install(setpoint: Setpoint, repo: string, ...flags: string[]) {
  delete setpoint.env.KUBECONFIG;
  return setpoint.cli("install", "--image", "registry.example/setpoint:1", "--repo", repo, ...flags);
}

function saved({ home }: Setpoint, name: string, text: string) {
  writeFileSync(join(home, name), text);
  return name;
}

const refusal = (code: number, words: string) => ({ code, stdout: "", stderr: expect.stringContaining(words) });

test.for([
  ["deploy", []],
  ["deploy/one-namespace", ["--one-namespace"]],
] as const)(
  "%s is what install prints, but for the sync",
  async ([folder, flags], { controlPlane, setpoint, repo }) => {
    const shipped = byKind(await run(controlPlane.tools.kustomize, ["build", join(projectRoot, folder)]));
    const [{ image }] = shipped.Deployment.spec.template.spec.containers;
    const printed = byKind((await install(setpoint, repo.url, "--no-check", "--image", image, ...flags)).stdout);
    for (const { ConfigMap } of [shipped, printed]) ConfigMap.data = parse(ConfigMap.data["setpoint.yaml"]);
    expect(printed.ConfigMap.data.syncs.splice(0)).toMatchObject([{ repo: repo.url }]);
    expect(shipped, "Run `npm run deploy`").toEqual(printed);
  },
);

test("the pod leaves its user to OpenShift, and keeps its disk where limits are lowered to requests", async ({
  repo,
  setpoint,
}) => {
  const { spec } = byKind((await install(setpoint, repo.url, "--no-check")).stdout).Deployment.spec.template;
  expect(JSON.stringify(spec)).not.toMatch(/runAsUser|runAsGroup|fsGroup|supplementalGroups|seLinuxOptions/);
  const [{ resources }] = spec.containers;
  expect(resources.requests["ephemeral-storage"]).toBe(resources.limits["ephemeral-storage"]);
});

test("a user name in the address goes into the Secret alone, since it may be a token", async ({
  gitServer,
  repo,
  setpoint,
}) => {
  await repo.commit(anchor);
  const url = repo.url.replace("//", "//canary%40org@");
  setpoint.env.TOKEN = "token";
  const logins = [
    [{ username: "canary@org", password: "" }, [], { username: "canary@org" }],
    [
      { username: "canary@org", password: "token" },
      ["--token-env", "TOKEN"],
      { username: "canary@org", token: "token" },
    ],
    [{ username: "other", password: "token" }, ["--token-env", "TOKEN", "--username", "other"], { token: "token" }],
  ] as const;
  for (const [login, flags, stored] of logins) {
    gitServer.setAuth(login);
    const [plain, secrets] = await Promise.all(
      ["omit", "only"].map((mode) => install(setpoint, url, ...flags, "--secrets", mode)),
    );
    expect(plain).toMatchObject({ code: 0, stderr: expect.stringMatching(/Read 1 object[^]*--secrets only/) });
    expect(plain.stdout + plain.stderr).not.toContain("canary");
    expect(parse(byKind(plain.stdout).ConfigMap.data["setpoint.yaml"]).syncs).toMatchObject([{ repo: repo.url }]);
    expect(mapValues(byKind(secrets.stdout).Secret.data, (it: string) => atob(it))).toEqual(stored);
  }
});

test("it tries the token, CA, path and age key, and prints credentials only when asked", async ({
  gitServer,
  repo,
  setpoint,
}) => {
  const [age, stranger] = await Promise.all([ageKey(), ageKey()]);
  await repo.commit({ "app/db.yaml": await age.encrypt("db.yaml", secret("db")), "new/README.md": "Soon" });
  const { url, ca } = await serveTls(relayTo(repo.url));
  gitServer.setAuth({ username: "deploy", password: "canary" });
  Object.assign(setpoint.env, { TOKEN: "canary", WRONG: "canary-2", AGE: age.text, STRANGER: stranger.text });
  const temporary = watchTemporary(setpoint);
  const good = ["--path", "app", "--username", "deploy", "--token-env", "TOKEN", "--age-key-env", "AGE"];
  const trusting = [...good, "--ca-file", saved(setpoint, "ca.pem", ca)];
  const [plain, empty, ...failures] = await Promise.all([
    install(setpoint, url, ...trusting),
    install(setpoint, url, ...trusting, "--path", "new"),
    install(setpoint, url, ...good),
    install(setpoint, url, ...trusting, "--token-env", "WRONG"),
    install(setpoint, url, ...trusting, "--path", "typo"),
    install(setpoint, url, ...trusting, "--age-key-env", "STRANGER"),
  ]);
  expect(plain).toMatchObject({ code: 0, stderr: expect.stringMatching(/Read 1 object[^]*--secrets only/) });
  expect(byKind(plain.stdout).Secret).toBeUndefined();
  expect(empty).toMatchObject({ code: 0, stderr: expect.stringContaining("warning: Read 0 objects") });
  expect(failures).toEqual(["--ca-file", "--token-env", "typo", "--age-key-file"].map((words) => refusal(1, words)));
  expect(setpoint.output()).not.toMatch(/canary|Y2FuYXJ5|AGE-SECRET/);
  expect(temporary()).toEqual([]);

  const whole = await install(setpoint, url, ...trusting, "--secrets", "include");
  expect(whole.stdout).toMatch(/token: Y2FuYXJ5\n[^]*kind: Deployment/);
  expect(whole.stderr).toContain("Do not commit");
});

test("a sync from a laptop holds every vital part of an installation too", async ({ repo, setpoint }) => {
  setpoint.env.TOKEN = "canary";
  const flags = ["-n", setpoint.namespace, "--token-env", "TOKEN", "--secrets", "include", "--no-check"];
  const { stdout } = await setpoint.cli(
    "install",
    "--image",
    "registry.example/setpoint:1",
    "--repo",
    repo.url,
    ...flags,
  );
  await repo.commit({ ...anchor, "setpoint.yaml": stdout });
  await synced(setpoint);
  await repo.commit({ "setpoint.yaml": null });
  await synced(setpoint);
  const { held } = (await approveAndSync(setpoint)).detail;
  expect(held.map(({ object }: any) => object.split(/[ .]/)[0]).join(" ")).toBe(
    "ClusterRole ClusterRoleBinding ConfigMap Deployment Namespace Secret ServiceAccount",
  );
});

test("it tries an SSH key and the host's key", async ({ repo, setpoint }) => {
  await repo.commit(anchor);
  const [sshd, locked] = await Promise.all([startSshd(), sshKey("ed25519", "-N", "canary")]);
  onTestFinished(() => sshd.stop());
  sshd.authorize(locked.pub);
  Object.assign(setpoint.env, { HOSTS: sshd.knownHosts, OTHER: `${sshd.name} ${locked.pub}`, PHRASE: "canary" });
  const attempt = (...flags: string[]) =>
    install(setpoint, sshd.urlOf(repo.dir), "--ssh-key-file", locked.file, "--passphrase-env", "PHRASE", ...flags);
  const [good, ...failures] = await Promise.all([
    attempt("--known-hosts-env", "HOSTS", "--secrets", "only"),
    attempt("--known-hosts-env", "OTHER"),
    attempt(),
  ]);
  expect(Object.keys(byKind(good.stdout).Secret.data)).toEqual(["identity", "passphrase", "known_hosts"]);
  expect(failures).toEqual([refusal(1, "differs"), refusal(2, "ssh-keyscan")]);
});

test("it refuses what would not work in a pod, or would print a secret", async ({ repo, setpoint }) => {
  const mistakes = [
    [[repo.dir], "local repository"],
    [[repo.url.replace("//", "//deploy:canary@")], "A password in --repo"],
    [[repo.url, "--token-env", "canary"], "not exported"],
    [[repo.url, "--token-file", "canary"], "ENOENT"],
    [[repo.url, "--age-key-file", saved(setpoint, "key", "age1recipient")], "no private key"],
    [[repo.url, "--one-namespace", "-n", "a", "--target-namespace", "b"], "only where it runs"],
    [[repo.url, "-n", "Not A Name"], "--namespace must be"],
    [[repo.url, "--image", "https://registry.example/setpoint"], "Give a reference"],
  ] as const;
  const results = await Promise.all(mistakes.map(([[url, ...flags]]) => install(setpoint, url, ...flags)));
  expect(results).toEqual(mistakes.map(([, words]) => refusal(2, words)));
  expect(setpoint.output()).not.toContain("canary");
});
