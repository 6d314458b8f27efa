import { setFlagsFromString } from "node:v8";
import { InvalidArgumentError, Option, type Command } from "commander";
import { CREDENTIALS, type InstallFlags } from "../install/options.ts";
import type { CheckFlags } from "./check.ts";
import type { DiffFlags } from "./diff.ts";
import type { Flags } from "./flags.ts";
import { withEventsOptions, withLogsOptions, type EventsFlags, type LogsFlags } from "./inspect-options.ts";
import type { HistoryFlags } from "./history.ts";
import type { BulkAction } from "./requests.ts";
import { withStatusViews } from "./status-options.ts";
import type { ReadingFlags } from "./status.ts";
import type { SteeringFlags } from "./steering.ts";
import type { UiFlags } from "./ui.ts";

const ONE_SYNC = [
  ["--repo <url>", "Git repository or OCI artifact: an HTTP(S), SSH or oci:// URL, or a local path"],
  ["--ref <ref>", "branch, tag, commit, digest or semver:<range> (default: the remote's HEAD, or latest)"],
  ["--plain-http", "reach an oci:// repository without TLS"],
  ["--path <path>", 'folder or file in the repository (default: ".")'],
  ["--name <name>", "name of the sync (default: made from repository, path and target namespace)"],
  ["--target-namespace <name>", 'for objects that name no namespace (default: "default")'],
  ["--interpret <tools>", "flux, argocd or flux,argocd: their objects declare syncs, and are not applied"],
] as const;

function repeated(value: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), value];
}

function syncOptions(): Option[] {
  const joined = (tools: string, earlier: string | undefined): string => (earlier ? `${earlier},${tools}` : tools);
  const options = ONE_SYNC.map(([flags, description]) => new Option(flags, description));
  return options.map((it) => (it.long === "--interpret" ? it.argParser(joined) : it));
}

function chartOptions(): Option[] {
  return [
    new Option("--chart <name>", "an upstream chart; --repo is then its chart repository").conflicts(["ref", "path"]),
    new Option("--chart-version <version>", "its version, or semver:<range> to follow"),
    new Option("--values <file>", "a values file on this machine; can be repeated").argParser(repeated),
  ];
}

function withSettings(command: Command): Command {
  command
    .optionsGroup("Settings, as a file or as one sync:")
    .option("-c, --config <file>", "settings file, YAML or JSON, or the file that install writes");
  for (const option of [...syncOptions(), ...chartOptions()]) command.addOption(option.conflicts("config"));
  return command
    .optionsGroup("Options:")
    .option("--cache-dir <folder>", "where fetched commits are kept (default: the user's cache folder)");
}

function withCluster(command: Command): Command {
  return command
    .optionsGroup("Cluster:")
    .option("--kubeconfig <file>", "default: $KUBECONFIG, ~/.kube/config, then the pod's own account")
    .option("--context <name>", "default: the kubeconfig's current context")
    .addOption(
      new Option("-n, --namespace <name>", 'where status is kept (default: "setpoint-system")').conflicts("config"),
    )
    .optionsGroup("Options:");
}

const NAMESPACE_FROM = ["-c, --config <file>", "settings file, for its namespace and its other syncs"] as const;
const SELECTOR = ["-l, --selector <labels>", "only syncs with these labels, such as team=shop"] as const;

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
      await (await import("./run.ts")).run(flags);
    });

  withCluster(withSettings(setpoint.command("sync")))
    .description("sync once and exit: 0 if every sync is Synced, else 1")
    .argument("[names...]", "syncs of the settings file (default: all)")
    .option("--wait", "also wait until every object is healthy")
    .option("--timeout <duration>", "how long to wait in all, such as 10m")
    .action(async (names: string[], flags: Flags) => (await import("./sync.ts")).sync(names, flags));

  withCluster(withSettings(setpoint.command("render")))
    .description(
      "print the objects that a sync would apply; needs a cluster only for Secrets and ConfigMaps in the settings",
    )
    .argument("[name]", "a sync of the settings, or one that they lead to (default: all)")
    .option("--show-secrets", "print decrypted and substituted secret values")
    .action(async (name: string | undefined, flags: Flags) => (await import("./render.ts")).render(name, flags));

  withCluster(setpoint.command("remove").option(...NAMESPACE_FROM))
    .description("retire a sync: leave its objects running with no owner, and delete its status")
    .argument("<name>", "the sync")
    .option("--prune", "delete its objects instead, under the usual guards")
    .option("--approve <heldId>", "with --prune: also delete the held objects that the last attempt listed")
    .option("--no-hooks", "with --prune: run no delete hook")
    .option("--status-only", "for a sync whose cluster is gone: delete its status, and touch no object")
    .action(async (name: string, flags: Flags) => (await import("./remove.ts")).remove(name, flags));
}

