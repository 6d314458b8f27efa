import { median, range } from "es-toolkit";
import type { Locator } from "playwright-core";
import { type Browser, startBrowser, startUi } from "../../test/harness/browser.ts";
import { startNode } from "../../test/harness/node.ts";
import { object, serviceAccount } from "../../test/harness/objects.ts";
import type { Stage } from "../../test/harness/stage.ts";
import { startSynced, SYNC } from "../agent.ts";
import { timeMs } from "../measure.ts";
import { type Bench, largest, smallest } from "../scenario.ts";
import { appFiles, mergeFiles, workload } from "../workload.ts";
import { declareSyncs } from "./many-syncs.ts";

const SAMPLES = 9;
const LOG_LINES = 100_000;
const LOGGER = object("v1", "Pod", "logger", { spec: { containers: [{ name: "app", image: "logger:1" }] } });
const ROLLED_OUT = [
  { type: "Available", status: "True" },
  { type: "Progressing", status: "True", reason: "NewReplicaSetAvailable" },
];

/** Playwright's own waits back off to half a second, which would blur the timing. */
async function appears(locator: Locator) {
  const deadline = AbortSignal.timeout(60_000);
  while ((await locator.count()) === 0) deadline.throwIfAborted();
}

async function medianMs(work: (n: number) => Promise<unknown>) {
  const samples = [];
  for (const n of range(SAMPLES)) samples.push(await timeMs(() => work(n)));
  return median(samples);
}

async function open(browser: Browser, { setpoint }: Stage, query: string) {
  const { url } = await startUi(setpoint, "-n", setpoint.namespace);
  const { page } = await browser.open(url + query);
  return page;
}

async function overview({ record }: Bench, browser: Browser, stage: Stage, count: number) {
  const names = await declareSyncs(stage, count);
  await startSynced(stage, names);
  const page = await open(browser, stage, "");
  const paintMs = await medianMs(() => page.reload().then(() => appears(page.locator("[data-row]"))));
  record(`${count} syncs: first paint`, paintMs, "ms", { atMost: 1000 });
  const changeMs = await medianMs(async (n) => {
    await stage.setpoint.annotate({ "setpoint.dev/suspend": n % 2 === 0 ? "true" : null }, names[0]);
    const row = page.locator("tbody", { has: page.locator(`[title="${names[0]}"]`) });
    await appears(row.getByText(n % 2 === 0 ? "Suspended" : "Synced", { exact: true }));
  });
  record("an annotation, answered by the agent, on the page", changeMs, "ms", { atMost: 500 });
}

async function members({ record }: Bench, browser: Browser, stage: Stage, size: number) {
  await startSynced(stage);
  const page = await open(browser, stage, `&sync=${SYNC.name}&q=Deployment+app-0`);
  const row = page.locator("[role=treeitem]", { has: page.locator('[title="app-0"]') });
  record(`${size} members: tree drawn`, await medianMs(() => page.reload().then(() => appears(row))), "ms");
  const target = appFiles(0)["team-0/app-0/deployment.yaml"];
  const changeMs = await medianMs(async (n) => {
    const replicas = n % 2 === 0 ? 2 : 0;
    const counts = { replicas: 2, updatedReplicas: 2, readyReplicas: replicas, availableReplicas: replicas };
    const status = { observedGeneration: 1, conditions: ROLLED_OUT, ...counts };
    await stage.cluster.patch(target, { status }, { subresource: "status" });
    await appears(row.getByText(replicas ? "Healthy" : "Progressing", { exact: true }));
  });
  record("a member's health, on the page", changeMs, "ms", { atMost: 500 });

  const panel = page.getByRole("complementary");
  const openedMs = await timeMs(async () => {
    await row.press("Enter");
    await appears(panel.getByRole("list", { name: "Conditions" }));
  });
  record(`${size} members: the panel of one`, openedMs, "ms", { atMost: 500 });
  const renderedMs = openedMs + (await timeMs(() => appears(panel.locator(".origin .file"))));
  record("  with its file, from an empty cache", renderedMs, "ms");
}

/** A stall is the longest time for which the page could not have answered a key. */
async function longLog({ record }: Bench, browser: Browser, stage: Stage) {
  const node = await startNode(stage.controlPlane);
  try {
    const line = (n: number) => `level=info request=${n} path=/api/orders/${n * 7919} status=200 took=${n % 97}ms`;
    node.program(LOGGER.spec.containers[0].image, { lines: range(LOG_LINES).map(line) });
    await startSynced(stage);
    await node.podsOf("logger");
    const pod = encodeURIComponent("Pod default/logger");
    const page = await open(browser, stage, `&sync=${SYNC.name}&object=${pod}&part=logs`);
    // A search of the whole page for text would itself stall it.
    const toolbars = page.locator(".panel .toolbar");
    const tally = (words: string) => appears(toolbars.getByText(words, { exact: true }));
    record("a log: its last lines", await medianMs(() => page.reload().then(() => tally("1,000 lines"))), "ms");
    await page.evaluate(`window.stalls = [];
      new PerformanceObserver((it) => stalls.push(...it.getEntries().map(({ duration }) => duration)))
        .observe({ type: "long-animation-frame" });`);
    const all = `${LOG_LINES.toLocaleString("en")} lines`;
    const loadMs = await timeMs(() =>
      toolbars
        .getByText("Load earlier lines")
        .click()
        .then(() => tally(all)),
    );
    record(`  all ${all}`, loadMs, "ms");
    const search = toolbars.locator("input[type=search]");
    const searchMs = await medianMs((n) =>
      search
        .fill(`request=${n + 1}234 `)
        .then(() => appears(page.locator(".log mark").getByText(`request=${n + 1}234`))),
    );
    record("  a search of them", searchMs, "ms", { atMost: 200 });
    await search.clear();
    await search.pressSequentially("level");
    await tally(`${LOG_LINES.toLocaleString("en")} of ${all}`);
    record("  the longest stall", await page.evaluate<number>("Math.max(0, ...stalls)"), "ms", { atMost: 200 });
    const kubectlMs = await medianMs(() => stage.cluster.kubectl(["logs", "logger"]));
    record("  all by kubectl logs", kubectlMs, "ms");
    const ownMs = await medianMs(() => stage.setpoint.cli("logs", SYNC.name, "-n", stage.setpoint.namespace));
    record("  all by setpoint logs", ownMs, "ms");
  } finally {
    await node.stop();
  }
}

/** Times run from the start of the write or the reload until the page holds the result. */
export async function ui(bench: Bench) {
  const browser = await startBrowser();
  try {
    const [count, size] = [smallest(bench), largest(bench)];
    const files = mergeFiles(range(count).map((app) => appFiles(app, 3)));
    await bench.fresh(files, (stage) => overview(bench, browser, stage, count));
    await bench.fresh(workload(size), (stage) => members(bench, browser, stage, size));
    const logged = { "logger.yaml": [serviceAccount("default"), LOGGER] };
    await bench.fresh(logged, (stage) => longLog(bench, browser, stage));
  } finally {
    await browser.close();
  }
}
