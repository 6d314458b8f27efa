import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "../harness/fixtures.ts";
import { configMap, object, secret } from "../harness/objects.ts";
import { ageKey, countRuns, watchTemporary } from "../harness/renderers.ts";

const ONLY_DATA = ["--encrypted-regex", "^(data|stringData)$"];
const valuesOf = async (cluster, name) =>
  Object.fromEntries(Object.entries((await cluster.get(secret(name))).data).map(([key, value]) => [key, atob(value)]));

test("waits for its key, decrypts each file once, and never applies ciphertext", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const [key, other] = await Promise.all([ageKey(), ageKey()]);
  const runs = countRuns(setpoint, "sops");
  const leftovers = watchTemporary(setpoint);
  const encrypted = await key.encrypt(
    "a.yaml",
    [secret("login", { password: "c4nary-1" }), configMap("also")],
    ...ONLY_DATA,
  );
  const first = await repo.commit({ "a.yaml": encrypted });
  expect((await setpoint.sync()).stdout).toMatch(/a.yaml: this is encrypted with SOPS.*sops.ageKeys/);

  const keys = (text) => secret("keys", { "identity.agekey": text }, { namespace: setpoint.namespace });
  setpoint.configure({ sops: { ageKeys: [{ secret: "keys" }] } });
  await setpoint.start();
  await setpoint.until("miss the Secret", ({ reason }) => reason === "InputUnavailable");
  await cluster.apply(keys(other.text));
  await setpoint.until("refuse the key", ({ message }) => message.includes("none of the keys"));
  expect(await cluster.get(secret("login"))).toBeUndefined();
  await cluster.apply(keys(key.text.replaceAll("\n", "\r\n")));
  await setpoint.reaches(first);
  expect(await valuesOf(cluster, "login")).toEqual({ password: "c4nary-1" });

  const before = runs();
  expect(before).toBeGreaterThan(0);
  await setpoint.reaches(await repo.commit({ "b.yaml": configMap("b") }));
  expect(runs()).toBe(before);
  const tampered = await setpoint.fails(
    await repo.commit({ "a.yaml": encrypted.replace("name: login", "name: stolen") }),
  );
  expect(tampered).toMatchObject({ reason: "DecryptionFailed", message: expect.stringContaining("changed after") });
  const stripped = encrypted.replace(/^sops:[^]*/m, "").replace("kind: Secret", "kind: ConfigMap");
  expect((await setpoint.fails(await repo.commit({ "a.yaml": stripped }))).message).toContain("never applied");
  expect(leftovers()).toEqual([]);
});

test("decrypts what Kustomize reads, in every format, and `render` hides it", async ({ repo, cluster, setpoint }) => {
  const key = await ageKey();
  writeFileSync(join(setpoint.home, "keys.txt"), key.text);
  const inputs = { files: ["b.ini", "c.json", "d.bin", "e.yaml"], envs: ["a.env"] };
  await repo.commit({
    "a.env": await key.encrypt("a.env", "TOKEN=c4nary-env\n"),
    "b.ini": await key.encrypt("b.ini", "[db]\npassword = c4nary-ini\n"),
    "c.json": await key.encrypt("c.json", '{"password": "c4nary-json"}'),
    "d.bin": await key.encrypt("d.bin", "c4nary-bin"),
    "e.yaml": await key.encrypt("e.yaml", '# c4nary-comment\npassword: "c4nary: it\'s"\n'),
    "whole.yaml": await key.encrypt("whole.yaml", secret("whole", { password: "c4nary-whole" })),
    "kustomization.yaml": {
      resources: ["whole.yaml"],
      generatorOptions: { disableNameSuffixHash: true },
      secretGenerator: [{ name: "made", ...inputs }],
      configMapGenerator: [{ name: "careless", ...inputs }],
    },
  });
  setpoint.configure({ sops: { ageKeys: [{ file: "keys.txt" }] } });
  expect(await setpoint.sync()).toMatchObject({ code: 0 });
  expect(await valuesOf(cluster, "whole")).toEqual({ password: "c4nary-whole" });
  expect(await valuesOf(cluster, "made")).toMatchObject({
    TOKEN: "c4nary-env",
    "b.ini": expect.stringContaining("c4nary-ini"),
    "c.json": expect.stringContaining("c4nary-json"),
    "d.bin": "c4nary-bin",
  });
  const { stdout } = await setpoint.render();
  expect(stdout).toContain("name: whole");
  expect(stdout).not.toMatch(/c4nary|YzRuYXJ5/);
  expect((await setpoint.render("--show-secrets")).stdout).toContain("TOKEN: c4nary-env");
});

test("asks no key service that a file names", async ({ repo, setpoint, gitServer }) => {
  const [key, other] = await Promise.all([ageKey(), ageKey()]);
  const { origin } = new URL(repo.url);
  const vault = `    hc_vault:\n        - {vault_address: "${origin}", engine_path: vault, key_name: a, enc: a, created_at: "2020-01-01T00:00:00Z"}\n`;
  const naming = (await key.encrypt("a.yaml", secret("login"))).replace("sops:\n", `sops:\n${vault}`);
  expect(naming).toContain(vault);
  await repo.commit({ "a.yaml": naming });
  setpoint.configure({ sops: { ageKeys: [{ env: "AGE" }] } });
  setpoint.env.AGE = key.text;
  expect((await setpoint.render()).code).toBe(0);
  setpoint.env.AGE = other.text;
  expect((await setpoint.render()).stderr).toContain("none of the keys");
  expect(JSON.stringify(gitServer.requests)).not.toContain("vault");
});

test("a decrypted value that the server quotes from another kind is hidden", async ({ repo, setpoint }) => {
  const key = await ageKey();
  const service = object("v1", "Service", "web", { spec: { type: "c4nary-type", ports: [{ port: 80 }] } });
  await repo.commit({ "a.yaml": await key.encrypt("a.yaml", service, "--encrypted-regex", "^type$") });
  setpoint.env.AGE = key.text;
  setpoint.configure({ sops: { ageKeys: [{ env: "AGE" }] } });
  expect((await setpoint.sync()).stdout).toContain("[hidden]");
  expect(setpoint.output() + JSON.stringify(await setpoint.status())).not.toContain("c4nary");
});

test("refuses ciphertext that comes by a variable, or lies in binaryData", async ({ repo, setpoint }) => {
  const file = await (await ageKey()).encrypt("a.yaml", { token: "canary" });
  await repo.commit({
    "variable.yaml": configMap("a", { token: "${TOKEN}" }),
    "binary.yaml": { ...configMap("a"), binaryData: { file: btoa(file) } },
  });
  for (const path of ["variable.yaml", "binary.yaml"]) {
    setpoint.configure({ path, substitute: { vars: { TOKEN: /ENC\[.*/.exec(file)![0] } } });
    expect.soft((await setpoint.render()).stderr).toContain("holds SOPS ciphertext");
  }
});
