import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { flagsOf } from "../../src/interpret/flux/flags.ts";
import { chart, configMapTemplate } from "../harness/chart-server.ts";
import { interpreted, settingsOf } from "../harness/flux-in-memory.ts";
import { controller, helmRelease, kustomization, source, syncOf } from "../harness/flux.ts";
import { inMemory } from "../harness/in-memory.ts";
import { configMap, crd, namespace, object, serviceAccount } from "../harness/objects.ts";
import { ageKey } from "../harness/renderers.ts";

const NS = "shop";
const URL = "https://git.example/shop";
const named = (name: string) => ({ name });
const secretIn = (secret: string, more = {}) => ({ secret, namespace: NS, ...more });
const from = (kind: string, more = {}) => kustomization("web", NS, { sourceRef: { kind, name: "own", ...more } });
const charts = (spec = {}) => source("HelmRepository", "charts", NS, { url: "https://charts.example", ...spec });
const chartWith = (spec: object) => ({ chart: { spec: { ...helmRelease("db", NS).spec.chart.spec, ...spec } } });
const firstOf = async (...args: Parameters<typeof interpreted>) => (await interpreted(...args)).syncs[0];

describe("a source", () => {
  test.for<[spec: object, expected: object]>([
    [{}, { repo: URL, ref: "refs/heads/master", submodules: false, interval: "100ms" }],
    [
      { ref: { branch: "main" }, interval: "720h" },
      { ref: "refs/heads/main", interval: "1209600000ms" },
    ],
    [{ ref: { branch: "main", semver: "1.x" } }, { ref: "semver:1.x" }],
    [{ ref: { semver: "1.x", tag: "v1" } }, { ref: "refs/tags/v1" }],
    [{ ref: { tag: "v1", name: "refs/pull/1/head" } }, { ref: "refs/pull/1/head" }],
    [{ ref: { name: "refs/heads/a", commit: "a".repeat(40) } }, { ref: "a".repeat(40) }],
    [
      { secretRef: named("login"), recurseSubmodules: true },
      { auth: { from: secretIn("login") }, submodules: true },
    ],
    [
      { verify: { mode: "TagAndHEAD", secretRef: named("keys") } },
      { verify: { mode: "both", keys: [secretIn("keys")] } },
    ],
    [{ suspend: true }, { suspend: true }],
  ])("GitRepository %j", async ([spec, expected]) => {
    expect(
      await settingsOf([from("GitRepository"), source("GitRepository", "own", NS, { url: URL, ...spec })]),
    ).toMatchObject(expected);
  });

  const digest = `sha256:${"a".repeat(64)}`;
  const identity = { issuer: "^https://issuer\\.example$", subject: "^https://git.example/(a|b)/.*$" };
  test.for<[spec: object, expected: object]>([
    [{}, { ref: "latest" }],
    [
      { ref: { tag: "a", semver: "1.x" }, insecure: true },
      { ref: "semver:1.x", plainHttp: true },
    ],
    [
      { ref: { semver: "1.x", digest }, layerSelector: { mediaType: "a/b" } },
      { ref: digest, layer: "a/b" },
    ],
    [{ secretRef: named("a"), certSecretRef: named("b") }, { auth: { from: secretIn("a"), ca: secretIn("b") } }],
    [{ verify: { provider: "cosign", secretRef: named("keys") } }, { verify: { keys: [secretIn("keys")] } }],
    [
      { verify: { matchOIDCIdentity: [identity], trustedRootSecretRef: named("root") } },
      {
        verify: {
          keyless: {
            trustedRoot: secretIn("root"),
            identities: ["a", "b"].map((it) => ({
              issuer: "https://issuer.example",
              subject: `https://git.example/${it}/*`,
            })),
          },
        },
      },
    ],
  ])("OCIRepository %j", async ([spec, expected]) => {
    const repository = source("OCIRepository", "own", NS, { url: "oci://registry.example/a", ...spec });
    expect(await settingsOf([from("OCIRepository"), repository])).toMatchObject(expected);
  });

  test.for<[kind: string, spec: object, problem: string]>([
    [
      "GitRepository",
      { include: [{ repository: named("a") }] },
      "spec.include of GitRepository shop/own is not honoured",
    ],
    ["GitRepository", { proxySecretRef: named("a") }, "spec.proxySecretRef of"],
    ["GitRepository", { ref: { tag: 1.2 } }, "spec.ref.tag of GitRepository shop/own needs quotes"],
    ["GitRepository", { interval: "soon" }, "must be a duration"],
    ["GitRepository", { verify: {} }, "verify"],
    ["GitRepository", { url: "/srv/git/a" }, "cannot be a local path"],
    ["OCIRepository", { verify: { provider: "notation", secretRef: named("a") } }, "spec.verify.provider of"],
    ["OCIRepository", { verify: { matchOIDCIdentity: [{ issuer: ".*", subject: "a" }] } }, "matchOIDCIdentity of"],
    ["OCIRepository", { ref: { semver: "*", semverFilter: "rc" } }, "spec.ref.semverFilter of"],
    ["Bucket", {}, "Buckets are not read"],
    ["ExternalArtifact", {}, "Only an ArtifactGenerator's artifacts"],
  ])("%s %j fails its sync", async ([kind, spec, problem]) => {
    const { error } = await firstOf([from(kind), source(kind, "own", NS, { url: URL, ...spec })]);
    expect(error.message).toContain(problem);
  });
});

