import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { chart, configMapTemplate } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import { closeServer, listenOnLoopback } from "../harness/loopback.ts";
import { run, scratchDir } from "../harness/processes.ts";
import { kustomization } from "../harness/renderers.ts";

const CANARY = '{"enum": ["canary"]}';

const sized = (folder, schema?: string) => ({
  ...chart(folder, { "a.yaml": configMapTemplate("{{ .Chart.Name }}", "size: x{{ .Values.size }}") }),
  [`${folder}/values.yaml`]: "size: 1\n",
  ...(schema && { [`${folder}/values.schema.json`]: schema }),
});

async function archive(files, format = "gnu") {
  const cwd = scratchDir("chart");
  for (const [path, content] of Object.entries<any>(files)) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), content);
  }
  await run("tar", [`--format=${format}`, "-czf", "out", ...Object.keys(files)], { cwd });
  return readFileSync(join(cwd, "out"));
}

async function serve(files) {
  const asked: string[] = [];
  const server = createServer(({ url }, response) => {
    asked.push(String(url));
    response.end(files[url!]);
  });
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  onTestFinished(() => closeServer(server));
  return { url, asked };
}

test("no schema of any chart or subchart makes helm read a file or a URL", async ({ repo, setpoint }) => {
  const outside = join(setpoint.home, "outside.json");
  writeFileSync(outside, CANARY);
  const refer = (to, gap = "") => `{"properties": {"size": {"$ref"${gap}: "${to}"}}}`;
  const toFile = refer(`file://${outside}`);
  const { url, asked } = await serve({
    "/index.yaml": JSON.stringify({
      apiVersion: "v1",
      entries: { web: [{ apiVersion: "v2", name: "web", version: "1.0.0", urls: ["web.tgz"] }] },
    }),
    "/web.tgz": await archive(sized("web", toFile)),
    "/schema.json": CANARY,
  });
  const subcharts = {
    packaged: await archive(sized("sub", toFile)),
    nested: await archive({ ...sized("sub"), "sub/charts/deep.tgz": await archive(sized("deep", toFile)) }),
    remote: await archive(sized("sub", refer(`${url}/schema.json`))),
    padded: await archive(sized("sub", refer(`file://${outside}`, " ".repeat(600_000)))),
    "long-name": await archive(sized("s".repeat(101), toFile), "pax"),
  };
  const inflating = (name, fields = {}) => ({
    [`${name}/kustomization.yaml`]: kustomization({ helmCharts: [{ name: "web", ...fields }] }),
  });
  const vendored = Object.entries(subcharts).map(([name, bytes]) => ({
    ...inflating(name, { releaseName: name }),
    ...sized(`${name}/charts/web`),
    [`${name}/charts/web/charts/sub.tgz`]: bytes,
  }));
  await repo.commit(Object.assign(inflating("pulled", { repo: url, version: "1.0.0" }), ...vendored));
  const paths = ["pulled", ...Object.keys(subcharts).flatMap((name) => [name, `${name}/charts/web`])];
  setpoint.configure(
    paths.map((path, index) => ({
      name: `s${index}`,
      path,
      ...(!path.includes("/") && { kustomize: { helmCharts: true } }),
    })),
  );
  const { stdout, stderr } = await setpoint.render();
  expect(stderr).toBe("");
  expect(stdout.match(/name: web\n/g)).toHaveLength(paths.length);
  expect(asked).not.toContain("/schema.json");
});

test("a schema that stays in its chart is still checked under kustomize", async ({ repo, setpoint }) => {
  const schema = '{"properties": {"size": {"$ref": "#/$defs/text"}}, "$defs": {"text": {"type": "string"}}}';
  await repo.commit({
    "kustomization.yaml": kustomization({ helmCharts: [{ name: "web" }] }),
    ...sized("charts/web"),
    "charts/web/charts/sub.tgz": await archive({ ...sized("sub", schema), "sub/.helmignore": "*.tgz\n" }),
  });
  setpoint.configure({ kustomize: { helmCharts: true } });
  expect((await setpoint.render()).stderr).toMatch(/got number, want string/);
});
