import { brotliCompressSync, brotliDecompressSync } from "node:zlib";
import { parseAllDocuments } from "yaml";
import { chart, configMapTemplate } from "../harness/chart-server.ts";
import { expect, isolatedTest, test } from "../harness/fixtures.ts";
import { configMap, deployment, secret, service } from "../harness/objects.ts";
import { ageKey, countRuns } from "../harness/renderers.ts";
import { toYaml } from "../harness/repo.ts";
import { synced } from "../harness/story.ts";

/**
 * Every part of a secret has "qz" or "7319" in it, or is checked against what reached the cluster.
 * Within a commit id, those digits are chance.
 */
const LEAK = /qz|(?<![\da-f])7319(\d\d)?(?![\da-f])/i;

const secretsOf = (version: string) => ({
  word: `Qz${version}rk-qzlm${version}-wqzv`,
  packed: btoa(`qz${version}packed`),
  yaml: `db:\n  password: qz${version}yaml\n  port: 7319\n`,
  json: JSON.stringify({
    auth: { token: `qz${version}json`, basic: btoa(`me:qz${version}basic`) },
    [`qz${version}k`]: 1,
  }),
  dsn: `postgres://qz${version}user:qz${version}pass@qz${version}host:7319/payments`,
  list: `qz${version}a,qz${version}b`,
  pem: `-----BEGIN PRIVATE KEY-----\nqz${version}MIIB\n-----END PRIVATE KEY-----\n`,
  pin: version === "one" ? 731_900 : 731_901,
});

const TRANSFORMS = {
  plain: "$.word",
  b64dec: "$.packed | b64dec",
  b64enc: "$.word | b64enc",
  twice: "$.word | b64enc | b64enc",
  b32enc: "$.word | b32enc",
  afterSlash: 'printf "x/%s" (b64enc $.word)',
  afterDash: 'printf "x-%s" (b64enc $.word)',
  basic: 'printf "me:%s" $.word | b64enc',
  hex: 'printf "%x" $.word',
  fromYaml: "(fromYaml $.yaml).db.password",
  fromJson: "(fromJson $.json).auth.token",
  nested: '(fromJson $.json).auth.basic | b64dec | splitList ":" | last',
  keys: "fromJson $.json | keys | sortAlpha | last",
  regexFind: 'regexFind "[a-z]+@" $.dsn',
  regexReplace: 'regexReplaceAll "-.*" $.word ""',
  urlParse: "(urlParse $.dsn).userinfo",
  host: "(urlParse $.dsn).hostname",
  urlquery: "urlquery $.dsn",
  upper: "upper $.word",
  lower: "lower $.word",
  snake: "snakecase $.word",
  trunc: "trunc 4 $.word",
  substr: "substr 2 5 $.word",
  replace: 'replace "-" " " $.word',
  splitList: 'splitList "," $.list | first',
  reverse: 'splitList "" $.word | reverse | join ""',
  shuffle: '$.word | replace "-" "" | shuffle',
  toJson: 'dict "a" $.word | toJson',
  toYaml: "fromYaml $.yaml | toYaml",
  sha: "sha256sum $.word | trunc 7",
  adler: "adler32sum $.word",
  htpasswd: 'htpasswd "me" $.word',
  pem: 'splitList "\\n" $.pem | rest | first',
  sum: "add $.pin 1",
  condition: 'ternary "matched" "not" (hasPrefix "Qz" $.word)',
};

const templatesOf = (source: string, image: string) => ({
  "shapes.yaml": [
    `{{ $s := ${source} }}apiVersion: v1\nkind: ConfigMap\nmetadata: { name: shapes }\ndata:`,
    ...Object.entries(TRANSFORMS).map(([name, it]) => `  ${name}: {{ ${it.replaceAll("$.", "$s.")} | quote }}`),
    "  {{ $s.word }}: as a key",
    '  {{ if hasPrefix "Qz" $s.word }}branch: {{ lower "TAKEN" }}{{ end }}',
    `  app.ini: |\n    image = ${image}\n    password = {{ $s.word }}`,
  ].join("\n"),
  "web.yaml": `{{ $s := ${source} }}${toYaml(
    deployment("web", { image, container: { env: [{ name: "DSN", value: "{{ $s.dsn }}" }] } }),
  )}`,
});

