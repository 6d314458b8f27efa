import { Argument, Command } from "commander";
import { VERSION } from "../model/names.ts";
import { defineInstall, defineReading, defineSteering, defineSyncing } from "./commands.ts";

/** Each command's code is loaded only when it runs, so that `--help` and `--version` answer at once. */
export function program(): Command {
  const setpoint = new Command("setpoint")
    .description("Keeps a Kubernetes cluster equal to the manifests in Git.")
    .version(VERSION)
    .exitOverride()
    .showHelpAfterError("(add --help for usage)")
    .addHelpText(
      "after",
      `
Examples:
  setpoint render --repo . --path apps/shop
  setpoint sync --repo https://git.example/team/shop.git --target-namespace shop
  setpoint run --config setpoint.yaml
  setpoint status shop
  setpoint logs shop
  setpoint rollback shop

Exit status: 0 on success, 1 if a sync did not succeed, 2 for a usage or settings error.`,
    );

  defineSyncing(setpoint.commandsGroup("Sync:"));
  defineReading(setpoint.commandsGroup("See:"));
  defineSteering(setpoint.commandsGroup("Steer:"));
  defineInstall(setpoint.commandsGroup("Set up:"));
  setpoint
    .helpCommand(true)
    .command("completion")
    .description("print the script that completes commands, flags and sync names in a shell")
    .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]))
    .action(async (shell: string) => (await import("./completion.ts")).printScript(shell));

  setpoint
    .command("complete", { hidden: true })
    .argument("[words...]")
    .action(async (words: string[]) => (await import("./completion.ts")).complete(words));
  return setpoint;
}
