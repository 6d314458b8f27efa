import { expect, test } from "vitest";
import { declaredBy } from "../../src/interpret/declared.ts";
import { keyOf, kindId } from "../../src/model/identity.ts";
import type { Copy } from "../../src/model/interpreted.ts";
import { limitOnRepo, whyForbidden } from "../../src/model/sync-limits.ts";
import { fieldsNamedBy, parseJqPath } from "../../src/objects/ownership/jq-path.ts";
import { configOf } from "../../src/render/argocd/config.ts";
import type { Settings } from "../../src/settings/schema.ts";
import { validate } from "../../src/settings/validate.ts";
import { secretFor } from "../../src/source/repository-secrets.ts";
import { application, appProject, FINALIZED, OWN_SERVER } from "../harness/argocd.ts";
import { configMap, type KubeObject } from "../harness/objects.ts";

const ROOT = "https://git.example/fleet.git";
const file = validate(
  { syncs: [{ name: "root", repo: ROOT, ref: "staging", auth: { token: { env: "TOKEN" } }, interpret: ["argocd"] }] },
  "/",
) as Settings;
const source = { repoURL: "https://git.example/shop", path: "web" };
const chart = { repoURL: "https://charts.example", chart: "shop", targetRevision: "1.0.0" };

function copyOf(object: KubeObject, more: Partial<Copy> = {}): Copy {
  const ref = {
    group: object.kind === "ConfigMap" ? "" : "argoproj.io",
    kind: object.kind,
    namespace: object.metadata.namespace!,
    name: object.metadata.name,
  };
  return { tool: "argocd", ref, object, parent: "root", root: "root", above: [], ...more };
}

const ALONE = { find: () => undefined, all: () => [], ofClusters: (ask) => ask({ all: [] }) };

/** The sync's settings, or the message that it fails with. */
function translate(spec: object, extra = {}, ...others: Copy[]): any {
  const around = {
    ...ALONE,
    root: file.syncs[0],
    find: (ref) => others.find((it) => keyOf(it.ref) === keyOf(ref)),
    all: (kind) => others.filter((it) => kindId(it.ref) === kind),
  };
  const declared = declaredBy(copyOf(application("web", "shop", { source, ...spec }, extra)), around, file);
  return "error" in declared ? declared.error.message : declared.settings;
}

const inProject = (rules: object, spec = {}) =>
  translate({ project: "p", ...spec }, {}, copyOf(appProject("p", rules)));

// prettier-ignore
test.for<[object, object, object]>([
  [{}, {}, { apply: "manual", drift: "report", prune: false, onRemoval: "release" }],
  [{ automated: {} }, FINALIZED, { apply: "auto", drift: "report", prune: "atRemoval", onRemoval: "prune" }],
  [{ automated: { prune: true, selfHeal: true, allowEmpty: true } }, {}, { prune: true, drift: "repair", allowEmpty: true }],
  [{ automated: { enabled: false, prune: true, selfHeal: true } }, {}, { apply: "manual", prune: false, drift: "report" }],
  [{ automated: { prune: true }, syncOptions: ["Prune=false", "Delete=false"] }, FINALIZED, { prune: false, onRemoval: "release" }],
  [{ syncOptions: ["Delete=confirm"] }, FINALIZED, { prune: false, onRemoval: "orphan" }],
  [{ syncOptions: ["Replace=true", "Force=true"] }, {}, { recreate: true }],
  [{ syncOptions: ["CreateNamespace=true"], managedNamespaceMetadata: { labels: { a: "b" } } }, {}, { namespaceMetadata: { labels: { a: "b" } } }],
  [{}, { annotations: { "argocd.argoproj.io/skip-reconcile": "true" } }, { suspend: true }],
])("the policy %j with %j", ([syncPolicy, extra, settings]) => {
  expect(translate({ syncPolicy }, extra)).toMatchObject(settings);
});