const diff = (setpoint, ...args: string[]) => setpoint.cli("diff", "--config", setpoint.config, ...args);
const printed = ({ stdout }) =>
  Object.fromEntries(parseAllDocuments(stdout).map((it) => [it.toJS().metadata.name, it.toJS()]));

test.for(["sops", "valuesFrom", "lookup"])(
  "no transform of a secret from %s shows, and a change of image beside it does",
  async (origin, { repo, cluster, setpoint, ns }) => {
    const key = await ageKey();
    setpoint.env.AGE_KEY = key.text;
    const helm = {
      sops: { valuesFiles: ["prod.yaml"] },
      valuesFrom: { valuesFrom: [{ secret: "in", namespace: ns }] },
    };
    setpoint.configure({ path: "web", sops: { ageKeys: [{ env: "AGE_KEY" }] }, helm: helm[origin] });
    const looked = '(index (lookup "v1" "Secret" .Release.Namespace "in").data "values.yaml" | b64dec | fromYaml)';
    async function release(version: string, image: string) {
      await cluster.apply(secret("in", { "values.yaml": toYaml(secretsOf(version)) }));
      return repo.commit({
        ...chart("web", templatesOf(origin === "lookup" ? looked : ".Values", image)),
        "web/prod.yaml": await key.encrypt("prod.yaml", secretsOf(version)),
      });
    }
    const first = await release("one", "good.example/payments:1.0.0");
    await synced(setpoint);
    const { data } = await cluster.get(configMap("shapes"));
    expect(data).toMatchObject({ b64dec: "qzonepacked", nested: "qzonebasic", branch: "taken" });

    await release("two", "evil.example/payments:6.6.6");
    const formats = origin === "sops" ? ["text", "markdown", "json"] : ["markdown"];
    const runs = formats.map((it) => ["-o", it]).concat(origin === "lookup" ? [] : [["--base", first]]);
    for (const { stdout, stderr } of await Promise.all(runs.map((args) => diff(setpoint, ...args)))) {
      expect(stdout, stderr).toMatch(/- +(- )?image: .{0,2}good\.example\/payments:1\.0\.0/);
      expect(stdout).toMatch(/\+ +(- )?image: .{0,2}evil\.example\/payments:6\.6\.6/);
      expect(stdout).toContain("image = evil.example/payments:6.6.6");
      expect(stdout).not.toMatch(LEAK);
      const lines = stdout.split("\n").filter((it) => (/^\W+(\w+): /.exec(it)?.[1] ?? "") in TRANSFORMS);
      expect(lines).not.toEqual([]);
      expect(lines.filter((it) => !/\[hidden]|toYaml: \|/.test(it))).toEqual([]);
      for (const name of Object.keys(TRANSFORMS)) if (data[name].length > 8) expect(stdout).not.toContain(data[name]);
    }
    if (origin === "lookup") return;

    const shown = printed(await setpoint.render()).shapes.data;
    const whole = ["afterSlash", "regexFind", "toJson", "toYaml", "htpasswd"];
    expect(Object.keys(TRANSFORMS).filter((it) => shown[it] !== "[hidden]")).toEqual(whole);
    expect(shown).toMatchObject({
      afterSlash: "x/[hidden]",
      toJson: '{"a":"[hidden]"}',
      toYaml: "db:\n  password: [hidden]\n  [hidden]",
      "[hidden] 1": "as a key",
      branch: "[hidden]",
      "app.ini": "image = evil.example/payments:6.6.6\npassword = [hidden]\n",
    });
    expect(JSON.stringify(shown)).not.toMatch(LEAK);
  },
);

