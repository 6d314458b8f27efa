import { InvalidArgumentError, Option, type Command } from "commander";
import { messageOf } from "../model/errors.ts";
import type { Flags } from "./flags.ts";

export interface InspectFlags extends Flags {
  readonly follow?: boolean;
  readonly watch?: boolean;
  readonly all?: boolean;
  readonly since?: string;
  readonly grep?: RegExp;
  readonly timestamps?: boolean;
  readonly output: "text" | "json";
}

export interface LogsFlags extends InspectFlags {
  readonly container?: string;
  readonly previous?: boolean;
  readonly tail?: number;
  readonly prefix: boolean;
  readonly maxStreams: number;
}

export interface EventsFlags extends InspectFlags {
  readonly warnings?: boolean;
}

export function withLogsOptions(command: Command): Command {
  command
    .option("-f, --follow", "keep printing, through restarts and for new pods")
    .addOption(new Option("-w, --watch").hideHelp().conflicts("previous"))
    .option("--container <name>", "only the containers of this name")
    .addOption(new Option("-p, --previous", "only the run before the last restart").conflicts("follow"))
    .option(
      "--tail <lines>",
      "this many of each container's last lines (default: 30 on a terminal, else all)",
      parseTail,
    )
    .option("--no-prefix", "leave out the pod and container before each line")
    .option("--max-streams <number>", "how many containers to follow at once", parseStreams, 50);
  return withFilters(command, "line");
}

export function withEventsOptions(command: Command): Command {
  command
    .option("-w, --watch", "keep printing new Events")
    .addOption(new Option("-f, --follow").hideHelp())
    .option("--warnings", "only Warnings")
    .option("--show-secrets", "print messages that may quote a secret");
  return withFilters(command, "Event");
}

function withFilters(command: Command, item: string): Command {
  return command
    .argument("<name>", "the sync")
    .argument("[object]", "only this member or pod, such as deployment/web or web")
    .option("--since <time>", "only since then: a duration such as 10m, or a time such as 2026-05-01T03:00:00Z")
    .option(
      "--grep <pattern>",
      `only ${item}s that match this regular expression; lower case matches any case`,
      parsePattern,
    )
    .option("--timestamps", `print the time of each ${item}`)
    .option("--all", "on a terminal too, leave out nothing")
    .addOption(new Option("-o, --output <format>").choices(["text", "json"]).default("text"));
}

/** As in kubectl, -1 stands for all. */
function parseTail(text: string): number {
  if (/^(\d{1,9}|-1)$/.test(text)) return text === "-1" ? Infinity : Number(text);
  throw new InvalidArgumentError("Give a number of lines, or -1 for all.");
}

function parseStreams(text: string): number {
  if (/^[1-9]\d{0,2}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number from 1 to 999.");
}

function parsePattern(text: string): RegExp {
  try {
    return new RegExp(text, /\p{Lu}/u.test(text.replaceAll(/\\./g, "")) ? "" : "i");
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}
