import { memoize } from "es-toolkit";
import { asWriter, managerOnce } from "../agent/once.ts";
import { waitUntil } from "../agent/wait-until.ts";
import { isAgentLease } from "../applyset/lease-holder.ts";
import { Parent, WriterBusy } from "../applyset/parent.ts";
import { deleteLeftoverCopies } from "../catalog/leftover-copies.ts";
import { removeSync } from "../controller/remove.ts";
import { tolerate } from "../kube/errors.ts";
import { ClusterOutage } from "../model/cluster.ts";
import { hasReason, SyncError, UsageError } from "../model/errors.ts";
import { heldIdOf } from "../model/hold.ts";
import { only, type Outcome } from "../model/outcome.ts";
import { listSome, printable } from "../model/text.ts";
import { StatusStore } from "../status/store.ts";
import { agentOf } from "../steer/agents.ts";
import { findSync, syncNamed, syncsIn, typedName } from "../steer/names.ts";
import { optionalSettings, settingsOf, withOutside, type Flags } from "./flags.ts";
import { outcomeLines } from "./results.ts";
import { print, say, sayCluster } from "./terminal.ts";

export async function remove(wanted: string, flags: Flags): Promise<void> {
  if (flags.approve !== undefined && !flags.prune) throw new UsageError("--approve goes with --prune.");
  if (flags.statusOnly && flags.prune) throw new UsageError("--status-only cannot be combined with --prune.");
  const settings = await (flags.config === undefined ? optionalSettings(flags) : settingsOf(flags));
  await withOutside(settings, flags, async (outside, signal) => {
    sayCluster(outside.cluster, settings.namespace);
    // One who may read only this sync's status can still remove it by its own name.
    const known = await syncsIn(outside.cluster.api, settings.namespace, { signal }).catch(tolerate(403));
    const name = wanted.includes("/") ? syncNamed(wanted, known ?? []) : (findSync(wanted, known ?? []) ?? wanted);
    const manager = managerOnce(outside, [name]);
    const parent = new Parent(name, manager);
    const onWait = memoize(say);
    const hooks = { skipsHooks: flags.hooks === false, onWait };
    const removal = {
      prune: flags.prune ?? false,
      approval: flags.approve,
      hooks,
      isStatusOnly: flags.statusOnly === true,
    };
    // Another's Lease is taken only once it has been seen to stand still, however long ago it ran out.
    const outlastIfDead = async (error: unknown): Promise<undefined> => {
      if (error instanceof ClusterOutage || hasReason(error, "ClusterNotFound"))
        throw new SyncError(error.reason, `${error.message} If that cluster is gone for good, add --status-only.`);
      if (!(error instanceof WriterBusy) || !isAgentLease(error.lease)) throw error;
      if ((await agentOf(manager.holder.leases, error.lease, { signal })).state !== "dead")
        throw new SyncError(
          "WriterBusy",
          `A running agent still declares the sync ${name}. Take it out of that agent's settings first.`,
        );
      onWait(`Making sure that the agent of ${name} has stopped`);
    };
    const attempt = async (): ReturnType<typeof removeSync> => {
      await parent.ready();
      const store = new StatusStore(parent, undefined, manager.audience);
      return removeSync(manager, { parent, store }, removal, signal);
    };
    const { outcomes, isDone } = await asWriter(manager, onWait, signal, () =>
      waitUntil(signal, () => attempt().catch(outlastIfDead)),
    );
    if (isDone && known) {
      const others = known.map((it) => it.name).filter((it) => it !== name);
      await deleteLeftoverCopies(outside.cluster.api, settings.namespace, others, { signal });
    }
    print([...outcomeLines(outcomes), isDone ? `Removed the sync ${name}.` : nextStep(name, outcomes)]);
    const children = known?.filter((it) => it.parent === name).map(typedName) ?? [];
    if (isDone && children.length > 0)
      say(printable(`The syncs that it declared are not removed with it: ${listSome(children.toSorted(), 10)}.`, 2000));
    if (!isDone) process.exitCode = 1;
  });
}

function nextStep(name: string, outcomes: readonly Outcome[]): string {
  if (only(outcomes, "failed").some(({ error }) => error.reason === "HookFailed"))
    return `The sync ${name} is not removed yet.`;
  const held = only(outcomes, "held");
  const approval = held.some((it) => it.approvable)
    ? ` with --approve ${heldIdOf(held)} to delete the held ones, or`
    : " later, or";
  return `The sync ${name} still has members. Run this again${approval} without --prune to leave them running.`;
}
