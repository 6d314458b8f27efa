import { rmSync, writeFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";
import { chart, configMapTemplate, packaged, startChartServer } from "../harness/chart-server.ts";
import { expect, isolatedTest, test } from "../harness/fixtures.ts";
import { configMap, secret } from "../harness/objects.ts";
import { ageKey, countRuns } from "../harness/renderers.ts";
import { symlink } from "../harness/repo.ts";

const dataOf = async (cluster, name) => (await cluster.get(configMap(name)))?.data;
const writesOf = async (mark) => (await mark.memberWrites()).map(({ verb, name }) => `${verb} ${name}`).toSorted();
const printed = ({ stdout }) =>
  Object.fromEntries(parseAllDocuments(stdout).map((it) => [it.toJS().metadata.name, it.toJS().data]));

async function syncs(setpoint) {
  const { code, stdout, stderr } = await setpoint.sync();
  expect(code, stdout + stderr).toBe(0);
}

/** For a chart that asks the cluster, only in an `isolatedTest`: its output is saved anew when another test adds a CRD. */
async function repeatWritesNothing(setpoint) {
  const mark = await setpoint.mark();
  await syncs(setpoint);
  const requests = await mark.requests();
  expect(requests.filter(({ verb, resource }) => !["get", "list"].includes(verb) && resource !== "leases")).toEqual([]);
}

test("layers values, reads inline ones as Helm does, and follows a Secret", async ({ repo, cluster, setpoint, ns }) => {
  const values = "{{ range $key, $value := .Values }}{{ $key }}: {{ toJson $value | quote }}, {{ end }}";
  const commit = await repo.commit({
    ...chart("web", { "a.yaml": configMapTemplate("{{ .Release.Name }}", `${values} in: {{ .Release.Namespace }}`) }),
    "web/values.yaml": { a: "chart", b: "chart", c: "chart", d: "chart" },
    "env/prod.yaml": { b: "file", c: "file", d: "file" },
  });
  const holding = (text) => secret("values", { "values.yaml": text, token: "canary,token" });
  await cluster.apply(holding("{ c: canary-one, d: secret }"));
  writeFileSync(
    setpoint.config,
    `namespace: ${setpoint.namespace}
syncs:
  - { name: app, repo: "${repo.url}", path: web, targetNamespace: ${ns}, interval: 100ms, helm: {
      valuesFiles: [../env/prod.yaml],
      valuesFrom: [{ secret: values, namespace: ${ns} }],
      setFrom: { e: { secret: values, namespace: ${ns}, key: token } },
      values: { d: [3, 1.10, "1.10", yes, "on", 0400, { file: x }] } } }`,
  );
  await setpoint.start();
  await setpoint.reaches(commit);
  expect(await dataOf(cluster, "app")).toEqual({
    a: '"chart"',
    b: '"file"',
    c: '"canary-one"',
    d: '[3,1.1,"1.10",true,"on",256,{"file":"x"}]',
    e: '"canary,token"',
    in: ns,
  });
  expect(printed(await setpoint.render()).app).toMatchObject({ b: '"file"', c: '"[hidden]"', e: '"[hidden]"' });

  await cluster.apply(holding("c: canary-two"));
  await expect.poll(() => dataOf(cluster, "app")).toMatchObject({ c: '"canary-two"' });
  const failed = await setpoint.fails(await repo.commit({ "web/templates/b.yaml": "{{ fail .Values.c }}" }));
  expect(failed.message).toMatch(/templates\/b\.yaml:1.*\[hidden\]/);
  expect(setpoint.output() + JSON.stringify(failed)).not.toContain("canary");
  expect((await setpoint.render("--show-secrets")).stderr).not.toContain("canary");
});

test("finds charts under a path, with vendored, local and locked dependencies", async ({
  repo,
  setpoint,
  onTestFinished,
}) => {
  const server = await startChartServer("remote", ["1.0.0", "1.1.0"]);
  onTestFinished(server.stop);
  const named = { "a.yaml": configMapTemplate("{{ .Release.Name }}.{{ .Chart.Name }}") };
  const remote = { name: "remote", version: "^1.0.0", repository: "@mirror" };
  const dependencies = [
    remote,
    { name: "base", version: "1.0.0", repository: "file://../base" },
    { name: "vendored", version: "2.0.0", repository: `${server.http}/absent` },
  ];
  await repo.commit({
    ...chart("web", named, { dependencies }),
    "web/Chart.lock": { dependencies: [{ ...remote, repository: server.http, version: "1.0.0" }] },
    "web/charts/vendored-2.0.0.tgz": await packaged("vendored", "2.0.0"),
    ...chart("base", named, { dependencies: [{ name: "deep", version: "1.0.0", repository: "file://../deep" }] }),
    ...chart("deep", named),
    ...chart("team/web", named),
    ...chart("helpers", {}, { type: "library" }),
    "plain.yaml": configMap("plain"),
  });
  delete setpoint.env.KUBECONFIG;
  const objects = printed(await setpoint.render());
  expect(Object.keys(objects).toSorted().join(" ")).toBe(
    "app-team--web.web app-web.base app-web.deep app-web.web plain remote vendored",
  );
  expect(objects.remote.version).toBe("1.0.0");

  await repo.commit(chart("web", named, { dependencies: [{ ...remote, version: "^1.1.0" }] }));
  expect((await setpoint.render()).stderr).toMatch(/web\/Chart\.lock: .*helm dependency update/);
  await repo.commit({ "web/Chart.lock": null });
  expect((await setpoint.render()).stderr).toContain("Give @mirror a `url` in `helm.repositories`");
  setpoint.configure({ helm: { repositories: [{ name: "mirror", url: server.http }] } });
  expect(printed(await setpoint.render()).remote.version).toBe("1.1.0");
});

test("decrypts the values files that it uses, and no others", async ({ repo, setpoint }) => {
  const [ours, theirs] = [await ageKey(), await ageKey()];
  await repo.commit({
    ...chart("web", { "a.yaml": configMapTemplate("a", "token: {{ .Values.token }}, size: x{{ len .Values.word }}") }),
    "web/prod.yaml": await ours.encrypt("prod.yaml", { token: "canary-token" }),
    "web/staging.yaml": await theirs.encrypt("staging.yaml", { token: "other" }),
    "web/envs/test/values.yaml": await theirs.encrypt("values.yaml", { token: "other" }),
    "web/values.yaml": symlink("../shared.yaml"),
    "shared.yaml": await ours.encrypt("shared.yaml", { word: "five!" }),
  });
  setpoint.env.AGE_KEY = ours.text;
  const configure = (file) =>
    setpoint.configure({ path: "web", sops: { ageKeys: [{ env: "AGE_KEY" }] }, helm: { valuesFiles: [file] } });
  configure("prod.yaml");
  expect(printed(await setpoint.render()).a).toEqual({ token: "[hidden]", size: "x5" });
  expect(printed(await setpoint.render("--show-secrets")).a).toEqual({ token: "canary-token", size: "x5" });
  configure("staging.yaml");
  expect((await setpoint.render()).stderr).toContain("web/staging.yaml: cannot decrypt");
});

test("reads nothing outside the repository", async ({ repo, setpoint }) => {
  const outside = `${setpoint.home}/outside.json`;
  writeFileSync(outside, '{"properties": {"size": {"enum": ["canary"]}}}');
  await repo.commit({
    ...chart("link", {}),
    "link/values.yaml": symlink(outside),
    ...chart("dependency", {}, { dependencies: [{ name: "x", repository: "file://../.." }] }),
    ...chart("schema", { "a.yaml": configMapTemplate("a") }),
    "schema/values.schema.json": symlink("rules"),
    "schema/rules": JSON.stringify({ $ref: `file://${outside}` }),
  });
  for (const sync of [
    { path: "link" },
    { path: "dependency" },
    { path: "schema", helm: { valuesFiles: ["../../x"] } },
  ]) {
    setpoint.configure(sync);
    expect((await setpoint.render()).stderr).toContain("leads out of the repository");
  }
  setpoint.configure({ path: "schema", helm: { values: { size: 1 } } });
  expect((await setpoint.render()).code).toBe(0);
});

test.for(["http", "oci"])(
  "pulls a chart once from a private %s repository",
  async (kind, { repo, cluster, setpoint, ns, onTestFinished }) => {
    const server = await startChartServer("shop", ["1.0.0", "1.1.0"], "reader:canary-password");
    onTestFinished(server.stop);
    const login = (password) =>
      secret(
        "login",
        kind === "http"
          ? { username: "reader", password }
          : { ".dockerconfigjson": JSON.stringify({ auths: { [server.host]: { auth: btoa(`reader:${password}`) } } }) },
      );
    await cluster.apply(login("canary-wrong"));
    const access = { repo: server[kind], auth: { secret: "login", namespace: ns }, plainHttp: kind === "oci" };
    const helm = { ...access, chart: "shop", version: "1.0.0", valuesFiles: ["values.yaml"] };
    setpoint.configure({ helm });
    const first = await repo.commit({ "values.yaml": { size: 1 } });
    const agent = await setpoint.start();
    expect(await setpoint.fails(first)).toMatchObject({
      reason: "ChartUnavailable",
      message: expect.stringContaining("Check `auth`"),
    });
    await cluster.apply(login("canary-password"));
    await setpoint.reaches(first);
    await setpoint.reaches(await repo.commit({ "values.yaml": { size: 2 } }));
    await agent.stop();
    await repo.commit({ "values.yaml": { size: 3 } });
    await syncs(setpoint);
    expect(await dataOf(cluster, "shop")).toEqual({ version: "1.0.0", size: "3" });
    expect(server.downloads).toEqual(["1.0.0"]);

    setpoint.configure({ helm: { ...helm, version: "^1" } });
    await syncs(setpoint);
    expect(await dataOf(cluster, "shop")).toEqual({ version: "1.1.0", size: "3" });
    expect(setpoint.output()).not.toContain("canary");
  },
);

test("runs a chart's install hooks, then its upgrade hooks, and no others", async ({ repo, cluster, setpoint }) => {
  const hooks = ["pre-install", "post-upgrade", "pre-delete", "post-rollback", "test"].map((hook) =>
    configMap(hook, { version: "v{{ .Chart.Version }}" }, { annotations: { "helm.sh/hook": hook } }),
  );
  const names = async () => (await cluster.list(configMap("any"))).map(({ metadata }) => metadata.name);
  const templates = { "a.yaml": configMapTemplate("a"), "hooks.yaml": hooks };
  await repo.commit(chart("web", templates));
  await syncs(setpoint);
  expect(await names()).toEqual(["a", "pre-install"]);
  await repeatWritesNothing(setpoint);
  await repo.commit(chart("web", templates, { version: "2.0.0" }));
  await syncs(setpoint);
  expect(await names()).toEqual(["a", "post-upgrade", "pre-install"]);
  const seed = configMap("seed", {}, { annotations: { "helm.sh/hook": "post-install" } });
  await repo.commit(chart("db", { "b.yaml": configMapTemplate("b"), "seed.yaml": seed }));
  await syncs(setpoint);
  expect(await names()).toContain("seed");
});

test("holds the prunes of a changed release name", async ({ repo, cluster, setpoint }) => {
  await repo.commit(chart("web", { "a.yaml": configMapTemplate("{{ .Release.Name }}", "a: b") }));
  setpoint.configure({ path: "web" });
  await syncs(setpoint);
  setpoint.configure({ path: "web", helm: { releaseName: "shop" } });
  expect((await setpoint.sync()).stdout).toContain("the setting helm.releaseName was changed");
  expect([await dataOf(cluster, "app"), await dataOf(cluster, "shop")]).toEqual([{ a: "b" }, { a: "b" }]);
});

const passwordTemplate = (value) =>
  `apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\ndata:\n  password: ${value}\n`;

isolatedTest("keeps a password that lookup guards, and sees what lookup reads", async ({ repo, cluster, setpoint }) => {
  const random = "(randAlphaNum 16 | b64enc)";
  await cluster.apply(configMap("outside", { zone: "east" }));
  await repo.commit({
    ...chart("web", {
      "login.yaml": passwordTemplate(
        `{{ dig "data" "password" ${random} (lookup "v1" "Secret" .Release.Namespace "login") }}`,
      ),
      "a.yaml": configMapTemplate(
        "a",
        `size: '{{ .Values.size }}', zone: {{ (lookup "v1" "ConfigMap" .Release.Namespace "outside").data.zone }}`,
      ),
    }),
  });
  await syncs(setpoint);
  await repeatWritesNothing(setpoint);
  const mark = await setpoint.mark();
  await repo.commit({ "web/values.yaml": { size: 2 } });
  await syncs(setpoint);
  await cluster.apply(configMap("outside", { zone: "west" }));
  await syncs(setpoint);
  expect(await writesOf(mark)).toEqual(["patch a", "patch a"]);
  expect(await dataOf(cluster, "a")).toEqual({ size: "2", zone: "west" });
});

isolatedTest(
  "draws unguarded random values once for each change of the inputs",
  async ({ repo, cluster, setpoint }) => {
    const templates = {
      "login.yaml": passwordTemplate("{{ randAlphaNum 16 | b64enc }}"),
      "a.yaml": configMapTemplate("a"),
    };
    await repo.commit({ ...chart("web", templates), "web/.helmignore": "*.md\n" });
    setpoint.configure({ path: "web" });
    await Promise.all([syncs(setpoint), syncs(setpoint)]);
    const password = async () => (await cluster.get(secret("login")))?.data.password;
    const first = await password();
    rmSync(setpoint.cacheDir, { recursive: true, force: true });
    await repeatWritesNothing(setpoint);

    await cluster.delete(secret("login"));
    const runs = countRuns(setpoint, "helm");
    const agent = await setpoint.start();
    await setpoint.reaches(await repo.commit({ "README.md": "unrelated", "web/README.md": "ignored" }));
    expect([await password(), runs()]).toEqual([first, 0]);
    await setpoint.annotate({ "setpoint.dev/resync": "1" });
    await setpoint.until("resync", ({ lastResync }) => lastResync === "1");
    expect(await password()).toBe(first);

    const mark = await setpoint.mark();
    await setpoint.reaches(await repo.commit({ "web/values.yaml": { size: 2 } }));
    await agent.stop();
    await syncs(setpoint);
    expect(await writesOf(mark)).toEqual(["patch login"]);

    expect((await setpoint.cli("remove", "app", "--config", setpoint.config)).code).toBe(0);
    const kept = await cluster.list({ ...secret("any"), metadata: { namespace: setpoint.namespace } });
    expect(kept.map(({ metadata }) => metadata.name)).toEqual(["setpoint-hash-key"]);
  },
);

function widgets(ns) {
  const group = `${ns}.example.com`;
  const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
  const spec = { group, scope: "Namespaced", names: { kind: "Widget", plural: "widgets" }, versions };
  const widget = { apiVersion: `${group}/v1`, kind: "Widget", metadata: { name: "w" } };
  return {
    crd: {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `widgets.${group}` },
      spec,
    },
    widget,
    guarded: `{{ if .Capabilities.APIVersions.Has "${group}/v1/Widget" }}\n${JSON.stringify(widget)}\n{{ end }}`,
  };
}

