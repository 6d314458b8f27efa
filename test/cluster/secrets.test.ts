import { expect, test } from "../harness/fixtures.ts";
import { configMap, object, secret } from "../harness/objects.ts";

const CANARY = 'c4nary<9f3k>"7Qz';
const FORMS = ["c4nary", "9f3k", btoa(CANARY)];
const hashOf = async (cluster, target) => (await cluster.get(target)).metadata.annotations["setpoint.dev/hash"];

async function everyOutput(cluster, setpoint) {
  const stored = await cluster.kubectl(["get", "configmaps,events,leases", "-n", setpoint.namespace, "-o", "json"]);
  return stored + setpoint.output();
}

test("no value of a Secret reaches any output, whoever quotes it", async ({ repo, cluster, setpoint, proxy }) => {
  const head = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n";
  const failures = [
    `${head}stringData:\n  password: *${CANARY}\n`,
    `${head}stringData:\n  password: "${CANARY}\n`,
    `${head}stringData:\n  password: a: ${CANARY}\n`,
    `${head}stringData:\n  password: [${CANARY}]\n`,
    `${head}stringData: ${CANARY}\n`,
    `${head}data:\n  password: ${CANARY}\n`,
    `${head}immutable: ${CANARY}\nstringData:\n  password: ${CANARY}\n`,
    `${head}type:\n  password: ${CANARY}\n`,
    `${head}type: kubernetes.io/dockerconfigjson\nstringData:\n  .dockerconfigjson: ${CANARY}\n`,
    secret("denied", { password: CANARY }),
    [secret("fine", { password: CANARY }), configMap("denied")],
  ];
  const quoted = [CANARY, JSON.stringify(CANARY), btoa(CANARY)].join(" or ");
  proxy.intercept(
    ({ isWrite, path, respond }) =>
      isWrite && path.endsWith("/denied") && respond(400, `admission webhook denied ${quoted}`),
  );
  const agent = await setpoint.start();
  let seen = "";
  for (const content of failures) {
    const status = await setpoint.fails(await repo.commit({ "a.yaml": content }));
    seen += JSON.stringify(status);
  }
  expect(seen).toContain("admission webhook denied [hidden]");

  await setpoint.reaches(await repo.commit({ "a.yaml": secret("login", { password: CANARY }) }));
  await cluster.kubectl(
    ["apply", "-f", "-"],
    object("v1", "Secret", "login", { stringData: { password: `${CANARY}-edited` } }),
  );
  await setpoint.until("repair", ({ detail }) => detail.drift.repaired.length > 0);
  await agent.stop();
  await repo.commit({ "a.yaml": secret("denied", { password: CANARY }) });
  expect((await setpoint.sync()).stdout).toContain("[hidden]");
  seen += await everyOutput(cluster, setpoint);
  for (const form of FORMS) expect(seen).not.toContain(form);
});

test("a token in the repository's URL is used and never shown", async ({ repo, gitServer, cluster, setpoint }) => {
  gitServer.setAuth({ username: "bot", password: "c4nary-right" });
  await repo.commit({ "a.yaml": configMap("a") });
  for (const [password, code] of [
    ["c4nary-wrong", 1],
    ["c4nary/raw", 1],
    ["c4nary-right", 0],
  ]) {
    setpoint.configure({ repo: repo.url.replace("//", `//bot:${password}@`) });
    expect((await setpoint.sync()).code).toBe(code);
    expect(await everyOutput(cluster, setpoint)).not.toContain("c4nary");
  }
});

test("only a Secret's hash is keyed, and losing the key costs one apply of it", async ({ repo, cluster, setpoint }) => {
  await repo.commit({ "a.yaml": [secret("login"), configMap("a")] });
  await setpoint.sync();
  const before = await hashOf(cluster, secret("login"));
  await cluster.delete(secret("setpoint-hash-key", {}, { namespace: setpoint.namespace }));
  const mark = await setpoint.mark();
  expect((await setpoint.sync()).code).toBe(0);
  expect((await setpoint.sync()).code).toBe(0);
  expect((await mark.memberWrites()).map(({ verb, name }) => `${verb} ${name}`)).toEqual(["patch login"]);
  expect(await hashOf(cluster, secret("login"))).not.toBe(before);
});

test("commit subjects and file names cannot steer a terminal or forge a log line", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const nasty = "\u001B[2J\u009B31m\u202E\r";
  const agent = await setpoint.start();
  await setpoint.reaches(
    await repo.commit({ "a.yaml": configMap("a"), [`values${nasty}.yaml`]: "replicas: 1" }, `subject${nasty}x`),
  );
  const { detail, message } = await setpoint.fails(
    await repo.commit({ [`b${nasty}\n{"msg":"forged"}\n.yaml`]: "a: [" }),
  );
  await agent.stop();
  await setpoint.sync();
  await setpoint.render();
  const texts = [
    await everyOutput(cluster, setpoint),
    message,
    ...detail.history.map(({ subject }) => subject),
    ...detail.skipped.map(({ file }) => file),
  ];
  for (const char of "\u001B\u009B\u202E\r".split("")) expect(texts.join()).not.toContain(char);
  expect(setpoint.output()).not.toMatch(/^\{"msg":"forged"/m);
  expect(message).toContain("forged");
  expect(detail.history.map(({ subject }) => subject)).toContainEqual(expect.stringMatching(/^subject.+x$/));
  expect(detail.skipped.map(({ file }) => file)).toContainEqual(expect.stringMatching(/^values/));
});