// prettier-ignore
test.for<[object, object]>([
  [{ source: { ...source, repoURL: "https://GIT.example/fleet/", targetRevision: "HEAD" } }, { repo: ROOT, ref: undefined, auth: { token: { env: "TOKEN" } } }],
  [{ source: { ...source, targetRevision: "1.2.x" } }, { ref: "semver:1.2.x", auth: { argocd: { namespace: "argocd", project: "default" } } }],
  [{ source: { ...source, targetRevision: "v1.2" } }, { ref: "v1.2" }],
  [{ source: { ...chart, repoURL: "registry.example/charts", targetRevision: "1.2" } }, { helm: { repo: "oci://registry.example/charts", version: "semver:1.2" } }],
  [{ source: { ...source, plugin: { name: "cue", env: [{ name: "APP", value: "$ARGOCD_APP_NAME" }], parameters: [{ name: "my-list", array: ["a"] }] } } }, { plugin: { name: "cue", parameters: { APP: "web", my_list_0: "a" } } }],
  [{ source: { ...source, directory: { recurse: false, jsonnet: {} } } }, { renderer: "auto", recurse: false }],
  [{ sources: [chart, chart, { ...source, repoURL: ROOT }] }, { helm: { chart: "shop" }, sources: [{ helm: { chart: "shop" } }, { repo: ROOT, ref: undefined, auth: { token: { env: "TOKEN" } } }] }],
  [{ destination: { name: "in-cluster" } }, { targetNamespace: "default" }],
  [{ destination: { name: "in-cluster", namespace: "*" } }, { targetNamespace: "default" }],
])("the application %j", ([spec, settings]) => {
  expect(translate(spec)).toMatchObject(settings);
});

// prettier-ignore
test.for<[object, string]>([
  [{ sourceHydrator: {} }, "spec.sourceHydrator is not honoured"],
  [{ source: { ...source, helm: { valuesFiles: [] } } }, "spec.source.helm.valuesFiles is not honoured"],
  [{ source: { ...source, helm: { parameters: [{ name: "a", value: 1 }] } } }, "spec.source.helm.parameters[0].value is wrong"],
  [{ source: { ...source, helm: { valueFiles: ["https://example.com/a.yaml"] } } }, "valueFiles[0] is not honoured"],
  [{ source: { ...source, helm: { valueFiles: ["$none/a.yaml"] } } }, "the ref of no source"],
  [{ source: { ...source, helm: { values: "a: [" } } }, "helm.values must be one YAML map"],
  [{ source: { ...source, helm: { releaseName: "a" }, directory: { recurse: true } } }, "cannot be combined"],
  [{ source: { ...source, plugin: {} } }, "No plugin is discovered"],
  [{ source: { ...source, repoURL: "/etc" } }, "cannot be a local path"],
  [{ sources: [chart, { ...source, repoURL: "/etc" }] }, "cannot be a local path"],
  [{ destination: { name: "prod" } }, 'Secret for it to "clusterNamespaces"'],
  [{ destination: { namespace: "shop" } }, "must have one of server and name"],
  [{ syncPolicy: { syncOptions: ["Frobnicate=true"] } }, "syncOptions[0] is not honoured"],
  [{ ignoreDifferences: [{ kind: "*", jqPathExpressions: [".. | .a"] }] }, "jqPathExpressions[0] is not honoured"],
  [{ project: "p" }, "needs AppProject argocd/p"],
])("the application %j is refused", ([spec, message]) => {
  expect(translate(spec)).toContain(message);
});