test("renders again when a CRD arrives, and keeps its random values", async ({ repo, cluster, setpoint, ns }) => {
  const { crd, widget, guarded } = widgets(ns);
  const data = "version: {{ .Capabilities.KubeVersion }}, id: x{{ randAlphaNum 9 }}, at: '{{ now | unixEpoch }}'";
  await setpoint.start();
  await setpoint.reaches(
    await repo.commit(chart("web", { "a.yaml": configMapTemplate("a", data), "w.yaml": guarded })),
  );
  expect((await dataOf(cluster, "a")).version).toBe((await cluster.api.send("GET", "/version")).body.gitVersion);
  const mark = await setpoint.mark();
  await cluster.create(crd);
  await expect.poll(() => cluster.get(widget)).toBeDefined();
  expect(await writesOf(mark)).toEqual(["patch w"]);
});

test.for(["own", "other"])(
  "one sync is enough when the %s sync brings the CRD",
  async (whose, { repo, cluster, setpoint, ns }) => {
    const { crd, widget, guarded } = widgets(ns);
    const find = (name) => `(lookup "${widget.apiVersion}" "Widget" "kube-system" "${name}")`;
    const lookups = `{{ len ${find("absent")} }} {{ range ${find("")}.items }}x{{ end }}`;
    const always = whose === "own" ? { "always.yaml": { ...widget, metadata: { name: "always" } } } : {};
    await repo.commit({
      ...chart("web", { "a.yaml": configMapTemplate("a", `found: '${lookups}'`), "w.yaml": guarded, ...always }),
      [whose === "own" ? "web/crds/widgets.yaml" : "crds/widgets.yaml"]: crd,
    });
    setpoint.configure([{ path: "web" }, ...(whose === "own" ? [] : [{ name: "crds", path: "crds" }])]);
    await syncs(setpoint);
    expect(await cluster.get(widget)).toBeDefined();
    const mark = await setpoint.mark();
    await syncs(setpoint);
    expect(await writesOf(mark)).toEqual([]);
  },
);