test.for<[name: string, from: string, result: object]>([
  ["{app}", "{app}/**", { settings: { layout: [{ from: "web-shop-prod/**" }] } }],
  ["web-{app}-{env}", "{app}/envs/{env}/**", { settings: { layout: [{ from: "shop/envs/prod/**" }] } }],
  ["{app}-{env}", "{app}/{env}/**", { error: { message: expect.stringContaining("in several ways") } }],
  ["{app}", "{app}/{env}/**", { error: { message: expect.stringContaining("must also be in the artifact's name") } }],
  ["db-{app}", "{app}/**", { error: { message: expect.stringContaining("ExternalArtifact shop/web-shop-prod") } }],
])("an ArtifactGenerator's pattern %s from %s", async ([name, path, result]) => {
  const artifacts = [{ name, copy: [{ from: `@repo/${path}`, to: "@artifact/" }] }];
  const spec = {
    sources: [{ alias: "repo", kind: "GitRepository", name: "flux-system" }],
    pathPattern: "@repo/{app}",
    artifacts,
  };
  const generator = object(
    "source.extensions.fluxcd.io/v1beta1",
    "ArtifactGenerator",
    "a",
    { spec },
    { namespace: NS },
  );
  expect(await firstOf([from("ExternalArtifact", named("web-shop-prod")), generator])).toMatchObject(result);
});

test("a misspelt kind fails the sync that holds it", async () => {
  const misspelt = { ...kustomization("web", NS, {}), kind: "Kustomisation" };
  await expect(interpreted([misspelt])).rejects.toThrow("has no kind Kustomisation");
});