test("a Secret's value hides nothing that merely looks like it", async ({ repo, setpoint }) => {
  const key = await ageKey();
  setpoint.env.AGE_KEY = key.text;
  setpoint.configure({ sops: { ageKeys: [{ env: "AGE_KEY" }] } });
  const builds = countRuns(setpoint, "kustomize");
  const web = (image: string) => deployment("web", { image, container: { envFrom: [{ secretRef: { name: "db" } }] } });
  const kustomization = { resources: ["web.yaml"], secretGenerator: [{ name: "db", literals: ["NAME=payments"] }] };
  await repo.commit({ "kustomization.yaml": kustomization, "web.yaml": web("good.example/payments:1.0.0") });
  await synced(setpoint);
  expect(builds()).toBe(1);

  await repo.commit({
    "kustomization.yaml": { ...kustomization, secretGenerator: [{ name: "db", envs: ["db.env"] }] },
    "db.env": await key.encrypt("db.env", "DSN=postgres://qzuser:qzpass@db/payments\nNAME=payments\n"),
    "web.yaml": web("evil.example/payments:6.6.6"),
  });
  const { stdout } = await diff(setpoint);
  expect(stdout).toMatch(/image: "?good\.example\/payments:1\.0\.0[^]*image: "?evil\.example\/payments:6\.6\.6/);
  expect(stdout).toMatch(/\+ +name: db-\w{10}\n/);
  expect(stdout).not.toMatch(LEAK);
});

isolatedTest(
  "what the server or helm quotes of a transformed secret reaches no status, Event or log",
  async ({ repo, cluster, setpoint }) => {
    setpoint.env.TOKEN = btoa("qz token!");
    setpoint.configure({ path: "web", helm: { setFrom: { token: { env: "TOKEN" } } } });
    const agent = await setpoint.start();
    const decoded = ".Values.token | b64dec";
    const failures: [string | object, RegExp][] = [
      [configMap("a", {}, { labels: { token: `{{ ${decoded} }}` } }), /"\[hidden]": a valid label/],
      [configMapTemplate("a", `"{{ ${decoded} }}": a`), /\[hidden].*a valid config key/],
      [
        `kind: ConfigMap\napiVersion: v1\nmetadata: {name: a, labels: {"{{ ${decoded} }}": [a]}}`,
        /hidden.*not a string/,
      ],
      [`${toYaml(configMap("a"))}"{{ ${decoded} }}": a`, /\.\[hidden]: field not declared/],
      [`{{ fail (printf "bad token %s, sorry" (${decoded})) }}`, /a\.yaml:1.*bad token \[hidden], sorry.*withheld/],
      [`{{ if hasPrefix "qz" (${decoded}) }}{{ fail (${decoded}) }}{{ end }}`, /a\.yaml:1:\d+\): \[hidden].*withheld/],
      ['{{ required "set a size" .Values.size }}', /set a size(?!.*withheld)/],
      [service("a", { spec: { type: `{{ ${decoded} | upper }}` } }), /Unsupported value: "\[hidden]"/],
    ];
    for (const [template, expected] of failures) {
      const status = await setpoint.fails(await repo.commit(chart("web", { "a.yaml": template })));
      expect(status.message).toMatch(expected);
      expect(JSON.stringify(status)).not.toMatch(/qz token/i);
    }
    await agent.stop();

    // From the saved output, both as it is saved now and as 0.1.0 saved it.
    const runs = countRuns(setpoint, "helm");
    expect((await setpoint.sync()).stdout).toContain('"[hidden]"');
    expect(runs()).toBe(0);
    const secrets = await cluster.list({ ...secret("any"), metadata: { namespace: setpoint.namespace } });
    const saved = secrets.find(({ data }) => data.render);
    const { format, memo } = JSON.parse(brotliDecompressSync(Buffer.from(saved.data.render, "base64")).toString());
    const old = brotliCompressSync(JSON.stringify({ format, memo: { ...memo, standIn: undefined } }));
    await cluster.patch({ ...secret("any"), metadata: saved.metadata }, { data: { render: old.toString("base64") } });
    expect((await setpoint.sync()).stdout).toContain('"[hidden]"');

    const stored = await cluster.kubectl(["get", "configmaps,events", "-n", setpoint.namespace, "-o", "json"]);
    expect(stored + setpoint.output()).not.toMatch(/qz token/i);
  },
);