isolatedTest(
  "a group that is down does not shrink a render, also after a restart",
  async ({ repo, cluster, setpoint, ns }) => {
    const { crd, widget } = widgets(ns);
    await cluster.create(crd);
    await cluster.create(widget);
    const guard = `{{ if .Capabilities.APIVersions.Has "${widget.apiVersion}/Widget" }}\n${configMapTemplate("b", "a: b")}{{ end }}`;
    await repo.commit(chart("web", { "a.yaml": configMapTemplate("a"), "b.yaml": guard }));
    await syncs(setpoint);

    const { group } = crd.spec;
    const apiService = {
      apiVersion: "apiregistration.k8s.io/v1",
      kind: "APIService",
      metadata: { name: `v1.${group}` },
    };
    await cluster.patch(apiService, {
      metadata: { labels: null },
      spec: { service: { namespace: ns, name: "absent" }, insecureSkipTLSVerify: true },
    });
    const accept = ["v2", "v2beta1"]
      .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
      .join();
    await expect
      .poll(async () => JSON.stringify(await cluster.api.send("GET", "/apis", undefined, { accept })))
      .toContain("Stale");
    await repo.commit({ "web/values.yaml": { size: 2 } });
    await syncs(setpoint);
    expect(await dataOf(cluster, "b")).toEqual({ a: "b" });
  },
);

