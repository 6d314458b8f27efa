import { clamp, noop } from "es-toolkit";
import pMap from "p-map";
import pTimeout from "p-timeout";
import { isAgentLease, LeaseHolder } from "../applyset/lease-holder.ts";
import { WriterBusy } from "../applyset/parent.ts";
import { fixedFleet } from "../claims/fleet.ts";
import { Controller } from "../controller/controller.ts";
import { Manager } from "../controller/manager.ts";
import type { Sync } from "../controller/sync.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { ANNOTATION } from "../model/names.ts";
import { settingsHash } from "../settings/digests.ts";
import { syncsIn } from "../settings/order.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { Report } from "../state/report.ts";
import { reportIn } from "../status/document.ts";
import { headlineOf } from "../status/headline.ts";
import type { Audience } from "../status/store.ts";
import { agentOf } from "../steer/agents.ts";
import { LONGEST_TIMER_MS } from "../time/waits.ts";
import type { Outside } from "./agent.ts";
import { askAgent } from "./ask-agent.ts";
import { countedSince, type Ending } from "./ending.ts";
import { agentName } from "./identity.ts";
import { withNewApis } from "./new-apis.ts";
import { planner } from "./planner.ts";
import { followAgent, syncUntilDone, type OnceRequest, type ProgressListener, type WaitPolicy } from "./until-done.ts";
import { waitUntil } from "./wait-until.ts";

/** Starting up may have used up a short `--timeout`. */
const LEAST_ANSWER_MS = 2000;

/** For a command that writes and then exits. It lists, and does not watch. */
export function managerOnce(
  outside: Outside,
  writing: readonly string[],
  onChange: Audience["onChange"] = noop,
): Manager {
  const { settings, cluster } = outside;
  const { namespace } = settings;
  const [holder, fleet] = [new LeaseHolder(cluster, namespace, "once", writing), fixedFleet(settings)];
  const names = [...new Set([...writing, ...settings.syncs.map(({ name }) => name)])];
  const agent = settings.file === undefined ? undefined : agentName(settings, settings.file);
  return new Manager(
    { ...outside, namespace, holder, agent, watch: false, fleet: () => fleet, audience: { onChange, onNews: noop } },
    names,
  );
}

/** Runs `work` under the manager's Lease, and closes the manager. */
export async function asWriter<T>(
  manager: Manager,
  onWait: ProgressListener["onWait"],
  signal: AbortSignal,
  work: () => Promise<T>,
  deadlineMs?: number,
): Promise<T> {
  const { holder } = manager;
  try {
    await waitUntil(signal, async () => {
      const other = await holder.take(signal);
      if (other === undefined) return true;
      const rival = `${other}, which holds the Lease ${holder.lease}`;
      refuseIfLate(deadlineMs, rival);
      onWait(`Waiting for ${rival}`);
      return undefined;
    });
    void holder.keep(manager.signal, noop);
    const result = await work();
    await manager.audience.events.flush();
    return result;
  } finally {
    manager.close();
    await holder.release(AbortSignal.timeout(3000)).catch(noop);
  }
}

/** Takes each named sync as far as it will go. The other syncs of the settings are only consulted. */
export async function syncOnce(
  outside: Outside,
  names: readonly string[],
  progress: ProgressListener,
  signal: AbortSignal,
  waitPolicy: WaitPolicy = { needsHealth: false, deadlineMs: undefined },
): Promise<Ending[]> {
  const manager = managerOnce(outside, names, ({ sync, after: { waiting } }) => {
    if (waiting?.reason === "WaitingForHook") progress.onWait(waiting.message, sync);
  });
  const chosen = outside.settings.syncs.filter(({ name }) => names.includes(name));
  const controllers = chosen.map((it) => new Controller(manager, it, planner));
  for (const { sync } of controllers) sync.parent.marks = { [ANNOTATION.syncedBy]: manager.agent };
  // Git and discovery need no Lease, so they start at once.
  const first = controllers.map(({ sync }) => sync).filter(({ settings }) => settings.dependsOn.length === 0);
  void pMap(
    first,
    ({ renders }) =>
      renders.ref
        .head()
        .then((id) => renders.tryLoad(id))
        .catch(noop),
    { concurrency: 8 },
  );
  outside.cluster.discovery.refresh().catch(noop);

  const awaited = awaitedBy(chosen, outside.settings.syncs);
  const batch = new Map<string, { report: Report | undefined } | undefined>(names.map((name) => [name, undefined]));
  const endOne = async (controller: Controller): Promise<Ending> => {
    const { name, readyWhen } = controller.sync.settings;
    const isAwaited = awaited.has(name);
    const needsHealth = waitPolicy.needsHealth || (isAwaited && readyWhen !== "applied");
    const request = { ...waitPolicy, needsHealth, isAwaited, progress, batch, signal };
    const ending = await waitUntil(signal, () => passOrAsk(manager, controller, request)).catch(
      (error: unknown): Ending => ({ name, error: asSyncError(error) }),
    );
    batch.set(name, { report: "report" in ending ? ending.report : undefined });
    return ending;
  };
  const close = (): Promise<unknown> => Promise.all(controllers.map((it) => it.close()));
  const work = (): Promise<Ending[]> => withNewApis(controllers, endOne, signal).finally(close);
  return asWriter(manager, progress.onWait, signal, work, waitPolicy.deadlineMs);
}