describe("a Kustomization", () => {
  const rule = { apiVersion: "a.example/v1", kind: "A", current: "status.ready" };
  const check = { apiVersion: "helm.toolkit.fluxcd.io/v2", kind: "HelmRelease", name: "db", namespace: "data" };
  test.for<[spec: object, expected: object]>([
    [{}, { repo: "https://git.example/app", path: ".", prune: true, onRemoval: "prune", readyWhen: "applied" }],
    [{ prune: false }, { prune: false, onRemoval: "release" }],
    [
      { prune: false, deletionPolicy: "Delete" },
      { prune: "atRemoval", onRemoval: "prune" },
    ],
    [{ deletionPolicy: "Orphan" }, { prune: true, onRemoval: "release" }],
    [
      { deletionPolicy: "WaitForTermination", suspend: true },
      { suspend: true, onRemoval: "release" },
    ],
    [
      { path: "../../a/", force: true, timeout: "3m" },
      { path: "a", recreate: true, timeout: "3m" },
    ],
    [
      { healthChecks: [check] },
      { readyChecks: [{ kind: "HelmRelease.helm.toolkit.fluxcd.io", namespace: "data", name: "db" }] },
    ],
    [{ healthCheckExprs: [rule] }, { healthRules: [rule] }],
    [
      { dependsOn: [named("db"), { name: "flux-system", namespace: "flux-system" }] },
      { dependsOn: [syncOf(kustomization("db", NS, {})), "app"] },
    ],
    [{ serviceAccountName: "kustomize-controller" }, { serviceAccount: "shop/kustomize-controller" }],
    [
      { postBuild: { substituteFrom: [{ kind: "Secret", name: "a", optional: true }] } },
      { substitute: { from: [secretIn("a", { optional: true })] } },
    ],
    [
      { ignore: [{ paths: ["/spec/replicas"], target: { kind: "Deployment", name: "web-.*" } }] },
      { ignore: [{ kind: "Deployment", name: "web-*", fields: ["/spec/replicas"] }] },
    ],
  ])("%j", async ([spec, expected]) => {
    expect(await settingsOf([kustomization("web", NS, spec)])).toMatchObject(expected);
  });

  test("with wait, all members count", async () => {
    const settings = await settingsOf([kustomization("web", NS, { wait: true, healthChecks: [check] })]);
    expect([settings.readyWhen, settings.readyChecks]).toEqual([undefined, undefined]);
  });

  test.for<[spec: object, problem: string]>([
    [{ kubeConfig: { configMapRef: named("a") } }, "spec.kubeConfig.configMapRef is not honoured"],
    [{ kubeConfig: { secretRef: named("a/b") } }, "must have the name of a Secret"],
    [{ prune: null }, "spec.prune must be true or false"],
    [{ deletionPolicy: "Keep" }, "must be MirrorPrune or"],
    [{ dependsOn: "db" }, "spec.dependsOn"],
    [{ patches: { patch: "a" } }, "spec.patches"],
    [{ suspend: "true" }, "spec.suspend"],
    [{ ignore: [{ paths: ["/spec"], target: { labelSelector: "a=b" } }] }, "spec.ignore is not honoured"],
  ])("%j fails its sync", async ([spec, problem]) => {
    expect((await firstOf([kustomization("web", NS, spec)])).error.message).toContain(problem);
  });
});

