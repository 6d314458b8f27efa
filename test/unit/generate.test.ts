import fc from "fast-check";
import { expect, test } from "vitest";
import { parametersOf } from "../../src/catalog/parameters.ts";
import { plainDialect } from "../../src/render/generate/parameters.ts";
import { setsOf } from "../../src/render/generate/sets.ts";
import { parseSettings } from "../../src/settings/file.ts";
import { generatedSync } from "../../src/settings/validate.ts";
import { applicationSet, applicationsOf, clusterSecret, translationOf } from "../harness/application-sets.ts";
import { inMemory, link } from "../harness/in-memory.ts";
import { snapshotOf } from "../harness/snapshot.ts";

const repo = "https://git.example/app";
const sets = (generator) => setsOf(generator, {} as never, plainDialect(String));
const numbered = (key: string, length: number) => ({ list: Array.from({ length }, (_, at) => ({ [key]: `${at}` })) });
const template = (name: string, spec = {}) => ({ metadata: { name }, spec: { project: "default", ...spec } });
const setOf = (spec: object, extra?: object) =>
  applicationSet("set", "argocd", { generators: [], template: template("a"), ...spec }, extra);
const parse = (generator: object, more = {}) =>
  parseSettings(JSON.stringify({ generators: [{ repo, ...generator }], ...more }), "/setpoint.yaml").generators![0];

const word = fc.stringMatching(/^[a-c]{1,2}$/);
const rows = (...keys: string[]) =>
  fc.uniqueArray(fc.record(Object.fromEntries(keys.map((it) => [it, word]))), {
    selector: (it) => it[keys[0]],
    maxLength: 5,
  });
const SEEDED = { seed: 17, numRuns: 100 };

test("a matrix has each pair once, in order, whether or not its second generator is a template", async () => {
  const property = fc.asyncProperty(rows("a"), rows("b"), async (left, right) => {
    const pairs = left.flatMap((a) => right.map((b) => ({ ...a, ...b })));
    expect(await sets({ matrix: [{ list: left }, { list: right }] })).toEqual(pairs);
    const echoing = right.map((b) => ({ ...b, a: "{{a}}" }));
    expect(await sets({ matrix: [{ list: left }, { list: echoing }] })).toEqual(pairs);
  });
  await fc.assert(property, SEEDED);
});

test("a merge keeps the first generator's keys, and the last value for each", async () => {
  const property = fc.asyncProperty(fc.array(rows("key", "value"), { minLength: 2, maxLength: 4 }), async (lists) => {
    const expected = lists[0].map(({ key }) => lists.flat().findLast((it) => it.key === key));
    expect(await sets({ merge: lists.map((list) => ({ list })), mergeKeys: ["key"] })).toEqual(expected);
  });
  await fc.assert(property, SEEDED);
});

test("In and NotIn split the sets between them", async () => {
  const property = fc.asyncProperty(rows("a"), fc.array(word, { minLength: 1 }), async (list, values) => {
    const picked = (operator) =>
      sets({ list: [...list, {}], selector: { matchExpressions: [{ key: "a", operator, values }] } });
    expect(await picked("In")).toEqual(list.filter(({ a }) => values.includes(a)));
    expect(await picked("NotIn")).toEqual([...list.filter(({ a }) => !values.includes(a)), {}]);
  });
  await fc.assert(property, SEEDED);
});

test.each([
  [{ matrix: [numbered("a", 5000), numbered("b", 5000)] }, "A matrix gives 5000 × 5000"],
  [
    { matrix: [numbered("a", 5000), { list: [...numbered("b", 5000).list, { c: "{{a}}" }] }] },
    "goes through more than",
  ],
  [{ matrix: [numbered("a", 200), { list: [...numbered("b", 200).list, { c: "{{a}}" }] }] }, "over the limit of 10000"],
])("refuses a matrix that is too large (%#)", async (generator, words) => {
  await expect(sets(generator)).rejects.toMatchObject({
    reason: "LimitExceeded",
    message: expect.stringContaining(words),
  });
});

