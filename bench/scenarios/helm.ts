import { join } from "node:path";
import { chart } from "../../test/harness/chart-server.ts";
import { run } from "../../test/harness/processes.ts";
import { gitEnv } from "../../test/harness/repo.ts";
import { toolsPath } from "../../test/harness/tools.ts";
import { measureCommand, timeMs } from "../measure.ts";
import { type Bench, smallest } from "../scenario.ts";
import { workload } from "../workload.ts";

export async function helmRender(bench: Bench) {
  const size = smallest(bench);
  await bench.fresh(chart("shop", workload(size)), async (stage) => {
    const { home } = stage.setpoint;
    await run("git", ["clone", "--quiet", stage.repo.url, "checkout"], { cwd: home, env: gitEnv });
    const args = ["template", "app", join(home, "checkout", "shop"), "--include-crds", "--skip-tests"];
    const bareMs = await timeMs(() => run("helm", args, { env: { PATH: toolsPath, HOME: home } }));
    const { ms } = await measureCommand(stage, "render");
    bench.record(`${size}: helm template`, bareMs, "ms");
    bench.record(`${size}: render`, ms, "ms");
    bench.record(`${size}: render, time against helm`, ms / bareMs, "×", { atMost: 1.2 });
  });
}
