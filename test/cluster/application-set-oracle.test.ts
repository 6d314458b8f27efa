// Argo CD's own controller and Setpoint are given the same ApplicationSets, and must make the same Applications.

import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { pick, sortBy } from "es-toolkit";
import { onTestFinished } from "vitest";
import { applicationSet, applicationsOf, clusterSecret, OWN_SERVER } from "../harness/application-sets.ts";
import { connectCluster } from "../harness/cluster.ts";
import { freePort } from "../harness/control-plane.ts";
import { expect, isolatedTest } from "../harness/fixtures.ts";
import { configMap, crd, object, secret } from "../harness/objects.ts";
import { launch, scratchDir } from "../harness/processes.ts";
import { toolsPath } from "../harness/tools.ts";

const NS = "argocd";
const API = "argoproj.io/v1alpha1";
const FILES = {
  "apps/Shop_API/a.txt": "",
  "apps/web/deep/a.txt": "",
  "apps/old/a.txt": "",
  "apps/.hidden/a.txt": "",
  "envs/prod/config.json":
    '{"env":"prod","account":123456789012,"size":2.5,"on":true,"tags":["a","b"],"db":{"host":"p"}}',
  "envs/eu/test/config.json": '{"env":"test","account":7,"size":1,"on":false,"tags":["c"],"db":{"host":"t"}}',
  "envs/skip/config.json": '{"env":"skip"}',
  "lists/Two Teams.yaml": "- {team: red, open: yes, none: null}\n- {team: blue, open: no}\n",
  "lists/parts.yml": "parts:\n- {part: a, port: 80}\n- {part: b, port: 81}\n",
};
const CLUSTER = clusterSecret("Home Base", NS, {
  labels: { env: "prod", "a.example/b": "c" },
  annotations: { zone: "eu" },
});

/** The annotations show what each template gives. */
function template(name: string, ...shown: string[]) {
  const annotations = Object.fromEntries(shown.map((it, at) => [`t${at}`, `<${it}>`]));
  const source = { repoURL: "https://git.example/app", path: "." };
  return {
    metadata: { name, ...(shown.length > 0 && { annotations }) },
    spec: { project: "default", source, destination: { server: OWN_SERVER, namespace: "x" } },
  };
}

