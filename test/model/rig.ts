import { randomBytes } from "node:crypto";
import { Mutex, range } from "es-toolkit";
import type { Access } from "../harness/access.ts";
import { connectCluster } from "../harness/cluster.ts";
import { startGitServer } from "../harness/git-server.ts";
import { deleteLeftovers } from "../harness/leftovers.ts";
import { launch, type Launched } from "../harness/processes.ts";
import { startProxy } from "../harness/proxy.ts";
import { createSetpoint } from "../harness/setpoint.ts";
import type { Violation } from "./rules.ts";

export interface Venue {
  access: Access & { restartApiServer?: () => Promise<void> };
  command: string;
  /** How many replicas split the syncs. By default one agent runs them all. */
  shards?: number;
  /** Hears of each fault that really took effect. */
  onFault: (kind: string) => void;
}

/** With two more API servers, which take the same credentials. */
export interface FleetVenue extends Venue {
  east: Access;
  west: Access;
}

export const POLL_MS = 200;

/** What every history is played on: an agent behind a proxy, with a Git server and namespaces of its own. */
export async function openRig<V extends Venue>(venue: V) {
  const { access, command, shards = 1 } = venue;
  const home = `model-${randomBytes(4).toString("hex")}`;
  const user = access.claimUser();
  const audited = access.markAudit(user);
  const cluster = connectCluster(access, home);
  const [gitServer, proxy] = await Promise.all([startGitServer(), startProxy(access, user)]);
  const setpoint = createSetpoint({
    command: () => command,
    access,
    cluster,
    user,
    namespace: `${home}-agent`,
    sync: { name: "", targetNamespace: home, interval: `${POLL_MS}ms` },
  });
  setpoint.env.KUBECONFIG = proxy.kubeconfig;

  const replicas: Launched[] = [];
  const killed = new Set<Launched>();
  let kills = 0;
  const startedMs = Date.now();
  const diary: string[] = [];
  const writing = new Mutex();
  const vacant = () => range(shards).filter((at) => !replicas[at]?.isRunning());
  const end = (replica?: Launched) => replica && killed.add(replica) && replica.end("SIGKILL");

  const rig = {
    venue,
    home,
    cluster,
    gitServer,
    proxy,
    /** All through which the agent reaches a cluster. */
    proxies: [proxy],
    setpoint,
    /** For the top level of the settings. */
    sharding: shards > 1 ? { sharding: true, leaseDuration: "4s" } : {},
    audited,
    diary,
    /** The last process that was started in each place. */
    replicas,
    violations: [] as Violation[],
    isUp: () => vacant().length === 0,
    isDown: () => vacant().length === shards,
    /** With no fault that killed it. */
    hasExited: () => replicas.some((it) => !it.isRunning() && !killed.has(it)),
    logs: () => replicas.map((it) => it.stderr()),
    note: (text: string) => void diary.push(`${Date.now() - startedMs} ms: ${text}`),
    fired(kind: string, where = "") {
      rig.note(`FAULT ${kind} ${where}`);
      venue.onFault(kind);
    },
    /** No outside write can come between looking at an object and deleting it. */
    alone: <T>(work: () => Promise<T>) => inTurn(writing, work),
    /** Starts the replicas that do not run. With `fileBlocks` 0 no file can grow, as on a full disk. */
    start(fileBlocks = "") {
      const script = `${fileBlocks && `ulimit -f ${fileBlocks};`} exec "$@"`;
      const args = ["-c", script, "sh", process.execPath, command, "run", "--config", setpoint.config];
      for (const at of vacant()) {
        replicas[at] = launch("sh", args, { env: setpoint.env, cwd: setpoint.home });
        rig.note(`start of replica ${at}`);
      }
    },
    /** Kills one replica. Shards take turns, so it may be the sender of a request or the other. */
    kill: async () => end(replicas[kills++ % shards]),
    killAll: () => Promise.all(replicas.map(async (it) => end(it))),
    /** Runs `history`, closes the rig, and tells what happened. So does an error. */
    async tell(history: () => Promise<void>) {
      try {
        await history();
        return diary;
      } catch (error) {
        const story = [...diary.slice(-120), ...rig.logs().map((log) => `A replica's log:\n${log.slice(-3000)}`)];
        (error as Error).message += `\n${story.join("\n")}`;
        throw error;
      } finally {
        await rig.killAll();
        await deleteLeftovers(cluster, await audited());
        const stopping = [setpoint.close(), gitServer.stop(), ...rig.proxies.map((it) => it.stop())];
        await Promise.all(stopping).finally(cluster.close);
      }
    },
  };
  return rig;
}

export type Rig = Awaited<ReturnType<typeof openRig>>;

export async function inTurn<T>(mutex: Mutex, work: () => Promise<T>) {
  await mutex.acquire();
  return work().finally(() => mutex.release());
}
