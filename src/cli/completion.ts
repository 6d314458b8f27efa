import { parseArgs } from "node:util";
import { script, ShellCompDirective } from "@bomb.sh/tab";
import tab from "@bomb.sh/tab/commander";
import { Command } from "commander";
import { mapValues, pick } from "es-toolkit";
import pTimeout from "p-timeout";
import { DEFAULT_NAMESPACE } from "../model/names.ts";
import type { Flags } from "./flags.ts";
import { program } from "./program.ts";
import { print } from "./terminal.ts";

const LONGEST_LOOKUP_MS = 2000;

export function printScript(shell: string): void {
  script(shell, "setpoint", "setpoint");
  // As the library registers it, bash would complete no paths.
  if (shell === "bash") print(["complete -o default -F __setpoint_complete setpoint"]);
}

/** Answers the script's question: `words` is the command line so far, ending with the word to complete. */
export async function complete(words: string[]): Promise<void> {
  const commands = program().commands.filter((it) => it.name() !== "complete");
  const [current = "", previous] = words.toReversed();
  const command = words.length > 1 ? commands.find((it) => it.name() === words[0]) : undefined;
  const option = command?.options.find((it) => it.required && previous && [it.long, it.short].includes(previous));
  // The library has no way to leave a path to the shell.
  if (option && /<(file|folder)>/.test(option.flags))
    return print([`:${ShellCompDirective.ShellCompDirectiveDefault}`]);

  const root = new Command("setpoint");
  for (const it of commands) root.addCommand(it);
  const completion = tab(root);
  completion.commands.delete("complete");
  const { arguments: positionals } = completion.commands.get(command?.name() ?? "") ?? {};
  const argument = positionals?.get("name") ?? positionals?.get("names");
  if (command && argument && !option && !current.startsWith("-")) {
    const { flags, operands } = parseLine(command, words.slice(1, -1));
    const [sync] = operands;
    const object = positionals?.get("object");
    const [asked, lookup] =
      object && sync ? [object, objectsFor(sync, command.name(), flags)] : [argument, namesFor(flags)];
    const names = await pTimeout(lookup, { milliseconds: LONGEST_LOOKUP_MS }).catch(() => []);
    asked.handler = (offer) => names.forEach((name) => offer(name, ""));
  }
  completion.parse(words);
}

function parseLine(command: Command, args: string[]): { flags: Flags; operands: string[] } {
  const taking = command.options.filter(({ required }) => required);
  const options = Object.fromEntries(
    taking.map((it) => [it.name(), { type: "string" as const, ...(it.short && { short: it.short.slice(1) }) }]),
  );
  const { values, positionals } = parseArgs({ args, options, strict: false });
  const flags = mapValues(pick(values, ["config", "namespace", "kubeconfig", "context"]), String);
  return { flags, operands: positionals };
}

async function objectsFor(sync: string, command: string, flags: Flags): Promise<string[]> {
  return (await import("./inspection.ts")).objectsOf(sync, command === "logs", flags);
}

/** From the settings file if the line names one, and otherwise from the cluster that the line chooses. */
async function namesFor({ config, namespace, kubeconfig, context }: Flags): Promise<string[]> {
  if (config) return (await (await import("../settings/file.ts")).readSettings(config)).syncs.map(({ name }) => name);
  const [{ connect }, { syncsIn, typedName }] = await Promise.all([
    import("../kube/cluster.ts"),
    import("../steer/names.ts"),
  ]);
  const call = { signal: AbortSignal.timeout(LONGEST_LOOKUP_MS) };
  return (await syncsIn(connect({ kubeconfig, context }).api, namespace ?? DEFAULT_NAMESPACE, call)).map(typedName);
}