function specs(repo: object): Record<string, object> {
  const git = (more: object) => ({ git: { ...repo, ...more } });
  const list = (...elements: object[]) => ({ list: { elements } });
  const folders = { directories: [{ path: "apps/*" }, { path: "apps/o[k-m]?", exclude: true }] };
  const files = { files: [{ path: "envs/*/config.json" }, { path: "envs/skip", exclude: true }] };
  const go = { goTemplate: true };
  const strict = { ...go, goTemplateOptions: ["missingkey=error"] };
  const keyed = (operator: string, key: string, ...values: string[]) => ({
    matchExpressions: [{ key, operator, ...(values.length > 0 && { values }) }],
  });
  return {
    list: {
      generators: [list({ n: "a", values: { x: "1" } }, { n: "b" })],
      template: template("list-{{n}}", "{{ values.x }}", "{{nope}} {{}} {{n}}}} {{{n}}"),
    },
    folders: {
      generators: [git({ ...folders, values: { v: "{{path.basename}}!" } })],
      template: template("folders-{{path.basenameNormalized}}", "{{path}} {{path[0]}} {{path[2]}} {{values.v}}"),
      syncPolicy: { preserveResourcesOnDeletion: true },
    },
    files: {
      generators: [git(files)],
      template: template(
        "files-{{env}}",
        "{{account}} {{size}} {{on}} {{tags.0}} {{db.host}}",
        "{{path}} {{path[1]}} {{path.filename}}",
      ),
    },
    prefix: {
      generators: [git({ files: [{ path: "lists/*.yaml" }], pathParamPrefix: "p" })],
      template: template(
        "prefix-{{team}}",
        "{{open}} {{none}} {{path}} {{p.path}} {{p.path.filenameNormalized}} {{p.path[0]}}",
      ),
    },
    clusters: {
      generators: [
        { clusters: { values: { n: "all", v: "{{metadata.labels.env}}" } } },
        { clusters: { selector: keyed("NotIn", "absent", "x"), values: { n: "not" } } },
        { clusters: { selector: { matchLabels: { env: "test" } }, values: { n: "none" } } },
      ],
      template: template(
        "clusters-{{values.n}}-{{nameNormalized}}",
        "{{name}} {{nameNormalized}} {{server}} {{project}} {{values.v}}",
        "{{metadata.annotations.zone}} {{metadata.labels.a.example/b}}",
      ),
    },
    matrix: {
      generators: [
        {
          matrix: {
            generators: [list({ top: "apps" }, { top: "envs" }), git({ directories: [{ path: "{{top}}/*" }] })],
          },
          selector: keyed("NotIn", "path.basename", "old"),
        },
      ],
      template: template("matrix-{{top}}-{{path.basenameNormalized}}"),
    },
    merge: {
      generators: [
        {
          merge: {
            mergeKeys: ["server"],
            generators: [
              { clusters: { values: { a: "1", b: "1" } } },
              { clusters: { selector: { matchLabels: { env: "prod" } }, values: { b: "2" } } },
              list({ server: OWN_SERVER, c: "3" }, { server: "other", c: "4" }),
            ],
          },
        },
      ],
      template: template("merge-{{nameNormalized}}", "{{values.a}} {{values.b}} {{c}}"),
    },
    own: {
      generators: [
        {
          list: {
            elements: [{ n: "a" }],
            template: {
              metadata: { labels: { "{{n}}": "own" }, finalizers: ["a.example/b"] },
              spec: { project: "", source: { repoURL: "", path: "own" }, destination: {} },
            },
          },
        },
        list({ n: "b" }),
      ],
      template: template("own-{{n}}"),
    },
    "go-files": {
      ...strict,
      generators: [{ ...git({ ...files, values: { v: "{{ .env | upper }}" } }), selector: keyed("Exists", "tags.0") }],
      template: template(
        "go-files-{{.env}}",
        "{{.account}} {{.size}} {{.on}} {{.tags}} {{.db}} {{.values.v}}",
        "{{.path.path}} {{index .path.segments 1}} {{.path.filename}} {{ join `.` .path.segments }}",
        "{{ range $at, $it := .tags }}{{ $at }}={{ $it }}{{ $.db.host }} {{ end }}{{ with .db }}{{ .host }}{{ end }}",
        '{{ dig "db" "port" "none" . }} {{ if and (hasKey . "no") .no.such }}x{{ end }}{{/* }} .a "normalize */}} {{ "a.b }} .c" }}',
        '{{ .db | toYaml }} {{ (fromYaml "a: 1").a }} {{ index (fromJson "[4]") 0 }} {{ (semver "1.2.3").Minor }} {{ mulf .size 1.5 }}',
      ),
    },
    "go-missing": {
      ...go,
      generators: [{ clusters: { selector: { matchLabels: { env: "prod" } } } }],
      template: template(
        "go-missing",
        '{{ .nope }} {{ .nope.deeper }} {{ default "d" .metadata.annotations.nope }} {{ .metadata.labels.nope }}',
        '{{ index .metadata.labels "nope" }}|{{ index .metadata.labels "a.example/b" }}|{{ index . "nope" }}',
        '{{ normalize .name }} {{ "_A.b_é_" | normalize }} {{- if eq .metadata.labels.env "prod" }} yes {{- end }}',
        ...["", "12", "11", "13 false", "3", "0", "14 true"].map(
          (it) => `{{ "Feature/ABC.1__my-long-Branch" | slugify ${it} }}`,
        ),
      ),
    },
    "go-matrix": {
      ...strict,
      generators: [
        {
          matrix: {
            generators: [
              git({ files: [{ path: "lists/parts.yml" }] }),
              {
                merge: {
                  mergeKeys: ["part"],
                  generators: [
                    { list: { elements: [], elementsYaml: "{{ .parts | toJson }}" } },
                    list({ part: "b", port: 0, path: { path: "loses", extra: "stays" } }),
                  ],
                },
              },
            ],
          },
        },
      ],
      template: template("go-matrix-{{.part}}", "{{.port}} {{.path}}"),
    },
    "go-patch": {
      ...strict,
      generators: [list({ n: "a", auto: true, files: ["x", "y"] }, { n: "b", auto: false, files: ["z"] })],
      template: template("go-patch-{{.n}}", "stays", "goes"),
      templatePatch: [
        "metadata: {namespace: other, annotations: {t1: null}, finalizers: [a.example/b]}",
        "spec:\n  project: other\n  source: {helm: {valueFiles: {{ toJson .files }}}}",
        "{{- if .auto }}\n  syncPolicy: {automated: {prune: true}}\n{{- end }}",
      ].join("\n"),
    },
    "go-flat": {
      ...go,
      generators: [
        { clusters: { flatList: true, selector: { matchLabels: { env: "prod" } }, values: { v: "{{.name}}" } } },
      ],
      template: template("go-flat", "{{ range .clusters }}{{ .values.v }} {{ .server }}{{ end }}"),
    },
    "bad-key": { ...strict, generators: [list({ n: { a: "a" } })], template: template("bad-key{{ .n.b }}") },
    "bad-twice": { generators: [list({ n: "a" }, { n: "b" })], template: template("bad-twice") },
    "bad-clash": {
      generators: [{ matrix: { generators: [list({ n: "a" }), list({ n: "b" })] } }],
      template: template("bad-clash"),
    },
    "bad-merge": {
      generators: [{ merge: { mergeKeys: ["k"], generators: [list({ k: "a" }, { k: "a" }), list({ k: "a" })] } }],
      template: template("bad-merge"),
    },
    "bad-number": { generators: [list({ n: 1 })], template: template("bad-number") },
  };
}