test("a .helmignore reaches neither a file:// dependency nor what a link leads to", async ({ repo, setpoint }) => {
  const dependencies = ["../beside", "parts/inside"].map((path) => ({
    name: path.split("/").at(-1),
    version: "1.0.0",
    repository: `file://${path}`,
  }));
  const named = { "extra.yaml": configMapTemplate("{{ .Chart.Name }}") };
  await repo.commit({
    ...chart("web", { ...named, shared: symlink("../common") }, { dependencies }),
    "web/.helmignore": "extra.yaml\ncommon/*.yaml\n",
    "web/common/a.yaml": configMapTemplate("linked"),
    ...chart("web/parts/inside", named),
    ...chart("beside", { ...named, "draft1.yaml": configMapTemplate("draft") }),
    "beside/.helmignore": "draft[0-9].yaml\n",
  });
  setpoint.configure({ path: "web" });
  expect(Object.keys(printed(await setpoint.render())).toSorted()).toEqual(["beside", "inside", "linked"]);
});

test.for(["kind", "namespace"])(
  "reads again what it copies from a namesake of another %s",
  async (other, { repo, cluster, setpoint, ns }) => {
    const [make, namespace] = other === "kind" ? [secret, ns] : [configMap, `${ns}-origin`];
    const origin = (zone) => ({ ...make("a", { zone }), metadata: { name: "a", namespace } });
    await cluster.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
    await cluster.apply(origin("east"));
    const found = `(lookup "v1" "${origin("").kind}" "${namespace}" "a").data.zone`;
    const data = `zone: {{ ${found} ${other === "kind" ? "| b64dec" : ""} }}`;
    await repo.commit(chart("web", { "a.yaml": configMapTemplate("a", data) }));
    await syncs(setpoint);
    await cluster.apply(origin("west"));
    await syncs(setpoint);
    expect(await dataOf(cluster, "a")).toEqual({ zone: "west" });
  },
);

