import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { chart, configMapTemplate, packaged } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import { closeServer, listenOnLoopback } from "../harness/loopback.ts";
import { configMap } from "../harness/objects.ts";
import { projectRoot } from "../harness/processes.ts";

/** Over a second's reading, and little for any later step. */
const SLOW_TO_READ = `x:\n${"- a\n#\n#\n#\n#\n#\n#\n#\n#\n".repeat(100_000)}`;
const web = chart("web", { "a.yaml": configMap("a") });

async function expectShortTurns(setpoint, command = "render") {
  setpoint.env.NODE_OPTIONS = `--require=${join(projectRoot, "test/harness/turns.cjs")}`;
  const { stderr, code } = await setpoint[command]();
  expect(code, stderr).toBe(0);
  expect(Number(/longest turn: (.+)/.exec(stderr)![1])).toBeLessThan(0.35);
}

const INPUTS = {
  "a values file": [{ ...web, "web/big.yaml": SLOW_TO_READ }, { helm: { valuesFiles: ["big.yaml"] } }],
  "a Chart.yaml": [{ ...web, "web/Chart.yaml": `apiVersion: v2\nname: web\nversion: 1.0.0\n${SLOW_TO_READ}` }],
  "a kustomization": [
    {
      "web/kustomization.yaml": `resources: [a.yaml]\n${SLOW_TO_READ.replace("x:", "buildMetadata:").replaceAll("- a", "- managedByLabel")}`,
      "web/a.yaml": configMap("a"),
    },
  ],
  "a file that might be encrypted": [
    { "web/a.yaml": configMap("a"), "web/b.yaml": `# ENC[AES256_GCM,\n${SLOW_TO_READ}` },
  ],
};

test.for(Object.keys(INPUTS))("other work goes on while %s is read", async (what, { repo, setpoint }) => {
  const [files, settings] = INPUTS[what];
  await repo.commit(files);
  setpoint.configure({ path: "web", ...settings });
  await expectShortTurns(setpoint);
});

test("other work goes on while a chart's output is searched", async ({ repo, setpoint }) => {
  const asking = '# {{ .Release.IsUpgrade }} {{ len (lookup "v1" "ConfigMap" .Release.Namespace "a") }}\n';
  await repo.commit(chart("web", { "a.yaml": configMapTemplate("a") + "#\n".repeat(200_000) + asking }));
  await expectShortTurns(setpoint, "sync");
});

test("other work goes on while a chart's secret fields are found", async ({ repo, setpoint }) => {
  const lines = '{{ repeat 1000 (printf "a b c d e f g h i j k l m n o p %s\\n" $.Values.token) | quote }}';
  const each = `---\n${configMapTemplate("c{{ . }}", `a: ${lines}`)}`;
  await repo.commit(chart("web", { "a.yaml": `{{ range until 100 }}\n${each}{{ end }}` }));
  setpoint.env.TOKEN = "canary-token";
  setpoint.configure({ path: "web", helm: { setFrom: { token: { env: "TOKEN" } } } });
  await expectShortTurns(setpoint);
});

test("other work goes on while a whole index is read", async ({ repo, setpoint }) => {
  const entries = { web: [{ version: "1.0.0", urls: ["web.tgz"] }] };
  const [index, archive] = [`${SLOW_TO_READ}entries: ${JSON.stringify(entries)}`, await packaged("web", "1.0.0")];
  const server = createServer(({ url }, response) => response.end(url === "/index.yaml" ? index : archive));
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  onTestFinished(() => closeServer(server));
  await repo.commit({ "README.md": "" });
  setpoint.env.LOGIN = JSON.stringify({ auths: { [url]: { username: "a", password: "b" } } });
  setpoint.configure({ helm: { repo: url, chart: "web", version: "1.0.0", auth: { env: "LOGIN" } } });
  await expectShortTurns(setpoint);
});
