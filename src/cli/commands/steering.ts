import { Option, type Command } from "commander";
import type { ReadingFlags } from "../status.ts";
import type { SteeringFlags } from "../steering.ts";
import type { Switch } from "../switches.ts";
import { NAMESPACE_FROM, withCluster } from "./options.ts";

const SELECTOR = ["-l, --selector <labels>", "only syncs with these labels, such as team=shop"] as const;
const YES = ["-y, --yes", "do not ask before objects are deleted"] as const;

function reading(command: Command): Command {
  return withCluster(command.option(...NAMESPACE_FROM))
    .option("-w, --watch", "keep showing changes")
    .addOption(new Option("-o, --output <format>").choices(["text", "json"]).default("text"));
}

function steering(command: Command): Command {
  return withCluster(command.option(...NAMESPACE_FROM)).option(
    "--timeout <duration>",
    "how long to wait for the agent's answer",
    "5m",
  );
}

function forMany(setpoint: Command, action: Switch): Command {
  return steering(setpoint.command(action))
    .argument("[names...]", "the syncs")
    .option("--all", "every sync of the namespace")
    .option(...SELECTOR)
    .action(async (names: string[], flags: SteeringFlags) =>
      (await import("../switches.ts")).flip(action, names, flags),
    );
}

export function defineReading(setpoint: Command): void {
  reading(setpoint.command("status"))
    .description("show all syncs, those that need attention first, or one in detail")
    .argument("[name]", "a sync")
    .option(...SELECTOR)
    .action(async (name: string | undefined, flags: ReadingFlags) =>
      (await import("../status.ts")).status(name, flags),
    );

  reading(setpoint.command("history"))
    .description("show a sync's last commits, what each changed, and how it went")
    .argument("<name>", "the sync")
    .action(async (name: string, flags: ReadingFlags) => (await import("../history.ts")).history(name, flags));
}

export function defineSteering(setpoint: Command): void {
  forMany(setpoint, "resync").description("fetch, render and apply everything afresh, now");
  forMany(setpoint, "suspend")
    .description("stop applying commits and repairing drift")
    .option("--reason <text>", "shown in the status")
    .option("--for <duration>", "resume by itself after this long, such as 2h");
  forMany(setpoint, "resume").description("end a suspension");

  steering(setpoint.command("pin"))
    .description("hold a sync at one commit; drift is still repaired")
    .argument("<name>", "the sync")
    .argument("[commit]", "a full or short id (default: the commit that is applied)")
    .option(...YES)
    .action(async (name: string, commit: string | undefined, flags: SteeringFlags) =>
      (await import("../pin.ts")).pin(name, commit, flags),
    );
  forMany(setpoint, "unpin").description("follow the ref again, after a pin or a rollback");

  steering(setpoint.command("rollback"))
    .description("pin the last earlier commit that was Synced and Healthy")
    .argument("<name>", "the sync")
    .option("--to <commit>", "this commit instead")
    .option(...YES)
    .action(async (name: string, flags: SteeringFlags) => (await import("../rollback.ts")).rollback(name, flags));

  steering(setpoint.command("approve"))
    .description("delete a sync's held prunes")
    .argument("<name>", "the sync")
    .option("--id <heldId>", "approve only if this is still the set of held prunes")
    .option("-y, --yes", "approve whatever is held now, without asking")
    .action(async (name: string, flags: SteeringFlags) => (await import("../approve.ts")).approve(name, flags));
}