test("generate makes objects of any kind, and fails as a whole for a file that it cannot read", async () => {
  const object = { apiVersion: "v1", kind: "Namespace", metadata: { name: "{{team}}-{{path.basename}}" } };
  const { bodies, failure } = inMemory({ generate: { each: [{ of: { files: ["teams/*.yaml"] }, template: object }] } });
  const files = { "teams/a/one.yaml": "team: red", "teams/b/two.yaml": link("../a/one.yaml") };
  expect((await bodies(files)).map((it) => it.metadata.name)).toEqual(["red-a", "red-b"]);
  expect(await bodies({ "other.yaml": "" })).toEqual([]);
  expect(await failure({ ...files, "teams/c.yaml": "- text" })).toContain("teams/c.yaml: it must be a map");
  expect(await failure({ ...files, "teams/c.yaml": "a: [" })).toMatch(/teams.c.yaml:1.*out of the generator/);
  expect(await failure({ ...files, "teams/c.yaml": link("/etc/hosts") })).toContain("PathOutsideRepo");
});

test.each([
  ["{{ .n | nope }}", 'The template "{{ .n | nope }}" cannot be filled in: function "nope" not defined'],
  ['{{ env "HOME" }}', 'function "env" not defined'],
  ['{{ fail "stop" }}', "cannot be filled in: stop"],
  ["{{ .m }}", "cannot be filled in: there is no parameter .m"],
])("names the Go template %s and what is wrong with it", async (name, words) => {
  const generators = [{ list: { elements: [{ n: "a" }] } }];
  const set = setOf({
    goTemplate: true,
    goTemplateOptions: ["missingkey=error"],
    generators,
    template: template(name),
  });
  await expect(applicationsOf(set)).rejects.toThrow(words);
});

test("clusters gives each that has a Secret, and the agent's own, whose name stands for its address", async () => {
  const set = setOf({
    generators: [{ clusters: {} }],
    template: template("{{name}}", { destination: { name: "{{name}}" } }),
  });
  const made = async (...secrets) =>
    (await applicationsOf(set, {}, secrets)).map(({ metadata, spec }) => [metadata.name, spec.destination]);
  const far = clusterSecret("far", "argocd", { server: "https://far.example" });
  expect(await made(far)).toEqual([
    ["far", { name: "far" }],
    ["in-cluster", { name: "in-cluster" }],
  ]);
  expect(await made(far, clusterSecret("home", "argocd", {}))).toEqual([
    ["far", { name: "far" }],
    ["home", { server: "https://kubernetes.default.svc" }],
  ]);
});

const git = (repoURL: string, revision = "HEAD") => ({ git: { repoURL, revision, directories: [{ path: "*" }] } });

test.each([
  [
    { generators: [{ matrix: { generators: [{ pullRequest: {} }, git(repo)] } }] },
    "spec.generators[0].matrix.generators[0].pullRequest",
  ],
  [{ generators: [{ list: { shuffle: true } }] }, "spec.generators[0].list.shuffle"],
  [{ generators: [git(repo), git(`${repo}-other`)] }, "spec.generators"],
  [{ generators: [git(repo, "{{branch}}")] }, "spec.generators"],
  [{ strategy: { type: "Shuffled" } }, "spec.strategy.type"],
  [{ syncPolicy: { applicationsSync: "create-only" } }, "spec.syncPolicy.applicationsSync"],
  [{ goTemplate: true, goTemplateOptions: ["shuffle"] }, "spec.goTemplateOptions"],
])("a set with %j stops at %s", (spec, field) => {
  expect(translationOf(setOf(spec)).unsupported).toMatchObject([{ field, stops: true }]);
});