describe("a HelmRelease", () => {
  const long = "a-release-name-that-is-much-too-long-for-helm-to-store";
  const ignore = [{ paths: ["/spec/replicas"] }];
  const both = (fields: object) => ({ install: fields, upgrade: fields });
  test.for<[spec: object, expected: object]>([
    [
      {},
      {
        helm: { repo: "https://charts.example", chart: "db", version: "1.0.0", releaseName: "db", crds: "create" },
        targetNamespace: NS,
        drift: "report",
        onRemoval: "prune",
      },
    ],
    [{ targetNamespace: "data" }, { helm: { releaseName: "data-db" }, targetNamespace: "data" }],
    [{ releaseName: long }, { helm: { releaseName: "a-release-name-that-is-much-too-long-for-883648a20d92" } }],
    [chartWith({ version: ">=1.0.0" }), { helm: { version: "semver:>=1.0.0" } }],
    [chartWith({ version: null }), { helm: { version: "semver:*" } }],
    [
      chartWith({ valuesFiles: ["prod.yaml"] }),
      { helm: { defaultValues: false, counterInVersion: true, valuesFiles: [{ path: "$chart/prod.yaml" }] } },
    ],
    [chartWith({ valuesFiles: ["./values.yaml"] }), { helm: expect.not.objectContaining({ counterInVersion: true }) }],
    [
      {
        valuesFrom: [
          { kind: "Secret", name: "a" },
          { kind: "Secret", name: "b", valuesKey: "k", targetPath: "x.y" },
        ],
      },
      {
        helm: {
          valuesFrom: [secretIn("a", { key: "values.yaml" })],
          set: [{ path: "x.y", from: secretIn("b", { key: "k" }) }],
        },
      },
    ],
    [{ install: { crds: "Skip" } }, { helm: { crds: "skip" } }],
    [{ install: { skipCRDs: true } }, { helm: { crds: "skip" } }],
    [both({ crds: "CreateReplace" }), { helm: { crds: "apply" } }],
    [
      both({ disableHooks: true, disableWait: true, disableSchemaValidation: true }),
      { helm: { hooks: false, skipSchemaValidation: true }, readyWhen: "applied" },
    ],
    [
      { test: { enable: true }, serviceAccountName: "deployer" },
      { helm: { test: true }, serviceAccount: "shop/deployer" },
    ],
    [{ driftDetection: { mode: "enabled", ignore } }, { drift: "repair", ignore: [{ fields: ["/spec/replicas"] }] }],
    [
      {
        postRenderers: [
          { kustomize: { patches: [{ patch: "a" }] } },
          { kustomize: { patchesStrategicMerge: [{ kind: "A" }], images: [{ name: "a", newTag: "b" }] } },
        ],
      },
      { patches: [{ patch: "a" }, { patch: '{"kind":"A"}' }], images: [{ name: "a", newTag: "b" }] },
    ],
    [
      chartWith({
        chart: "./charts/db",
        sourceRef: { kind: "GitRepository", name: "flux-system" },
        valuesFiles: ["./prod.yaml"],
      }),
      {
        repo: "https://git.example/app",
        path: "charts/db",
        renderer: "helm",
        helm: { valuesFiles: [{ path: "/prod.yaml" }] },
      },
    ],
    [
      { chartRef: { kind: "OCIRepository", name: "db" } },
      { repo: "oci://registry.example/db", ref: "1.2.3", renderer: "helm", helm: { digestInVersion: true } },
    ],
    [{ chartRef: { kind: "HelmChart", name: "db" } }, { helm: { chart: "other", version: "semver:2.x" } }],
  ])("%j", async ([spec, expected]) => {
    const sources = [
      charts(),
      source("OCIRepository", "db", NS, { url: "oci://registry.example/db", ref: { tag: "1.2.3" } }),
      source("HelmChart", "db", NS, chartWith({ chart: "other", version: "2.x" }).chart.spec),
    ];
    expect(await settingsOf([helmRelease("db", NS, spec), ...sources])).toMatchObject(expected);
  });

  test("with a chart in Git renders that, and has the logins of the repositories beside its source", async () => {
    const sourceRef = { kind: "GitRepository", name: "flux-system" };
    const label = {
      target: { name: ".*" },
      patch: '[{ "op": "add", "path": "/metadata/labels", "value": { "a": "b" } }]',
    };
    const widgets = crd("Widget", "example.com");
    const release = helmRelease("db", NS, {
      ...chartWith({ chart: "./charts/db", sourceRef, valuesFiles: ["charts/db/values.yaml", "prod.yaml"] }),
      postRenderers: [{ kustomize: { patches: [label], images: [{ name: "a", newName: "", newTag: "b" }] } }],
      commonMetadata: { annotations: { team: "shop" } },
    });
    const { lineage: _, ...settings } = await settingsOf([release, charts({ secretRef: named("a") })]);
    expect(settings.helm.repositories).toEqual([{ url: "https://charts.example", auth: secretIn("a") }]);
    const files = {
      ...chart("charts/db", {
        "a.yaml": configMapTemplate("{{ .Release.Name }}", "a: {{ .Values.a }}, b: {{ .Values.b }}"),
      }),
      "charts/db/values.yaml": "{ a: own, b: own }",
      "charts/db/crds/a.yaml": widgets,
      "prod.yaml": "b: prod",
    };
    const [definition, own] = await inMemory(settings).bodies(files);
    expect(own).toMatchObject(
      configMap("db", { a: "own", b: "prod" }, { labels: { a: "b" }, annotations: { team: "shop" } }),
    );
    // Flux applies the crds folder as it is.
    expect(definition.metadata).toEqual({
      ...widgets.metadata,
      annotations: { "setpoint.dev/reconcile": "create-only" },
    });
  });

  test.for<[upgrade: object, onFailure: string | undefined]>([
    [{}, undefined],
    [{ remediation: { retries: 3 } }, "rollback"],
    [{ remediation: { remediateLastFailure: true } }, "rollback"],
    [{ remediation: { retries: 3, remediateLastFailure: false } }, undefined],
    [{ remediation: { retries: 3 }, strategy: { name: "RetryOnFailure" } }, undefined],
  ])("with the upgrade %j, onFailure is %s", async ([upgrade, onFailure]) => {
    expect((await settingsOf([helmRelease("db", NS, { upgrade }), charts()])).onFailure).toBe(onFailure);
  });

  test("signs in to its repository", async () => {
    const repository = charts({ type: "oci", url: "oci://registry.example", secretRef: named("a"), insecure: true });
    const { helm } = await settingsOf([helmRelease("db", NS), repository]);
    expect(helm).toMatchObject({ repo: "oci://registry.example", auth: secretIn("a"), plainHttp: true });
  });

  test.for<[spec: object, field: string, stops: boolean]>([
    [{ install: { remediation: { retries: 3 } } }, "spec.install.remediation", false],
    [{ upgrade: { remediation: { retries: 3 } } }, "spec.upgrade.remediation.retries", false],
    [{ test: { enable: true, ignoreFailures: true } }, "spec.test.ignoreFailures", false],
    [{ driftDetection: { mode: "enabled", ignore: [{ paths: [""] }] } }, "spec.driftDetection.ignore", false],
    [{ upgrade: { preserveValues: true } }, "spec.upgrade.preserveValues", true],
    [{ install: { disableHooks: true } }, "spec.install.disableHooks", true],
    [{ uninstall: { deletionPropagation: "orphan" } }, "spec.uninstall.deletionPropagation", true],
  ])("%j is reported", async ([spec, field, stops]) => {
    const { unsupported, error } = await firstOf([helmRelease("db", NS, spec), charts()]);
    expect(unsupported).toMatchObject([{ field, stops }]);
    expect(Boolean(error)).toBe(stops);
  });
});