test("a project counts if the agent's rights wrote it, and it lists the Application's namespace", () => {
  const tenant = { writer: { serviceAccount: "team/deployer" } };
  const closed = appProject("default", { sourceRepos: [] });
  expect(translate({}, {}, copyOf(closed, tenant))).toMatchObject({ path: "web" });
  expect(translate({}, {}, copyOf(closed))).toContain("is not permitted by the sourceRepos");

  const [elsewhere, shadow] = [{ namespace: "team" }, copyOf(appProject("default", {}, { namespace: "team" }))];
  expect(translate({}, elsewhere, copyOf(appProject("default")))).toContain("does not list team");
  const open = copyOf(appProject("default", { sourceNamespaces: ["te*"], sourceRepos: [] }));
  expect(translate({}, elsewhere, shadow, open)).toContain("sourceRepos of AppProject argocd/default");
});

// prettier-ignore
test.for<[object[], string[]]>([
  [[{ server: OWN_SERVER, namespace: "sho*" }], ["shop"]],
  [[{ name: "in-cluster", namespace: "*" }], ["shop", "kube-system"]],
  [[{ server: "*", namespace: "!kube-*" }], ["shop"]],
  [[{ server: "*", namespace: "*" }, { server: "https://*", namespace: "!kube-system" }], ["shop"]],
  [[{ server: "*", namespace: "*" }, { server: `!${OWN_SERVER}`, namespace: "kube-system" }], ["shop"]],
  [[{ server: "*", namespace: "shop" }, { server: "https://prod", namespace: "*" }], ["shop"]],
])("the destinations %j", ([destinations, namespaces]) => {
  const { limits = [] } = inProject({ destinations });
  const isAllowed = (namespace: string) => !whyForbidden(limits, { group: "", kind: "Pod", namespace, name: "a" });
  expect(["shop", "kube-system"].filter(isAllowed)).toEqual(namespaces);
});

test("a project's windows, accounts and destinations are matched with the Application", () => {
  const window = { kind: "deny", schedule: "0 22 * * *", duration: "1h" };
  const matching = { applications: ["other"], namespaces: ["shop"] };
  const syncWindows = [
    { ...window, ...matching, timeZone: "Europe/Oslo" },
    { ...window, ...matching, andOperator: true },
    window,
  ];
  expect(inProject({ syncWindows }).windows).toEqual([{ ...window, timezone: "Europe/Oslo" }]);
  const account = (namespace: string) => ({
    destinationServiceAccounts: [{ server: "*", namespace, defaultServiceAccount: "ci:deployer" }],
  });
  expect(inProject(account("sh*")).serviceAccount).toBe("ci/deployer");
  expect(inProject(account("other"))).toContain("has no account for this destination");
  expect(inProject({ destinations: [] })).toContain("spec.destination is not permitted");
  expect(inProject({}).limits).toBeUndefined();
});

// prettier-ignore
test.for<[string[], string, boolean]>([
  [["https://git.example/team/*"], "https://GIT.example/team/shop.git", true],
  [["https://git.example/team/*"], "https://git.example/team/a/b", false],
  [["https://git.example/**"], "https://git.example/team/a/b", true],
  [["https://git.example/team/**"], "https://git.example/team/%2e%2e/b", false],
  [["git@git.example:team/*"], "ssh://git@git.example/team/shop", true],
  [["*", "!https://git.example/secret"], "https://git.example/secret.git", false],
  [["!https://git.example/secret"], "https://git.example/shop", true],
  [[], "https://git.example/shop", false],
])("the repos %j on %s", ([repos, url, isPermitted]) => {
  expect(!limitOnRepo([{ name: "it", repos }], url)).toBe(isPermitted);
});

const HOOKS = {
  data: { "a.b": "1" },
  hooks: [
    { name: "one", port: 80 },
    { port: 443, tls: true },
  ],
};