export function defineReading(setpoint: Command): void {
  withStatusViews(reading(setpoint.command("status")))
    .description("show all syncs, those that need attention first, or one in detail")
    .argument("[name]", "a sync")
    .option(...SELECTOR)
    .action(async (name: string | undefined, flags: ReadingFlags) => (await import("./status.ts")).status(name, flags));

  reading(setpoint.command("history"))
    .description("show what has changed in a sync: commits, settings, charts, approvals, rollbacks and repairs")
    .argument("<name>", "the sync")
    .option("--revisions", "only the revisions (the default with -o json)")
    .option("--all", "every entry (the default without -o json)")
    .option("--links", "add each commit's page on its forge")
    .action(async (name: string, flags: HistoryFlags) => (await import("./history.ts")).history(name, flags));

  withLogsOptions(withCluster(setpoint.command("logs").option(...NAMESPACE_FROM)))
    .description("print the logs of a sync's pods and hooks, the unhealthy first")
    .action(async (name: string, object: string | undefined, flags: LogsFlags) =>
      (await import("./logs.ts")).logs(name, object, flags),
    );

  withEventsOptions(withCluster(setpoint.command("events").option(...NAMESPACE_FROM)))
    .description("print the Events of a sync's members and their pods, the unhealthy first")
    .action(async (name: string, object: string | undefined, flags: EventsFlags) =>
      (await import("./events.ts")).events(name, object, flags),
    );

  withSettings(setpoint.command("check"))
    .description(
      "list every sync that would run and all that is not honoured, with no cluster: exit 0, 1, or 2 on an error",
    )
    .option("--offline", "read only local repositories, and list the rest as not read")
    .option("--local <folder>", "use this checkout, uncommitted files included, in place of its remotes")
    .option("--mirror <from=to>", "as in the setting `mirrors`; can be repeated", repeated)
    .addOption(new Option("-n, --namespace <name>", 'the agent\'s (default: "setpoint-system")').conflicts("config"))
    .addOption(new Option("-o, --output <format>", "how to print it").choices(["text", "json"]))
    .action(async (flags: CheckFlags) => (await import("./check.ts")).check(flags));

  withCluster(withSettings(setpoint.command("diff")))
    .description("show what a sync would do, and write nothing: exit 0 if the same, 1 if it differs, 2 on an error")
    .argument("[name]", "a sync, shown with those that it declares (default: all)")
    .addHelpText("after", "\nWith neither --config nor --repo, it reads the agent's settings from the cluster.")
    .option("--local <folder>", "use this checkout, uncommitted files included, in place of the repository")
    .option("--base <ref>", "compare with the render of this ref, and not with the cluster")
    .addOption(
      new Option("--from <revision>", "compare two revisions: COMMIT, COMMIT/SETTINGS or SETTINGS").conflicts([
        "local",
        "base",
      ]),
    )
    .option("--to <revision>", "with --from (default: the one in the cluster)")
    .addOption(new Option("-o, --output <format>", "how to print it").choices(["text", "markdown", "json"]))
    .action(async (name: string | undefined, flags: DiffFlags) => (await import("./diff.ts")).diff(name, flags));

  withCluster(withSettings(setpoint.command("ui")))
    .description("serve a live page of all syncs on this machine; with their settings it shows full diffs")
    .option("--port <number>", "on 127.0.0.1 (default: any free one)", parsePort)
    .action(async (flags: UiFlags) => (await import("./ui.ts")).ui(flags));
}

function reading(command: Command): Command {
  return withCluster(command.option(...NAMESPACE_FROM))
    .option("-w, --watch", "keep showing changes")
    .addOption(new Option("-o, --output <format>").choices(["text", "json"]).default("text"));
}

function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("Give a number up to 65535.");
  return Number(text);
}

const load = (): Promise<typeof import("./requests.ts")> => import("./requests.ts");
const SETTINGS = [
  "--settings <id>",
  'with these settings from its history, or "current" for the declared ones',
] as const;
const YES = ["-y, --yes", "do not ask before objects are deleted"] as const;

function steering(command: Command): Command {
  withCluster(command.option(...NAMESPACE_FROM));
  return command.option("--timeout <duration>", "how long to wait for the agent's answer", "5m");
}

function forMany(setpoint: Command, action: BulkAction): Command {
  return steering(setpoint.command(action))
    .argument("[names...]", "the syncs")
    .option("--all", "every sync of the namespace")
    .option(...SELECTOR)
    .action(async (names: string[], flags: SteeringFlags) => (await load()).steerMany(action, names, flags));
}

