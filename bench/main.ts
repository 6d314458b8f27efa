import { availableParallelism, cpus, totalmem } from "node:os";
import { Command, InvalidArgumentError } from "commander";
import { range } from "es-toolkit";
import { buildCommand } from "../test/harness/build.ts";
import { withStage } from "../test/harness/stage.ts";
import { SYNC } from "./agent.ts";
import { describeFigure, tabulate } from "./report.ts";
import type { Bench, Figure, Scenario } from "./scenario.ts";
import { autoRollback } from "./scenarios/auto-rollback.ts";
import { clusterRows } from "./scenarios/clusters.ts";
import { commit } from "./scenarios/commit.ts";
import { diff } from "./scenarios/diff.ts";
import { drift } from "./scenarios/drift.ts";
import { firstSync } from "./scenarios/first-sync.ts";
import { fleet, steering } from "./scenarios/fleet.ts";
import { helmRender } from "./scenarios/helm.ts";
import { interpret } from "./scenarios/interpret.ts";
import { kustomizeRows } from "./scenarios/kustomize.ts";
import { large } from "./scenarios/large.ts";
import { manySyncs } from "./scenarios/many-syncs.ts";
import { memory } from "./scenarios/memory.ts";
import { order } from "./scenarios/order.ts";
import { promotion } from "./scenarios/promotion.ts";
import { releaseRows } from "./scenarios/releases.ts";
import { rest } from "./scenarios/rest.ts";
import { restart } from "./scenarios/restart.ts";
import { failOver, shards } from "./scenarios/shards.ts";
import { slowChart } from "./scenarios/slow-chart.ts";
import { sops } from "./scenarios/sops.ts";
import { ssh } from "./scenarios/ssh.ts";
import { status } from "./scenarios/status.ts";
import { ui } from "./scenarios/ui.ts";
import { untuned } from "./scenarios/untuned.ts";
import { webhook } from "./scenarios/webhook.ts";

const ROWS: Record<string, Scenario> = {
  "first-sync": firstSync,
  commit,
  rest,
  ssh,
  drift,
  restart,
  memory,
  "many-syncs": manySyncs,
  large,
  ...kustomizeRows,
  "helm-render": helmRender,
  "slow-chart": slowChart,
  sops,
  ...releaseRows,
  order,
  "auto-rollback": autoRollback,
  promotion,
  "fail-over": failOver,
  shards,
  ...clusterRows,
  webhook,
  status,
  fleet,
  interpret,
  steering,
  diff,
  ui,
  ...untuned,
};

function parseCount(text: string) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give whole numbers above 0.");
  return Number(text);
}

const parseSizes = (text: string) =>
  text
    .split(",")
    .map(parseCount)
    .toSorted((a, b) => a - b);

function parseRow(name: string) {
  if (name === "untuned") return Object.keys(untuned);
  if (!Object.hasOwn(ROWS, name))
    throw new InvalidArgumentError(`Choose from ${Object.keys(ROWS).join(", ")}, untuned.`);
  return [name];
}

const { only, runs, sizes } = new Command("npm run bench --")
  .description(
    "Measures Setpoint against git + kubectl and against bare applies, each on a fresh API server. Linux only.",
  )
  .option("--only <rows>", "comma-separated rows", (text) => text.split(",").flatMap(parseRow), Object.keys(ROWS))
  .option("--runs <count>", "runs of each row", parseCount, 3)
  .option("--sizes <counts>", "comma-separated object counts, from which all rows scale", parseSizes, [1000, 5000])
  .parse()
  .opts<{ only: string[]; runs: number; sizes: number[] }>();

const command = await buildCommand();
const fresh: Bench["fresh"] = (history, play) =>
  withStage({ command: () => command, sync: SYNC, controlPlane: { durable: true } }, async (stage) => {
    await stage.repo.commitAll([history].flat());
    // As on a Git host. Otherwise the server's packing would be part of every first fetch.
    await stage.repo.git("repack", "-adq");
    return play(stage);
  });

async function measureRow(row: string) {
  const figures: Figure[] = [];
  for (const run of range(1, runs + 1)) {
    const record: Bench["record"] = (name, value, unit, target) => {
      figures.push({ name, value, unit, ...target });
      console.error(`${row} ${run}/${runs}  ${describeFigure(figures.at(-1)!)}`);
    };
    await ROWS[row]({ sizes, fresh, record });
  }
  return figures;
}

const machine = `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
console.log(`Node ${process.version}, ${machine}; runs of each row: ${runs}`);
for (const row of only) {
  try {
    console.log(tabulate(row, await measureRow(row)));
  } catch (error) {
    console.error(`${row} failed: ${(error as Error).message}`);
    process.exitCode = 1;
  }
}