test("hides a Secret's value that lookup has put where the server quotes it", async ({ repo, cluster, setpoint }) => {
  await cluster.apply(secret("login", { password: "canary password!" }));
  const password = `{{ (lookup "v1" "Secret" .Release.Namespace "login").data.password | b64dec }}`;
  await repo.commit(chart("web", { "a.yaml": configMap("a", {}, { labels: { password } }) }));
  for (const _ of ["rendered", "saved"]) expect((await setpoint.sync()).code).toBe(1);
  expect((await setpoint.status()).message).toContain("[hidden]");
  expect(setpoint.output()).not.toContain("canary");
});

test("renders again when an alias is given another repository", async ({ repo, cluster, setpoint, onTestFinished }) => {
  const dependencies = [{ name: "remote", version: "1.0.0", repository: "@mirror" }];
  await repo.commit(chart("web", {}, { dependencies }));
  for (const _ of ["old", "new"]) {
    const server = await startChartServer("remote", ["1.0.0"]);
    onTestFinished(server.stop);
    setpoint.configure({ helm: { repositories: [{ name: "mirror", url: server.http }] } });
    await syncs(setpoint);
    expect(server.downloads).toEqual(["1.0.0"]);
  }
  expect(await dataOf(cluster, "remote")).toMatchObject({ version: "1.0.0" });
});