export function defineSteering(setpoint: Command): void {
  forMany(setpoint, "resync").description("fetch, render and apply everything afresh, now");
  forMany(setpoint, "suspend")
    .description("stop applying commits and repairing drift")
    .option("--reason <text>", "shown in the status")
    .option("--for <duration>", "resume by itself after this long, such as 2h");
  forMany(setpoint, "resume").description("end a suspension");

  steering(setpoint.command("pin"))
    .description("hold a sync at one commit and its settings; drift is still repaired")
    .argument("<name>", "the sync")
    .argument("[commit]", "a full or short id (default: the commit that is applied)")
    .option(...SETTINGS)
    .option(...YES)
    .action(async (name: string, commit: string | undefined, flags: SteeringFlags) =>
      (await load()).pin(name, commit, flags),
    );
  forMany(setpoint, "unpin").description("follow the ref and the declared settings again, after a pin or a rollback");

  steering(setpoint.command("rollback"))
    .description("pin the last earlier commit and settings that were Synced and Healthy")
    .argument("<name>", "the sync")
    .option("--to <commit>", "this commit instead")
    .option("--until-change", "end the pin at the next revision that changes the output")
    .option(...SETTINGS)
    .option(...YES)
    .action(async (name: string, flags: SteeringFlags) => (await load()).rollback(name, flags));

  steering(setpoint.command("promote"))
    .description("have a later stage or step take a revision now, past its soak and its other gates")
    .argument("<name>", "the sync that is to take it")
    .argument("[commit]", "a full or short id (default: what its earlier stage has now)")
    .option(...YES)
    .action(async (name: string, commit: string | undefined, flags: SteeringFlags) =>
      (await load()).promote(name, commit, flags),
    );

  steering(setpoint.command("approve"))
    .description("apply a sync's pending plan, delete its held prunes, or let in the manifests beside its chart")
    .argument("<name>", "the sync")
    .option("--id <id>", "approve only if this is still the plan, or the set of held prunes")
    .option("-y, --yes", "approve whatever waits now, without asking")
    .action(async (name: string, flags: SteeringFlags) => (await load()).approve(name, flags));
}

const EXAMPLES = `
Examples:
  setpoint install --image registry.example/setpoint:1 --repo https://git.example/team/fleet.git \\
    --path clusters/prod --token-env GIT_TOKEN --secrets include | kubectl apply --server-side -f -
  setpoint install --image registry.example/setpoint:1 --repo https://git.example/team/fleet.git \\
    --path clusters/prod --token-env GIT_TOKEN > clusters/prod/setpoint.yaml`;

export function defineInstall(setpoint: Command): void {
  const command = setpoint
    .command("install")
    .description("print the manifests that run the agent in a cluster; needs no cluster")
    .optionsGroup("The first sync:");
  for (const option of syncOptions()) {
    option.description = option.description.replace(", or a local path", "");
    command.addOption(option.makeOptionMandatory(option.long === "--repo"));
  }
  command
    .option("--interval <duration>", "how often to poll (default: 15s)")
    .option("--no-check", "do not first read the repository and path")
    .optionsGroup("The agent:")
    .requiredOption("--image <reference>", "the image that you built from the Dockerfile", parseImage)
    .option("-n, --namespace <name>", 'where it runs (default: "setpoint-system")')
    .option("--one-namespace", "give it rights in that existing namespace only, and deploy there")
    .option("--replicas <number>", "one leads, and the others stand by", parseReplicas, 2);
  withCredentials(command)
    .optionsGroup("Options:")
    .addHelpText("after", EXAMPLES)
    .action(async (flags: InstallFlags) => (await import("./install.ts")).install(flags));
}

function withCredentials(command: Command): Command {
  command.optionsGroup("Credentials:").option("--username <name>", "goes with the token");
  for (const { name, what } of CREDENTIALS) {
    const file = new Option(`--${name}-file <file>`, what);
    const variable = new Option(`--${name}-env <variable>`, "the same, from the environment");
    command.addOption(file).addOption(variable.conflicts(file.attributeName()));
  }
  const secrets = new Option("--secrets <mode>", "whether to print the Secrets that hold them");
  return command.addOption(secrets.choices(["omit", "include", "only"]).default("omit"));
}

function parseImage(text: string): string {
  if (/^[a-z\d[][\w.:/[\]-]*(@\w+:[\da-f]{32,})?$/i.test(text) && !/:\/\/|[:/]$/.test(text)) return text;
  throw new InvalidArgumentError("Give a reference such as registry.example/setpoint:1.");
}

function parseReplicas(text: string): number {
  if (/^[1-9]\d?$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number from 1 to 99.");
}
