import { once } from "node:events";
import { dirname, join } from "node:path";
import { Command } from "commander";
import { buildCommand } from "../test/harness/build.ts";
import { startNode } from "../test/harness/node.ts";
import { run, scratchDir } from "../test/harness/processes.ts";
import { gitEnv } from "../test/harness/repo.ts";
import { type Stage, withStage } from "../test/harness/stage.ts";
import { BAD_IMAGE, tour } from "./tour.ts";

async function handOver({ controlPlane, repo, setpoint }: Stage, command: string) {
  const clone = join(scratchDir("clone"), "shop");
  await run("git", ["clone", repo.url, clone], { env: gitEnv });
  console.log(`
Everything keeps running until you press Ctrl-C. In another terminal:

  export KUBECONFIG=${controlPlane.kubeconfig("admin", { namespace: "shop" })}
  export PATH=${dirname(controlPlane.tools.kubectl)}:$PATH
  alias setpoint=${command}
  cd ${clone}    # a clone of ${repo.url}

Edit a file, see what it would change, push it, and watch it arrive:

  setpoint diff --config ${setpoint.config} --local .
  git commit -am "Try a change" && git push
  kubectl get deployments,services,configmaps
  setpoint status shop
  setpoint logs shop
  setpoint events shop
  setpoint ui

The node is simulated: it runs no container, and makes up each pod's status and log.
The image ${BAD_IMAGE} crashes on it, and any other is well.`);
  await Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
}

const { keep } = new Command("npm run demo --")
  .description("Shows Setpoint at work on a throwaway cluster and Git server, both on this machine.")
  .option("--keep", "keep everything running afterwards, and print how to play with it")
  .parse()
  .opts();

try {
  console.log("Building Setpoint, and starting a throwaway Kubernetes API server and a Git server on this machine.");
  console.log("Its one node is simulated: it runs no container, and makes up each pod's status and log.");
  const command = await buildCommand();
  const sync = { name: "shop", targetNamespace: "shop", interval: "500ms" };
  await withStage({ command: () => command, sync, controlPlane: { controllers: true } }, async (stage) => {
    const node = await startNode(stage.controlPlane);
    try {
      await tour(stage, node);
      if (keep) await handOver(stage, command);
    } finally {
      await node.stop();
    }
  });
  console.log(`\nThe cluster and the repository are gone.${keep ? "" : " To play with them: npm run demo -- --keep"}`);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
