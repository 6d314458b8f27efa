import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range, uniq } from "es-toolkit";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { projectRoot, run, scratchDir } from "../harness/processes.ts";

const cwd = join(projectRoot, "deploy/monitoring");
const textOf = (file) => readFileSync(join(cwd, file), "utf8");
const alertsIn = (file, pattern) => new Set(textOf(file).match(pattern));
const { panels } = JSON.parse(textOf("dashboard.json"));

/** What a scrape adds that differs from pod to pod, beside `pod` itself. */
const labelsOf = (pod) => ["instance", "node", "pod_template_hash"].map((name) => `${name}="${pod}"`).join(", ");

async function promtoolPasses(tests) {
  const file = join(scratchDir("promtool"), "tests.json");
  writeFileSync(file, JSON.stringify({ rule_files: [join(cwd, "alerts.yaml")], evaluation_interval: "1m", tests }));
  await run("promtool", ["test", "rules", file]);
}

test("the alert rules are valid, and each fires in a test of its own", async () => {
  await run("promtool", ["check", "rules", "--lint-fatal", "alerts.yaml"], { cwd });
  await run("promtool", ["test", "rules", "alerts.test.yaml"], { cwd });
  expect(alertsIn("alerts.test.yaml", /(?<=alertname=")\w+/g)).toEqual(alertsIn("alerts.yaml", /(?<=alert: )\w+/g));
});

test("labels that differ from pod to pod change no alert, and none carries them", async () => {
  // To promtool, 0x10 is a series of zeroes and no number.
  const { tests } = parse(textOf("alerts.test.yaml").replaceAll(/values: (0x\d+)$/gm, 'values: "$1"'));
  for (const { input_series: inputs, promql_expr_test: checks } of tests) {
    for (const input of inputs) {
      const [, name, labels = ""] = /^(\w+)(?:{(.*)})?$/.exec(input.series)!;
      input.series = `${name}{${labelsOf(/pod="(\w+)"/.exec(labels)?.[1] ?? "a")}, ${labels}}`;
    }
    for (const check of checks) check.expr = check.expr.replace("by (alertname", "by (node, alertname");
  }
  await promtoolPasses(tests);
});

test("labels that differ from pod to pod change no query of the dashboard", async () => {
  const queries: string[] = panels.flatMap(({ targets }) => targets).map(({ expr }) => expr);
  const inputs = uniq(queries.flatMap((it) => it.match(/\w+(?={job)/g)!)).flatMap((name) =>
    ["a", "b"].flatMap((pod) =>
      [`job="plain", instance="${pod}"`, `job="labelled", ${labelsOf(pod)}`].flatMap((target) =>
        (name.endsWith("_bucket") ? ['le="1"', 'le="+Inf"'] : ['sync="shop"']).map((own) => ({
          series: `${name}{${target}, pod="${pod}", ${own}}`,
          values: /_(total|bucket)$/.test(name) ? "0+60x10" : "1x10",
        })),
      ),
    ),
  );
  const checks = queries.flatMap((query) => {
    const inJob = (job) => query.replaceAll("$job", job).replaceAll("$sync", ".*").replaceAll("$__rate_interval", "5m");
    return ["count", "sum"].map((of) => ({
      expr: `${of}(${inJob("plain")}) - ${of}(${inJob("labelled")})`,
      eval_time: "10m",
      exp_samples: [{ labels: "{}", value: 0 }],
    }));
  });
  await promtoolPasses([{ interval: "1m", input_series: inputs, promql_expr_test: checks }]);
});

test("the dashboard's panels fit the grid side by side", () => {
  const cells = panels.flatMap(({ gridPos: { x, y, w, h } }) =>
    range(x, x + w).flatMap((column) => range(y, y + h).map((row) => [column, row])),
  );
  expect(new Set(cells.map(String)).size).toBe(cells.length);
  expect(Math.max(...cells.map(([column]) => column))).toBe(23);
});