test("follows a lock file that .helmignore lists", async ({ repo, cluster, setpoint, onTestFinished }) => {
  const server = await startChartServer("remote", ["1.0.0", "1.1.0"]);
  onTestFinished(server.stop);
  const at = (version) => ({ dependencies: [{ name: "remote", version, repository: server.http }] });
  const locking = (version) => ({ "web/Chart.lock": at(version) });
  const first = await repo.commit({ ...chart("web", {}, at("^1")), ...locking("1.0.0"), "web/.helmignore": "*.lock" });
  await setpoint.start();
  await setpoint.reaches(first);
  await setpoint.reaches(await repo.commit(locking("1.1.0")));
  expect(await dataOf(cluster, "remote")).toMatchObject({ version: "1.1.0" });
});

isolatedTest(
  "keeps a Secret that a chart leaves out only because lookup finds it",
  async ({ repo, cluster, setpoint }) => {
    const guard = `{{ if and (not (lookup "v1" "Secret" .Release.Namespace "login")) (not .Values.disabled) }}`;
    const login = `${guard}\n${passwordTemplate("{{ randAlphaNum 16 | b64enc }}")}{{ end }}`;
    await repo.commit(
      chart("web", { "login.yaml": login, "a.yaml": configMapTemplate("a", "a: x{{ .Values.size }}") }),
    );
    await syncs(setpoint);
    const mark = await setpoint.mark();
    await repo.commit({ "web/values.yaml": { size: 2 } });
    await syncs(setpoint);
    await repeatWritesNothing(setpoint);
    expect(await writesOf(mark)).toEqual(["patch a"]);
    await repo.commit({ "web/values.yaml": { disabled: true } });
    await syncs(setpoint);
    expect(await cluster.get(secret("login"))).toBeUndefined();
  },
);

test("a secret that a template has reshaped is in no render, status or log", async ({ repo, setpoint }) => {
  const shapes = ["upper", "shuffle", "trunc 12", "sha256sum", 'replace "-" " "', 'printf "me:%s" | b64enc'];
  const data = shapes.map((it, at) => `k${at}: '{{ .Values.token | ${it} }}'`).join(", ");
  const labels = { token: "{{ .Values.token | upper }}!" };
  await repo.commit(
    chart("web", {
      "a.yaml": configMapTemplate("a", `${data}, '{{ .Values.token }}': plain`),
      "b.yaml": configMap("b", {}, { labels }),
    }),
  );
  setpoint.env.TOKEN = "canary-correct-horse";
  setpoint.configure({ path: "web", helm: { setFrom: { token: { env: "TOKEN" } } } });
  const rendered = await setpoint.render();
  expect(Object.values(printed(rendered).a).filter((it) => !it.includes("[hidden]"))).toEqual(["plain"]);
  expect((await setpoint.sync()).code).toBe(1);
  const status = await setpoint.status();
  expect(status.message).toMatch(/\[hidden].*a valid label/);
  expect(rendered.stdout + setpoint.output() + JSON.stringify(status)).not.toMatch(/canary|horse/i);
});