test("a chart that does not render with stand-ins has all its values hidden", async ({ repo, setpoint }) => {
  setpoint.env.MODE = "qzmode";
  setpoint.configure({ path: "web", helm: { setFrom: { mode: { env: "MODE" } } } });
  const check = '{{ if not (hasPrefix "q" .Values.mode) }}{{ fail "unknown" }}{{ end }}';
  await repo.commit(chart("web", { "a.yaml": check + configMapTemplate("a", "size: big, x{{ .Values.mode }}: a") }));
  const rendered = await setpoint.render();
  expect(printed(rendered).a.data).toEqual({ size: "[hidden]", "[hidden] 1": "[hidden]" });
  expect(rendered.stderr).toContain("does not render with stand-ins");
  const { stdout } = await diff(setpoint, "-o", "markdown");
  expect(stdout).toContain("does not render with stand-ins");
  expect(stdout).not.toMatch(LEAK);
});

test("only a chart with a secret runs twice, and a generated password is one", async ({ repo, cluster, setpoint }) => {
  const runs = countRuns(setpoint, "helm");
  await repo.commit(chart("web", { "a.yaml": configMap("a"), "b.yaml": secret("b") }));
  expect((await setpoint.render()).code).toBe(0);
  expect(runs()).toBe(1);

  const login = `{{ $it := randAlphaNum 16 }}${toYaml(secret("b", { password: "{{ $it }}" }))}---\n`;
  const header = 'header: {{ printf "me:%s" $it | b64enc }}';
  await repo.commit(chart("web", { "a.yaml": configMap("c"), "b.yaml": login + configMapTemplate("d", header) }));
  await synced(setpoint);
  const { data } = await cluster.get(configMap("d"));
  await repo.commit(chart("web", { "b.yaml": login + configMapTemplate("d", "size: big") }));
  const { stdout } = await diff(setpoint);
  expect(stdout).toMatch(/- +header: "\[hidden] \(old\)"\n\+ +size: big/);
  expect(stdout).not.toContain(data.header);
});

test("drift under a key that is made from a secret does not name it", async ({ repo, cluster, setpoint }) => {
  setpoint.env.TOKEN = btoa("qz-token");
  setpoint.configure({ path: "web", helm: { setFrom: { token: { env: "TOKEN" } } } });
  await repo.commit(chart("web", { "a.yaml": configMapTemplate("a", '"{{ b64dec .Values.token }}": admin') }));
  await synced(setpoint);
  await cluster.patch(configMap("a"), { data: { "qz-token": "nobody" } });
  await diff(setpoint);
  await synced(setpoint);
  const status = await setpoint.status();
  expect(status.detail.drift.repaired).toMatchObject([{ fields: ["data.[hidden]"] }]);
  expect(JSON.stringify(status) + setpoint.output()).not.toContain("qz-token");
});

test("an adopted object's own copy of a secret is hidden, and the rest of it shows", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const key = await ageKey();
  setpoint.env.AGE_KEY = key.text;
  setpoint.configure({ sops: { ageKeys: [{ env: "AGE_KEY" }] } });
  await cluster.apply(configMap("a", { url: "db://me:qz-password@db", size: "small" }));
  await repo.commit({
    "a.yaml": configMap("a", { url: "db://db", size: "big" }),
    "login.yaml": await key.encrypt("login.yaml", secret("login", { password: "qz-password" })),
  });
  const { stdout } = await diff(setpoint);
  expect(stdout).toMatch(/- +size: small\n- +url: "db:\/\/me:\[hidden]@db \(old\)"/);
});

test("values that move unchanged from a ConfigMap to a Secret become secret", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  await cluster.apply(configMap("in", { token: "qz-token" }));
  await cluster.apply(secret("in", { token: "qz-token" }));
  await repo.commit(chart("web", { "a.yaml": configMapTemplate("a", "token: {{ upper .Values.token }}") }));
  for (const kind of ["configMap", "secret"]) {
    setpoint.configure({ path: "web", helm: { setFrom: { token: { [kind]: "in", namespace: ns } } } });
    await synced(setpoint);
  }
  await cluster.delete(configMap("a"));
  expect((await diff(setpoint)).stdout).toContain('token: "[hidden]"');
});