describe("the root's own Kustomization", () => {
  const own = (spec = {}) =>
    kustomization("cluster", NS, { path: "./root/", sourceRef: { kind: "GitRepository", name: "own" }, ...spec });
  const repository = (url: string, spec = {}) =>
    source("GitRepository", "own", NS, { url, ref: { branch: "other" }, ...spec });
  const overSsh = (spec = {}) => repository("ssh://git@git.example/app.git", { secretRef: named("key"), ...spec });

  test("declares no sync, and its source and its name stand for the root's", async () => {
    const child = kustomization("web", NS, { sourceRef: own().spec.sourceRef, dependsOn: [named("cluster")] });
    const { syncs } = await interpreted([own(), overSsh(), child], { ref: "main" });
    expect(syncs).toMatchObject([{ settings: { repo: "https://git.example/app", ref: "main", dependsOn: ["app"] } }]);
  });

  test("is not one that names the same folder of another repository", async () => {
    expect(await settingsOf([own(), repository(URL)])).toMatchObject({ repo: URL, path: "root" });
  });

  test.for<[spec: object, settings: object, problem: string]>([
    [{ prune: false }, { prune: false }, "spec.prune needs `prune: false`"],
    [{ serviceAccountName: "a" }, { serviceAccount: "shop/a" }, "spec.serviceAccountName needs `serviceAccount`"],
    [
      { postBuild: { substitute: { A: "b" } } },
      { substitute: { vars: { A: "b" } } },
      "spec.postBuild needs `substitute`",
    ],
  ])("fails a root that lacks %j", async ([spec, settings, problem]) => {
    const objects = [own(spec), overSsh(), configMap("a", { a: "${A}" })];
    await expect(interpreted(objects)).rejects.toThrow(problem);
    expect((await interpreted(objects, settings)).syncs).toEqual([]);
  });

  test("fails for its postBuild only from the commit that brings a variable", async () => {
    const root = inMemory({ path: "root", interpret: ["flux"] });
    const files = { "root/a.yaml": [own({ postBuild: { substitute: { A: "b" } } }), overSsh()] };
    expect(await root.failure(files)).toBe("rendered");
    expect(await root.failure({ ...files, "root/b.yaml": configMap("a", { a: "${A}" }) })).toContain(
      "needs `substitute`",
    );
  });

  test("fails a root that reads what its source ignores", async () => {
    expect((await interpreted([own(), overSsh({ ignore: "/*\n!/root" })])).syncs).toEqual([]);
    await expect(interpreted([own(), overSsh({ ignore: "2.yaml" }), configMap("a")])).rejects.toThrow(
      "needs `ignoreFiles`",
    );
  });

  test("fails a root that checks no signature", async () => {
    await expect(interpreted([own(), overSsh({ verify: { secretRef: named("keys") } })])).rejects.toThrow(
      "needs `verify`",
    );
  });
});