test("a Git generator has the root's login in the root's repository, and elsewhere that of a repository Secret", () => {
  expect(
    translationOf(setOf({ generators: [git("https://git.example/root.git"), git("https://git.example/root")] })),
  ).toMatchObject({ usesRootSource: true });
  expect(translationOf(setOf({ generators: [git(repo, "v1")] }))).toMatchObject({
    usesRootSource: false,
    entry: { repo, ref: "v1", auth: { argocd: { namespace: "argocd" } } },
  });
  const inProject = setOf({ generators: [git(repo)], template: template("a", { project: "team" }) });
  expect(translationOf(inProject).missing).toMatchObject([{ kind: "AppProject", name: "team" }]);
});

test.each([
  ["sync", [], { prune: true, onRemoval: "prune" }],
  ["create-update", [], { prune: "atRemoval", onRemoval: "prune" }],
  ["create-update", ["resources-finalizer.argocd.argoproj.io"], { prune: false, onRemoval: "orphan" }],
])("the policy %s with the finalizers %j", (applicationsSync, finalizers, expected) => {
  expect(translationOf(setOf({ syncPolicy: { applicationsSync } }, { finalizers })).entry).toMatchObject(expected);
});

async function syncsOf(written: object, files: object, more = {}, clusters: any[] = []): Promise<any[]> {
  const generator = parse(written, more);
  const all = await parametersOf(generator, async () => snapshotOf(files), clusters, new AbortController().signal);
  return all.map((it) => generatedSync(generator, it));
}

test("a generator of the settings combines folders, files and lists", async () => {
  const written = {
    matrix: [{ folders: ["./apps/*/"] }, { files: ["apps/{{folder}}/*.yaml", "!*/*/off.yaml"], prefix: "file" }],
    name: "{{folder}}-{{env}}",
    path: "{{path}}/{{env}}",
    helm: { values: { size: "{{db.size}}", own: "{{ .Release.Name }}" } },
  };
  const files = {
    "apps/Shop/a.yaml": "{env: Prod, db: {size: 2000000}}",
    "apps/Shop/off.yaml": "[",
    "apps/web/x.txt": "",
  };
  expect(await syncsOf(written, files)).toMatchObject([
    { name: "shop-prod", path: "apps/Shop/Prod", helm: { values: { size: "2000000", own: "{{ .Release.Name }}" } } },
  ]);
});

test("an entry that lacks a parameter, or whose path leaves the repository, fails alone", async () => {
  const list = [{ name: "a", dir: "x" }, { name: "b" }, { name: "c", dir: "../x" }];
  expect(await syncsOf({ list, path: "{{dir}}" }, {})).toMatchObject([
    { name: "a", path: "x" },
    [{ message: "has {{dir}}, which is none of its parameters (name)" }],
    [{ message: expect.stringContaining("must stay inside") }],
  ]);
});

test("the path in defaults does not take the place of the folder", async () => {
  const syncs = await syncsOf({ folders: ["*"] }, { "a/x": "" }, { defaults: { path: "other" } });
  expect(syncs).toMatchObject([{ name: "a", path: "a" }]);
});

const declared = (name: string, labels = {}, more = {}) => ({ name, labels, annotations: {}, isOwn: false, ...more });

test("each pair of a folder and a cluster has a name of its own, and one release name for all clusters", async () => {
  const names = ["api-prod", "prod", "Prod", "arn:aws:eks:eu-west-1:123456789012:cluster/prod", "生产", "a".repeat(63)];
  const clusters = [...names.map((it) => declared(it)), declared("home", {}, { isOwn: true })];
  const files = { "web/x": "", "web-api/x": "", [`${"b".repeat(60)}/x`]: "" };
  const syncs = await syncsOf({ clusters: {}, folders: ["*"] }, files, { defaults: { cluster: "other" } }, clusters);
  expect(new Set(syncs.map(({ name }) => name)).size).toBe(21);
  const web = syncs.filter(({ path }) => path === "web");
  expect(web.map(({ cluster }) => cluster)).toEqual([...names, undefined]);
  expect(web.slice(0, 2).map(({ name }) => name)).toEqual(["web--api-prod", "web--prod"]);
  expect(new Set(web.map(({ helm }) => helm.releaseName))).toEqual(new Set(["web"]));
});

