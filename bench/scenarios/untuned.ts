import { mapValues } from "es-toolkit";
import { startSynced } from "../agent.ts";
import { type Input, INPUTS } from "../inputs.ts";
import { measureCommand, usageOf } from "../measure.ts";
import { type Bench, largest } from "../scenario.ts";

const FULL_SIZE = 5000;

async function measureInput(bench: Bench, input: Input) {
  const history = input((count) => Math.ceil((count * largest(bench)) / FULL_SIZE));
  const record = (command: string, { ms, cpuMs, peakMiB }: Record<string, number>) => {
    bench.record(command, ms, "ms");
    bench.record(`${command}, CPU`, cpuMs, "ms");
    bench.record(`${command}, peak memory`, peakMiB, "MiB");
  };
  await bench.fresh(history, async (stage) => {
    stage.setpoint.configure({ path: "deploy" });
    record("render", await measureCommand(stage, "render"));
    record("sync", await measureCommand(stage, "sync"));
  });
  await bench.fresh(history, async (stage) => {
    stage.setpoint.configure({ path: "deploy" });
    const { agent, ms } = await startSynced(stage);
    record("run", { ms, ...usageOf(agent) });
  });
}

export const untuned = mapValues(INPUTS, (input) => (bench: Bench) => measureInput(bench, input));