describe("Flux itself", () => {
  const flags = ["--default-service-account=nobody", "--no-cross-namespace-refs=true", "--no-remote-bases"];
  const instance = object("fluxcd.controlplane.io/v1", "FluxInstance", "flux", {
    spec: { cluster: { multitenant: true, tenantDefaultServiceAccount: "nobody" } },
  });
  const local = { sourceRef: { kind: "GitRepository", name: "flux-system" } };

  test("is left out but for its Namespace, and so is what nothing acts on", async () => {
    const labels = { "app.kubernetes.io/part-of": "flux" };
    const { manifests, leftOut } = await interpreted([
      namespace("flux-system", { labels }),
      serviceAccount("helm-controller", { labels }),
      crd("Bucket", "source.toolkit.fluxcd.io"),
      controller("helm-controller", []),
      object("image.toolkit.fluxcd.io/v1", "ImagePolicy", "web"),
    ]);
    expect(manifests.filter(({ copyOf }) => !copyOf).map(({ kind }) => kind)).toEqual(["Namespace"]);
    expect(leftOut!.map(({ isMeant }) => isMeant)).toEqual([true, true, true, false]);
  });

  test.for([controller("kustomize-controller", flags), instance])("is locked down by a $kind", async (installed) => {
    const { syncs } = await interpreted([
      kustomization("plain", NS, local),
      kustomization("nosy", NS, {}),
      kustomization("admin", "flux-system", { serviceAccountName: "kustomize-controller" }),
      installed,
    ]);
    const [plain, nosy, admin] = syncs;
    expect([plain.settings.serviceAccount, plain.settings.kustomize]).toEqual(["shop/nobody", undefined]);
    expect(nosy.error.message).toContain("--no-cross-namespace-refs");
    expect(admin.settings.serviceAccount).toBeUndefined();
  });

  test("is locked down by the values of Flux Operator's chart", async () => {
    const release = helmRelease("flux-instance", "flux-system", { values: { instance: instance.spec } });
    expect((await settingsOf([kustomization("plain", NS, local), release])).serviceAccount).toBe("shop/nobody");
  });

  test("is not waited for", async () => {
    const healthChecks = ["helm-controller", "web"].map((name) => ({ kind: "Deployment", name }));
    const { readyChecks } = await settingsOf([kustomization("web", "flux-system", { healthChecks })]);
    expect(readyChecks).toEqual([{ kind: "Deployment.apps", namespace: "flux-system", name: "web" }]);
  });

  test("lends its age key, or else the root does, to a decryption that names none", async () => {
    const web = kustomization("web", NS, { decryption: { provider: "sops" } });
    const root = { sops: { keys: [{ secret: "roots" }, { file: "/keys" }] } };
    expect((await settingsOf([web], root)).sops.keys).toEqual([{ secret: "roots" }]);
    const { sops } = await settingsOf([web, controller("kustomize-controller", ["--sops-age-secret=age"])], root);
    expect(sops.ageKeys).toEqual([{ secret: "age", namespace: "flux-system" }]);
  });

  test("has flags for each controller", async () => {
    const objects = [
      kustomization("web", NS, {}),
      helmRelease("db", NS),
      charts(),
      controller("helm-controller", flags),
    ];
    const { syncs } = await interpreted(objects);
    expect(syncs.map(({ settings }) => settings.serviceAccount)).toEqual([undefined, "shop/nobody"]);
  });

  test.for<[args: string[], version: string, strict: boolean]>([
    [[], "v1.9.0", true],
    [[], "v1.8.5", false],
    [["--feature-gates=StrictPostBuildSubstitutions=true"], "v1.8.5", true],
  ])("with %j at %s, a variable must be set: %s", async ([args, version, strict]) => {
    const installed = controller("kustomize-controller", args, `fluxcd/kustomize-controller:${version}`);
    const { substitute } = await settingsOf([
      kustomization("web", NS, { postBuild: { substitute: { A: "b" } } }),
      installed,
    ]);
    expect(substitute.flux.strict).toBe(strict);
  });

  test.for<[version: string, replace: true | undefined]>([
    ["v1.8.5", true],
    ["v1.9.3", true],
    ["v1.9.4", undefined],
  ])("at %s, `images` replace the folder's own: %s", async ([version, replace]) => {
    const images = [{ name: "web", newTag: "2" }];
    const installed = controller("kustomize-controller", [], `fluxcd/kustomize-controller:${version}`);
    const { kustomize } = await settingsOf([kustomization("web", NS, { images }), installed]);
    expect(kustomize.images).toEqual([{ ...images[0], replace }]);
  });
});

