import { setFlagsFromString } from "node:v8";
import { Option, type Command } from "commander";
import type { Flags } from "../flags.ts";
import { NAMESPACE_FROM, withCluster, withSettings } from "./options.ts";

export function defineSyncing(setpoint: Command): void {
  withCluster(withSettings(setpoint.command("run")))
    .description("poll Git, apply commits and repair drift, until stopped")
    .addOption(new Option("--interval <duration>", "how often to poll --repo (default: 15s)").conflicts("config"))
    .option("--listen <host:port>", "serve /healthz, /readyz and /metrics there, in place of the setting")
    .action(async (flags: Flags) => {
      // A young generation at full size would cost an agent 30 MiB for good, and loading the code already grows it.
      setFlagsFromString("--semi-space-growth-factor=1");
      // An agent is given its memory by its peak over months, where a command is judged by its time.
      setFlagsFromString("--heap-growing-percent=30");
      await (await import("../run.ts")).run(flags);
    });

  withCluster(withSettings(setpoint.command("sync")))
    .description("sync once and exit: 0 if every sync is Synced, else 1")
    .argument("[names...]", "syncs of the settings file (default: all)")
    .option("--wait", "also wait until every object is healthy")
    .option("--timeout <duration>", "how long to wait in all, such as 10m")
    .action(async (names: string[], flags: Flags) => (await import("../sync.ts")).sync(names, flags));

  withCluster(withSettings(setpoint.command("render")))
    .description(
      "print the objects that a sync would apply; needs a cluster only for Secrets and ConfigMaps in the settings",
    )
    .argument("[name]", "a sync of the settings file (default: all)")
    .option("--show-secrets", "print decrypted and substituted secret values")
    .action(async (name: string | undefined, flags: Flags) => (await import("../render.ts")).render(name, flags));

  withCluster(setpoint.command("remove").option(...NAMESPACE_FROM))
    .description("retire a sync: leave its objects running with no owner, and delete its status")
    .argument("<name>", "the sync")
    .option("--prune", "delete its objects instead, under the usual guards")
    .option("--approve <heldId>", "with --prune: also delete the held objects that the last attempt listed")
    .action(async (name: string, flags: Flags) => (await import("../remove.ts")).remove(name, flags));
}
