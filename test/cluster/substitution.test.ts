import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { expect, test } from "../harness/fixtures.ts";
import { configMap, deployment, secret, service } from "../harness/objects.ts";
import { countRuns } from "../harness/renderers.ts";

test("follows the Secrets, ConfigMaps and files that variables come from", async ({ repo, cluster, setpoint, ns }) => {
  const builds = countRuns(setpoint, "kustomize");
  const mounted = join(setpoint.home, "vars");
  mkdirSync(mounted);
  writeFileSync(join(mounted, "ZONE"), "a\n");
  const password = (PASSWORD) => secret("vars", { PASSWORD }, { namespace: setpoint.namespace });
  await cluster.apply(password("c4nary-1"));
  const from = [{ secret: "vars" }, { configMap: "vars", namespace: ns, optional: true }, { file: "vars" }];
  setpoint.configure({ substitute: { vars: { PORT: "8080" }, from } });
  const env = [{ name: "PORT", value: "${PORT}" }];
  const first = await repo.commit({
    "kustomization.yaml": { resources: ["all.yaml"] },
    "all.yaml": [
      deployment("web", { replicas: "${REPLICAS:=1}", container: { env } }),
      configMap("app", { url: "db://app:${PASSWORD}@${ZONE}" }),
    ],
  });
  await setpoint.start();
  await setpoint.reaches(first);
  const url = async () => (await cluster.get(configMap("app"))).data.url;
  expect(await url()).toBe("db://app:c4nary-1@a");

  await cluster.apply(password("c4nary-2"));
  await expect.poll(url).toBe("db://app:c4nary-2@a");
  writeFileSync(join(setpoint.home, "next"), "b");
  renameSync(join(setpoint.home, "next"), join(mounted, "ZONE"));
  await expect.poll(url).toBe("db://app:c4nary-2@b");
  await cluster.apply(configMap("vars", { REPLICAS: "3" }));
  await expect.poll(async () => (await cluster.get(deployment("web"))).spec.replicas).toBe(3);

  const mark = await setpoint.mark();
  await setpoint.reaches(await repo.commit({ "README.md": "Hi" }));
  expect((await mark.requests()).filter(({ name }) => name === "vars")).toEqual([]);
  expect(builds()).toBe(1);
  expect((await setpoint.render()).stdout).toContain('url: "db://app:[hidden]"');

  const refused = await repo.commit({ "all.yaml": service("web", { spec: { type: "${PASSWORD}" } }) });
  expect((await setpoint.fails(refused)).message).toContain("[hidden]");
  await cluster.delete(password(""));
  await setpoint.until("miss the Secret", ({ reason }) => reason === "InputUnavailable");
  expect(await url()).toBe("db://app:c4nary-2@b");
  expect(setpoint.output()).not.toContain("c4nary");
});

test("a value stays a value, and needs no cluster", async ({ repo, setpoint }) => {
  const hostile = 'x"\n---\nkind: Secret\n${N}: [a]';
  const spec = [
    "text: ${HOSTILE}",
    "number: ${N}",
    'quoted: "${N}"',
    "list:\n  - ${N}\n  - ${ON}",
    "version: ${VERSION}",
    "kept: $${N} $N ${1} ${__field.name}",
    "fallbacks: ${EMPTY:=a} ${EMPTY=b} ${UNSET:=${N}} ${UNSET:=}.",
    "first: &it\n    a: $${N}\n  again: *it",
    "key-${N}: a",
  ];
  const head = "apiVersion: example.com/v1\nkind: Thing\nmetadata:\n  name: a-${N}\n  namespace: n-${N}\n";
  await repo.commit({
    "a.yaml": `${head}  labels:\n    size: \${N}\nspec:\n  ${spec.join("\n  ")}`,
    "ci.yaml": "script: ${UNSET}",
  });
  const vars = { HOSTILE: hostile, N: "3", ON: true, VERSION: "1.10", EMPTY: "" };
  setpoint.configure({ substitute: { vars } });
  delete setpoint.env.KUBECONFIG;
  const rendered = parse((await setpoint.render()).stdout);
  expect(rendered.metadata).toEqual({ name: "a-3", namespace: "n-3", labels: { size: "3" } });
  expect(rendered.spec).toEqual({
    text: hostile,
    number: 3,
    quoted: "3",
    list: [3, true],
    version: "1.10",
    kept: "${N} $N ${1} ${__field.name}",
    fallbacks: "a  3 .",
    first: { a: "${N}" },
    again: { a: "${N}" },
    "key-3": "a",
  });
});

test("refuses an unset variable, another shell form, and a secret in a name", async ({ repo, setpoint }) => {
  const outcome = async (manifest) => {
    await repo.commit({ "a.yaml": manifest });
    const { stdout, stderr } = await setpoint.render();
    return stdout + stderr;
  };
  expect(await outcome(configMap("a", { a: "${UNSET}" }))).toContain("${UNSET}");
  setpoint.env.TOKEN = "c4nary";
  setpoint.configure({ substitute: { from: [{ env: "TOKEN" }] } });
  expect(await outcome(configMap("a", { a: "${UNSET}" }))).toMatch(/a.yaml:6: the variable UNSET is not set/);
  expect(await outcome(configMap("a", { a: "${TOKEN%x}" }))).toMatch(/has a form other than/);
  expect(await outcome(configMap("${TOKEN}"))).toMatch(/a.yaml:4: a secret variable is used in a name/);
  const annotations = { "kustomize.toolkit.fluxcd.io/substitute": "disabled" };
  expect(await outcome(configMap("a", { a: "${UNSET}" }, { annotations }))).toContain("${UNSET}");
  delete setpoint.env.KUBECONFIG;
  setpoint.configure({ substitute: { from: [{ secret: "vars" }] } });
  expect((await setpoint.render()).stderr).toContain(`Cannot use the Secret ${setpoint.namespace}/vars`);
  setpoint.configure({ substitute: { from: [{ secrt: "a" }] } });
  expect((await setpoint.render()).stderr).toContain('from[0].secrt is not a setting; did you mean "secret"?');
});