/** The syncs that one of the `chosen` waits for, also as parts of a sync which declares or checks them. */
function awaitedBy(chosen: readonly SyncSettings[], all: readonly SyncSettings[]): Set<string> {
  const byName = new Map(all.map((it) => [it.name, it]));
  const awaited = new Set(
    chosen.flatMap(({ name, dependsOn, startAfter = [], promoteFrom = [], step }) => [
      ...syncsIn(dependsOn),
      ...startAfter,
      ...promoteFrom,
      ...(step ? [name] : []),
    ]),
  );
  const ignoresHealth = (name: string): boolean => byName.get(name)?.readyWhen === "applied";
  for (const parent of awaited) {
    const checks = byName.get(parent)?.readyChecks ?? [];
    for (const { name, lineage } of all) {
      const isChecked = checks.some((it) => it.name === lineage?.ref.name);
      if (isChecked || (lineage?.parent === parent && !ignoresHealth(parent))) awaited.add(name);
    }
  }
  return awaited;
}

/** Undefined when another process was writing the sync, and it is to be tried again. */
async function passOrAsk(manager: Manager, controller: Controller, request: OnceRequest): Promise<Ending | undefined> {
  const [{ progress }, { sync }] = [request, controller];
  const { name } = sync.settings;
  try {
    const result = await syncUntilDone(manager, controller, request);
    return { name, report: sync.store.report, result, isByAgent: false };
  } catch (error) {
    if (!(error instanceof WriterBusy)) throw error;
    const isAgent = isAgentLease(error.lease);
    const rival = `another command that is writing ${name}`;
    if (!isAgent) refuseIfLate(request.deadlineMs, rival);
    progress.onWait(isAgent ? `Asking the running agent to sync ${name}` : `Waiting for ${rival}`);
    const before = reportIn(sync.parent.stored);
    const answer = isAgent ? await delegate(manager, sync, error.lease, request) : undefined;
    if (!answer) manager.parents.feed.distrust();
    const report = answer && countedSince(before, await followAgent(manager, sync.settings, answer, request));
    return report && { name, report, result: undefined, isByAgent: true };
  }
}

function refuseIfLate(deadlineMs: number | undefined, rival: string): void {
  if (Date.now() >= (deadlineMs ?? Infinity))
    throw new SyncError("WriterBusy", `--timeout ran out while waiting for ${rival}. Try again once that has ended.`);
}

/** Undefined if the agent stops before it answers. */
async function delegate(
  manager: Manager,
  { settings, parent }: Sync,
  lease: string,
  { deadlineMs, signal }: OnceRequest,
): Promise<Report | undefined> {
  const theirs = reportIn(parent.stored)?.settingsHash;
  if (theirs !== undefined && theirs !== settingsHash(settings)) {
    if ((await agentOf(manager.holder.leases, lease, { signal })).state === "dead") return undefined;
    throw new SyncError(
      "WriterBusy",
      `A running agent has the sync ${settings.name} with different settings. Use the agent's settings, or stop it first.`,
    );
  }
  const { api } = manager.cluster;
  const asking = askAgent(api, manager.namespace, settings.name, AbortSignal.any([signal, manager.signal]));
  const fallback = async (): Promise<never> => {
    const report = reportIn(await api.get(parent.address, { signal }));
    const state = report ? ` ${headlineOf(report, settings.name).message}` : "";
    throw new SyncError("RolloutStalled", `The agent had not finished when --timeout ran out, and goes on.${state}`);
  };
  const milliseconds = clamp((deadlineMs ?? Infinity) - Date.now(), LEAST_ANSWER_MS, LONGEST_TIMER_MS);
  return pTimeout(asking, { milliseconds, fallback });
}