describe("secret values", () => {
  const substituting = [{ substitute: { from: [{ secret: "vars" }], flux: {} } }, { vars: "canary" }] as const;
  const opened = ({ manifests }) => {
    const { name, namespace: where, body } = manifests.find(({ kind }) => kind === "Secret");
    const data = Object.entries<string>(body.data).map(([key, it]) => [key, atob(it)]);
    return { ref: { secret: name, namespace: where }, data: Object.fromEntries(data) };
  };

  test("that are substituted into a release's values go into a Secret", async () => {
    const values = { size: 1, db: { user: "shop", password: "${key}" }, hosts: ["a", "b.${key^^}"] };
    const found = await interpreted([helmRelease("db", NS, { values }), charts()], ...substituting);
    const { ref, data } = opened(found);
    expect(parse(data["values.yaml"])).toEqual({ db: { password: "canary" }, hosts: ["a", "b.CANARY"] });
    expect(found.syncs[0].settings.helm).toMatchObject({
      valuesFrom: [ref],
      values: { size: 1, db: { user: "shop" } },
    });
    expect(JSON.stringify([found.copies, found.syncs])).not.toMatch(/canary/i);
  });

  test("that are decrypted there do too", async () => {
    const key = await ageKey();
    const release = helmRelease("db", NS, { values: { size: 1, password: "canary" } });
    const sealed = await key.encrypt("a.yaml", release, "--encrypted-regex", "^password$");
    const found = await interpreted([sealed, charts()], { sops: { keys: [{ secret: "age" }] } }, { age: key.text });
    expect(parse(opened(found).data["values.yaml"])).toEqual({ password: "canary" });
    expect(found.syncs[0].settings.helm.values).toEqual({ size: 1 });
  });

  test("that are handed on to a nested Kustomization do too, and still win over its substituteFrom", async () => {
    const postBuild = { substitute: { A: "a-${key}", B: "b" }, substituteFrom: [{ kind: "ConfigMap", name: "c" }] };
    const found = await interpreted([kustomization("web", NS, { postBuild }), configMap("c")], ...substituting);
    const { ref, data } = opened(found);
    expect(data).toEqual({ A: "a-canary" });
    expect(found.syncs[0].settings.substitute).toMatchObject({ vars: { B: "b" }, from: [{ configMap: "c" }, ref] });
    expect(JSON.stringify(found.copies)).not.toContain("canary");
  });

  test("may make a name once the root calls them public", async () => {
    const web = kustomization("web", NS, { postBuild: { substituteFrom: [{ kind: "Secret", name: "vars" }] } });
    const renderedUnder = async (root: object) => {
      const { substitute } = await settingsOf([web], root);
      return inMemory({ substitute }, {}, { vars: "a.example" }).failure({ "a.yaml": configMap("${key/./-}") });
    };
    expect(await renderedUnder({})).toContain("`substitute.public`");
    expect(await renderedUnder({ substitute: { flux: {}, public: ["key"] } })).toBe("rendered");
  });

  test("in a source fail the syncs that use it", async () => {
    const found = await interpreted(
      [helmRelease("db", NS), charts({ url: "https://${key}.example" })],
      ...substituting,
    );
    expect(found.syncs[0].error.message).toContain("It has secret values");
    expect(JSON.stringify(found.copies)).not.toContain("canary");
  });
});

test("a sync that limits confine cannot set the controllers' flags", () => {
  const args = ["--default-service-account=mine"];
  const body = { spec: { template: { spec: { containers: [{ args }] } } } };
  const ref = { group: "apps", kind: "Deployment", namespace: "shop", name: "kustomize-controller" };
  const accountWith = (more: object) => {
    const copy = { ref, object: body, root: "app", ...more };
    const around = {
      root: {},
      find: () => undefined,
      all: (kind: string) => (kind === "Deployment.apps" ? [copy] : []),
    };
    return flagsOf(copy as never, around as never).defaultServiceAccount;
  };
  expect([{}, { limits: [{ name: "shop" }] }].map(accountWith)).toEqual(["mine", undefined]);
});
