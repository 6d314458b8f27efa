import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Access } from "./access.ts";
import { isMemberWrite } from "./audit.ts";
import type { Cluster } from "./cluster.ts";
import { launch, type Launched, removeDir, scratchDir } from "./processes.ts";
import { toYaml } from "./repo.ts";
import { hasReached, type Status, statusRef, toStatus } from "./status.ts";
import { toolsPath } from "./tools.ts";
import { waitFor, type WaitOptions } from "./wait.ts";

type Settings = Record<string, any>;

export interface SetpointOptions {
  /** Gives the path of the built command. */
  command: () => string;
  access: Access;
  cluster: Cluster;
  user: string;
  /** The agent's own. */
  namespace: string;
  /** What each sync's settings start from. */
  sync: Settings & { name: string };
}

function asAgent(process: Launched) {
  const wholeLines = () => process.stderr().split("\n").slice(0, -1);
  return {
    ...process,
    /** The JSON lines so far, parsed. `stderr()` has everything. */
    logs: (): any[] => wholeLines().flatMap((line) => (line.startsWith("{") ? [JSON.parse(line)] : [])),
    stop: () => process.end("SIGTERM"),
    kill: () => process.end("SIGKILL"),
  };
}

export type Agent = ReturnType<typeof asAgent>;

/** The built command as a user runs it, kept away from the real user's home, cache and kubeconfig. */
export function createSetpoint({ command, access, cluster, user, namespace, sync }: SetpointOptions) {
  const home = scratchDir("home");
  const config = join(home, "setpoint.yaml");
  const cacheDir = join(home, "cache");
  const launched: Launched[] = [];
  const env: NodeJS.ProcessEnv = {
    PATH: toolsPath,
    HOME: home,
    XDG_CACHE_HOME: cacheDir,
    KUBECONFIG: access.kubeconfig(user),
  };

  function spawn(...args: string[]) {
    const child = launch(process.execPath, [command(), ...args], { env, cwd: home });
    launched.push(child);
    return asAgent(child);
  }

  /** Rewrites the settings file. A key set to `undefined` is left out. */
  function configure(overrides: Settings | Settings[] = {}, topLevel: Settings = {}) {
    const complete = (entry: Settings) => ({ ...sync, ...(entry.schedule && { interval: undefined }), ...entry });
    writeFileSync(config, toYaml({ namespace, syncs: [overrides].flat().map(complete), ...topLevel }));
  }

  const status = async (name = sync.name) => toStatus(await cluster.get(statusRef(namespace, name)));
  const output = () => launched.map((child) => child.stdout() + child.stderr()).join("\n");

  function until(what: string, holds: (status: Status) => unknown, name = sync.name, options?: WaitOptions) {
    const probe = () => status(name).then((current) => (holds(current) ? current : undefined));
    const explain = async () =>
      `Status: ${JSON.stringify(await status(name), null, 2).slice(0, 4000)}\nOutput:\n${output().slice(-4000)}`;
    return waitFor(`sync ${name} to ${what}`, probe, { explain, ...options });
  }

  configure();
  return {
    namespace,
    user,
    home,
    cacheDir,
    config,
    /** Changes apply to the processes started afterwards. */
    env,
    configure,
    spawn,
    /** Runs with exactly these arguments. `sync`, `render` and `start` add `--config`. */
    cli: (...args: string[]) => spawn(...args).exited,
    sync: (...args: string[]) => spawn("sync", "--config", config, ...args).exited,
    render: (...args: string[]) => spawn("render", "--config", config, ...args).exited,
    start: async (...args: string[]) => spawn("run", "--config", config, ...args),
    /** All that every process has printed. */
    output,
    status,
    statusRef: (name = sync.name) => statusRef(namespace, name),
    annotate: (annotations: Record<string, string | null>, name = sync.name) =>
      cluster.patch(statusRef(namespace, name), { metadata: { annotations } }),
    until,
    reaches: (commit: string, name?: string, options?: WaitOptions) =>
      until(`reach ${commit}`, (current) => hasReached(current, commit), name, options),
    fails: (commit?: string, name?: string) =>
      until(
        "fail",
        ({ phase, attemptedRevision }) => phase === "Failed" && (!commit || attemptedRevision === commit),
        name,
      ),
    async mark() {
      const requests = access.markAudit(user);
      return { requests, memberWrites: async () => (await requests()).filter((one) => isMemberWrite(one, namespace)) };
    },
    async close() {
      await Promise.all(launched.map((child) => child.end("SIGKILL")));
      await removeDir(home);
    },
  };
}

export type Setpoint = ReturnType<typeof createSetpoint>;