// prettier-ignore
test.for<[string, string[] | undefined]>([
  ['.data["a.b"], .data."a.b"', ["data/a.b", "data/a.b"]],
  [".hooks[]?.port", ["hooks/one/port", "hooks/1/port"]],
  [".hooks[0] | (.name, .port)", ["hooks/one/name", "hooks/one/port"]],
  [".hooks[] | select(.port == 443 and .tls)", ["hooks/1"]],
  ['.hooks[] | select(.name != "one" or .port == 1).port', ["hooks/1/port"]],
  ['.hooks[] | select(.name | startswith("o")) | .port', ["hooks/one/port"]],
  [".hooks[] | select(.tls | not)", ["hooks/one"]],
  [". | select(.kind == 1) | .data", []],
  [".", undefined],
  ["..", undefined],
  [".hooks[1:]", undefined],
  [".data | keys", undefined],
  ['.data["\\(1)"]', undefined],
])("the jq path %s", ([expression, fields]) => {
  const paths = parseJqPath(expression);
  expect(paths && fieldsNamedBy(paths, HOOKS).map((it) => it.join("/"))).toEqual(fields);
});

const SECRETS = Object.entries({
  template: ["repo-creds", { url: "https://git.example", password: "x" }],
  longer: ["repo-creds", { url: "https://git.example/team", password: "x" }],
  shared: ["repository", { url: "https://git.example/shop.git", password: "x" }],
  scoped: ["repository", { url: "https://git.example/shop", password: "x", project: "p" }],
  bare: ["repository", { url: "https://git.example/team/open" }],
  registry: ["repository", { url: "registry.example/charts", enableOCI: "true", password: "x" }],
} as const).map(([name, [type, values]]) => ({
  name,
  labels: { "argocd.argoproj.io/secret-type": type },
  annotations: {},
  data: new Map(Object.entries(values).map(([key, it]) => [key, Buffer.from(it)])),
}));

test.for([
  ["https://git.example/shop", "p", "scoped"],
  ["https://git.example/shop", "q", "shared"],
  ["https://git.example/team/open", "p", "longer"],
  ["https://git.example/other", "p", "template"],
  ["https://git.example.org/other", "p", undefined],
  ["oci://registry.example/charts", "p", "registry"],
])("the Secret for %s in the project %s", ([url, project, name]) => {
  expect(secretFor(SECRETS, url!, project)?.name).toBe(name);
});

test("an app below a limited sync keeps its limits, and cannot aim at a namespace outside them", () => {
  const limits = [{ name: "the parent's rules", allow: [{ namespace: "shop" }] }];
  const around = { root: file.syncs[0], ...ALONE };
  const below = (target: string) =>
    declaredBy(copyOf(application("web", target, { source }), { limits }), around, file);
  expect(below("shop")).toMatchObject({ settings: { limits } });
  expect(below("kube-system")).toMatchObject({ error: { message: expect.stringContaining("the parent's rules") } });
});

test("a project whose rules are hidden stops its Applications", () => {
  const project = appProject("p", { namespaceResourceBlacklist: [{ group: "", kind: "[hidden]" }] });
  expect(translate({ project: "p" }, {}, copyOf(project, { hasHidden: true }))).toContain("has secret values");
});

test.for([
  [{}, "network"],
  [{ repos: ["https://git.example"] }, undefined],
  [{ repos: ["https://git.example"], allow: ["remoteBases"] }, "network"],
])("under the tenant %j, remote bases are %s", ([terms, remoteBases]) => {
  const tenants = [{ name: "shop", serviceAccounts: ["shop/deployer"], ...(terms as object) }];
  const strict = validate({ tenants, syncs: [{ name: "root", repo: ROOT, interpret: ["argocd"] }] }, "/") as Settings;
  const copy = copyOf(application("web", "shop", { source }), { writer: { serviceAccount: "shop/deployer" } });
  const { settings }: any = declaredBy(copy, { root: strict.syncs[0], ...ALONE }, strict);
  expect(settings.kustomize?.remoteBases).toBe(remoteBases);
});

const configCopy = (data: Record<string, string>, more = {}) =>
  copyOf(configMap("argocd-cm", data, { namespace: "argocd" }), more);

