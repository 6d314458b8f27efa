import { createServer } from "node:http";
import { onTestFinished } from "vitest";
import { startChartServer } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import { closeServer, listenOnLoopback } from "../harness/loopback.ts";
import { replaceProgram } from "../harness/renderers.ts";

const entry = (version: string, url: string) => `  - name: web\n    version: ${version}\n    urls: ["${url}"]\n`;

async function serveIndex(...entries: string[]) {
  const server = createServer((_, response) => response.end(`apiVersion: v1\nentries:\n  web:\n${entries.join("")}`));
  onTestFinished(() => closeServer(server));
  return `http://127.0.0.1:${await listenOnLoopback(server)}`;
}

test("a public index gives the version that helm would take from it", async ({ repo, setpoint }) => {
  const charts = await startChartServer("web", ["1.0.0", "2.0.0"]);
  onTestFinished(charts.stop);
  await repo.commit({ "README.md": "" });
  // The registry has no TLS.
  replaceProgram(
    setpoint,
    "helm",
    'if [ "$1" = pull ]; then shift; exec helm pull --plain-http "$@"; fi; exec helm "$@"',
  );
  const indexes = [
    ["1.0.0", entry("1.0.0", `${charts.oci}/web:1.0.0`)],
    ["1.0.0", entry("1.0.0", `${charts.oci}/web`)],
    [">=1", entry("1.0.0", `${charts.http}/web-1.0.0.tgz`), entry("nightly-2024", `${charts.http}/web-2.0.0.tgz`)],
  ];
  for (const [version, ...entries] of indexes) {
    setpoint.configure({ helm: { repo: await serveIndex(...entries), chart: "web", version } });
    const { stdout, stderr } = await setpoint.render();
    expect.soft(stdout, `${entries.join("")}${stderr}`).toContain("version: 1.0.0");
  }
});