test("a cluster's labels and annotations stay text, and one that lacks any fails alone", async () => {
  const written = {
    clusters: {},
    path: "addons/dns",
    helm: { values: { zone: "{{cluster.labels.zone}}", note: "{{metadata.annotations.note}} {{ .Release.Name }}" } },
    jsonnet: { extVars: { size: { code: "{{cluster.annotations.size}}" } } },
  };
  const annotations = { note: "{{cluster}}\n- a: b", size: "3" };
  const clusters = [
    declared("a", { zone: "Z" }, { annotations }),
    declared("b", {}, { annotations }),
    declared("c", { zone: "Z" }, { annotations: { ...annotations, size: "importstr 'x'" } }),
  ];
  expect(await syncsOf(written, {}, {}, clusters)).toMatchObject([
    { name: "dns--a", helm: { values: { zone: "Z", note: "{{cluster}}\n- a: b {{ .Release.Name }}" } } },
    [{ message: "has {{cluster.labels.zone}}, and the cluster has no such label" }],
    [{ message: expect.stringContaining("could be read as code") }],
  ]);
});

test("each folder is a rollout of its own, in which a cluster that no step names comes last", async () => {
  const steps = [
    { clusters: { matchLabels: { ring: "0" } } },
    { clusters: { matchLabels: { env: "prod" } }, atOnce: "2", soak: "1h" },
  ];
  const written = {
    clusters: {},
    folders: ["*/{{cluster.labels.env}}"],
    name: "{{path}}-{{cluster}}",
    dependsOn: ["base-{{cluster}}", { kind: "Secret", name: "{{path[0]}}" }],
    steps,
  };
  const files = { "db/prod/x": "", "web/prod/x": "", "web/test/x": "" };
  const clusters = [
    declared("a", { env: "prod", ring: "0" }),
    declared("b", { env: "prod" }),
    declared("C", { env: "test" }),
  ];
  const syncs = await syncsOf(written, files, {}, clusters);
  expect(syncs.map(({ name, step, soak }) => [name, step, soak])).toEqual([
    ["db-prod-a", { of: "db", index: 0 }, undefined],
    ["web-prod-a", { of: "web", index: 0 }, undefined],
    ["db-prod-b", { of: "db", index: 1, atOnce: 2 }, "1h"],
    ["web-prod-b", { of: "web", index: 1, atOnce: 2 }, "1h"],
    [expect.stringMatching(/^web-test-c-\w{6}$/), { of: "web", index: 2, atOnce: 1 }, "1h"],
  ]);
  expect(syncs[4].dependsOn).toEqual([syncs[4].name.replace("web-test", "base"), { kind: "Secret", name: "web" }]);
});

test("an annotation that repeats the Secret is no variable", async () => {
  const written = { clusters: {}, helm: { values: { a: "{{cluster.annotations.kapp.k14s.io/original}}" } } };
  const clusters = [declared("a", {}, { annotations: { "kapp.k14s.io/original": "token" } })];
  expect(await syncsOf(written, {}, {}, clusters)).toMatchObject([[{ message: expect.stringContaining("no such") }]]);
});

test.each([
  [{ folders: ["*"], steps: [{}] }, "goes only with clusters"],
  [{ clusters: {}, steps: [{ atOnce: "half" }] }, "a share such as 25%"],
  [{ clusters: {}, name: "shop" }, "must differ from cluster to cluster"],
  [{}, "must have exactly one of list, folders"],
  [{ list: [], folders: ["*"] }, "must have exactly one of"],
  [{ matrix: [{ list: [] }] }, "must have two generators"],
  [{ merge: [{ list: [] }, { list: [] }] }, "is required with merge"],
  [{ matrix: [{ list: [] }, { folder: ["*"] }] }, 'did you mean "folders"'],
  [{ list: [], prefix: "a" }, "goes only with folders or files"],
  [{ list: [], selector: { matchExpressions: [{ key: "a", operator: "In" }] } }, "must have values with In"],
])("refuses the generator %j", (written, words) => {
  expect(() => parse(written)).toThrow(words);
});