// prettier-ignore
test.for<[Record<string, string>, object, string[]]>([
  [{ "timeout.reconciliation": "120s", "resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status]", "kustomize.buildOptions": "--enable-helm --load-restrictor LoadRestrictionsNone", repositories: "[]" }, { ignore: [] }, []],
  [{ "resource.customizations.ignoreDifferences.all": "managedFieldsManagers: [hpa]" }, { ignore: [{ group: "*", managers: ["hpa"] }] }, []],
  [{ "resource.customizations": "Service: { ignoreDifferences: 'jsonPointers: [/spec/type]' }\n'*.io/*': { health.lua: x }" }, { ignore: [{ group: "", kind: "Service", fields: ["/spec/type"] }] }, ["resource.customizations.health"]],
  [{ "resource.customizations.ignoreDifferences.apps_Deployment": "jqPathExpressions: ['..']" }, { limits: [{ deny: [{ group: "apps", kind: "Deployment" }] }] }, ["resource.customizations.ignoreDifferences.apps_Deployment"]],
  [{ "resource.inclusions": "- { apiGroups: [apps], clusters: ['https://*.svc'] }\n- { clusters: [far] }" }, { kinds: { include: ["apps/*"] } }, []],
  [{ "kustomize.buildOptions": "--enable-alpha-plugins --enable-exec" }, {}, ["kustomize.buildOptions"]],
])("argocd-cm with %j", ([data, settings, named]) => {
  expect(translate({}, {}, configCopy(data))).toMatchObject({ path: "web", ...settings });
  expect(configOf(data).findings.map(({ field }) => field)).toEqual(named.map((it) => `data.${it}`));
});

test("argocd-cm can narrow what a project permits, unless a tenant has written it", () => {
  const impersonating = { "application.sync.impersonation.enabled": "true" };
  expect(translate({}, {}, configCopy(impersonating))).toContain("has no account for this destination");
  expect(translate({}, {}, configCopy(impersonating, { writer: { serviceAccount: "a/b" } })).path).toBe("web");

  const config = configCopy({ globalProjects: "- { projectName: all, labelSelector: {} }" });
  expect(translate({}, {}, config).limits).toBeUndefined();
  const { limits } = translate(
    {},
    {},
    config,
    copyOf(appProject("all", { namespaceResourceBlacklist: [{ kind: "Pod" }] })),
  );
  expect(whyForbidden(limits, { group: "", kind: "Pod", namespace: "shop", name: "a" })).toBeDefined();
});

test("each further source is held to a tenant's terms, and to the limits from above", () => {
  const tenants = [{ name: "shop", serviceAccounts: ["shop/deployer"], repos: ["https://git.example"] }];
  const strict = validate({ tenants, syncs: [{ name: "root", repo: ROOT, interpret: ["argocd"] }] }, "/") as Settings;
  const refusal = (further: object, more: object) => {
    const copy = copyOf(application("web", "shop", { sources: [source, further] }), more);
    const declared = declaredBy(copy, { root: strict.syncs[0], ...ALONE }, strict);
    return "error" in declared && declared.error.message;
  };
  const tenant = { writer: { serviceAccount: "shop/deployer" } };
  expect(refusal(source, tenant)).toBe(false);
  expect(refusal(chart, tenant)).toContain("must be under https://git.example");
  expect(refusal({ ...source, plugin: { name: "cue" } }, tenant)).toContain('must be in the "plugins"');
  expect(refusal(chart, { limits: [{ name: "the parent", repos: [source.repoURL] }] })).toContain("the parent");
});

test.for([
  [{}, { remoteBases: "network", helmCharts: true }],
  [{ kustomize: { remoteBases: false } }, { remoteBases: false, helmCharts: true }],
  [{ serviceAccount: "shop/deployer" }, undefined],
])("a root with %j has the kustomize settings %j", ([own, kustomize]) => {
  const { syncs } = validate({ syncs: [{ name: "root", repo: ROOT, interpret: ["argocd"], ...own }] }, "/") as Settings;
  expect(syncs[0].kustomize).toEqual(kustomize);
});