/** Its repository server works with no cache if the revision is a commit, so Redis is a port that hangs up. */
async function startArgoCd(kubeconfig: string) {
  const redis = createServer((socket) => socket.destroy());
  await once(redis.listen(0, "127.0.0.1"), "listening");
  const ports = await Promise.all(Array.from({ length: 5 }, freePort));
  const [server, , metrics, probe, webhook] = ports.map((it) => `127.0.0.1:${it}`);
  const HOME = scratchDir("argocd");
  const env = { PATH: toolsPath, HOME, TMPDIR: HOME, KUBECONFIG: kubeconfig, ARGOCD_GPG_ENABLED: "false" };
  const start = (name: string, flags: Record<string, unknown>) => {
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${String(value)}`);
    const program = launch("argocd", args, { env: { ...env, ARGOCD_BINARY_NAME: `argocd-${name}` } });
    onTestFinished(async () => {
      await program.end("SIGKILL");
    });
    return program;
  };
  onTestFinished(() => void redis.close());
  const repoServer = start("repo-server", {
    address: "127.0.0.1",
    port: ports[0],
    "metrics-address": "127.0.0.1",
    "metrics-port": ports[1],
    redis: `127.0.0.1:${(redis.address() as AddressInfo).port}`,
    "disable-tls": true,
  });
  await expect.poll(repoServer.stderr, { timeout: 60_000 }).toContain("is starting");
  return start("applicationset-controller", {
    namespace: NS,
    "argocd-repo-server": server,
    "repo-server-plaintext": true,
    "metrics-addr": metrics,
    "probe-addr": probe,
    "webhook-addr": webhook,
  });
}

// Other tests need a cluster that does not serve these kinds.
isolatedTest(
  "each generator and dialect gives the Applications that Argo CD makes, or fails as it does",
  async ({ repo, controlPlane }) => {
    const cluster = connectCluster(controlPlane, NS);
    onTestFinished(() => cluster.close());
    for (const kind of ["Application", "ApplicationSet", "AppProject"])
      await cluster.apply(crd(kind, "argoproj.io", { versions: ["v1alpha1"] }));
    await cluster.kubectl(["wait", "crd", "--all", "--for=condition=Established"]);
    const labels = { "app.kubernetes.io/part-of": "argocd" };
    const sets = Object.entries(specs({ repoURL: repo.url, revision: await repo.commit(FILES) })).map(([name, spec]) =>
      applicationSet(name, NS, spec),
    );
    const other = clusterSecret("Far Away", NS, { server: `${controlPlane.url}/`, labels: { env: "far" } });
    const clusters = [CLUSTER, { ...other, data: { ...other.data, project: btoa("team") } }];
    for (const it of [
      configMap("argocd-cm", {}, { labels }),
      secret("argocd-secret", { "server.secretkey": "not-a-real-one" }, { labels }),
      object(API, "AppProject", "default", { spec: {} }),
      ...clusters,
      ...sets,
    ])
      await cluster.apply(it);
    await startArgoCd(controlPlane.kubeconfig("admin", { namespace: NS }));

    const comparable = (all: any[]) =>
      sortBy(
        all.map(({ metadata, spec }) => ({
          ...pick(metadata, ["name", "namespace", "labels", "annotations", "finalizers"]),
          spec,
        })),
        ["name"],
      );
    for (const set of sets) {
      const { name } = set.metadata;
      const verdict = async () => {
        const { status, message } =
          (await cluster.get(set))!.status?.conditions?.find((it) => it.type === "ErrorOccurred") ?? {};
        return status === "False" ? "made" : status && `failed: ${message}`;
      };
      await expect
        .poll(verdict, { timeout: 60_000, message: name })
        .toMatch(name.startsWith("bad-") ? /^failed/ : /^made/);
      const ours = applicationsOf(set, FILES, clusters);
      if (name.startsWith("bad-")) {
        await expect
          .soft(ours, name)
          .rejects.toThrow(/no parameter \.n\.b|twice|different values|two sets|must be text/);
        continue;
      }
      const all = await cluster.list({ apiVersion: API, kind: "Application" });
      const theirs = all.filter(({ metadata }) => metadata.ownerReferences[0].name === name);
      expect(theirs.length, name).toBeGreaterThan(0);
      expect.soft(comparable(await ours), name).toEqual(comparable(theirs));
    }
  },
  240_000,
);
