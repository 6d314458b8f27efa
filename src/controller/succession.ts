import { noop } from "es-toolkit";
import { WriterBusy, type Parent } from "../applyset/parent.ts";
import type { KnownSync } from "../applyset/parents.ts";
import type { Call } from "../kube/client.ts";
import { findLostMembers } from "../reconcile/scope.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { isIn } from "../state/move.ts";
import { CATALOG, type Wait } from "../state/wait.ts";
import { StatusStore } from "../status/store.ts";
import type { Destination } from "./destination.ts";
import { isSteered } from "./ended.ts";
import type { Manager } from "./manager.ts";
import { findPredecessor } from "./predecessor.ts";
import { deleteRemoteParent } from "./recorded-cluster.ts";
import { forgetSync } from "./remove.ts";
import { takePlace, type Heir } from "./rename.ts";

/**
 * Has a new sync take the place of the one that it is a rename of, before its first write. Answers with what it has to
 * wait for first, if anything.
 */
export async function succeed(manager: Manager, heir: Heir, call: Call): Promise<Wait | undefined> {
  const { settings, parent, store, renders, target } = heir;
  if (store.state.progress.revision !== undefined) return undefined;
  const sinceMs = performance.now();
  const going = (await goingSyncs(manager, settings, call)).filter(
    // A sync takes the place only of one in its own cluster.
    ({ clusterId }) => clusterId === store.state.record.cluster?.id,
  );
  if (going.length === 0) return undefined;
  // Without its status, a sync that has long been running would pass for new.
  await findLostMembers(target.set, store, [settings.targetNamespace], sinceMs);
  const { record, progress } = store.state;
  const candidates = going.filter(
    ({ name, renamedTo }) =>
      record.scope.kinds.length === 0 || renamedTo === settings.name || progress.errors.some((it) => it.owner === name),
  );
  if (candidates.length === 0) return undefined;

  const commitId = await renders.ref.head(parent.controls.pin);
  const predecessor = await findPredecessor(manager, settings, commitId, candidates, call);
  // A commit that has come meanwhile may be the first that renders.
  if (!predecessor)
    return commitId === (await renders.ref.head(parent.controls.pin)) ? undefined : succeed(manager, heir, call);
  const { name } = predecessor.known;
  const known = manager.parents.get(name);
  if (!known) return succeed(manager, heir, call);
  if (isSteered(known)) {
    const advice = `Run "setpoint ${known.controls.pin === undefined ? "resume" : "unpin"} ${name}"`;
    return waitFor(name, `which is suspended or pinned. ${advice}, and this sync takes its place.`);
  }
  const untilEnded = waitFor(name, "to end. Its definition or its settings are on their way out.");
  if (manager.fleet().lacks(name) !== true || !manager.ended.hasStopped(known)) return untilEnded;
  try {
    const { pin } = parent.controls;
    const isDone = await manager.ended.withStatus(name, (it) => takePlace(manager, heir, predecessor, it, call));
    if (!isDone) return untilEnded;
    // The pin that has come along is for the next pass.
    return parent.controls.pin === pin ? undefined : waitFor(name, "to hand over its rollback.");
  } catch (error) {
    if (error instanceof WriterBusy) return untilEnded;
    throw error;
  }
}

/** This agent's syncs that have ended, or may have, and those whose definitions Git has dropped. */
async function goingSyncs(manager: Manager, heir: SyncSettings, call: Call): Promise<KnownSync[]> {
  const [{ agent, parents, board }, fleet] = [manager, manager.fleet()];
  const dropped = await board.roots.droppedBeside(heir, call.signal);
  const isFree = ({ renamedTo = heir.name }: KnownSync): boolean =>
    renamedTo === heir.name || fleet.lacks(renamedTo) === true;
  return parents.known.filter(
    (it) =>
      agent !== undefined &&
      (it.agent ?? it.syncedBy) === agent &&
      (fleet.lacks(it.name) !== false || dropped.has(it.name)) &&
      isFree(it),
  );
}

function waitFor(former: string, rest: string): Wait {
  const dependencies = { blocking: [CATALOG], behind: [], all: [former, CATALOG] };
  return { reason: "WaitingForSync", message: `Waiting for its former name, ${former}, ${rest}`, dependencies };
}

/** Deletes the status of an ended sync once others have taken all its members. Otherwise it stays an orphan. */
export async function forgetIfEmpty(manager: Manager, name: string, where: Destination, call: Call): Promise<void> {
  const known = manager.parents.get(name);
  if (!known || !manager.ended.has(known)) return;
  const set = manager.ended.membersOf(known, {}, where);
  const forget = async (parent: Parent): Promise<void> => {
    const store = new StatusStore(parent, undefined, manager.audience);
    await store.open(call);
    const { scope, unsearched, left } = store.state.record;
    if (left || !isIn(store.state.record, where.arrival?.cluster)) return;
    const isKnown = parent.stored && unsearched.length === 0 && (await set.observe(scope)).size === 0;
    if (!isKnown || set.stale(scope, new Set()).length > 0) return;
    await deleteRemoteParent(where, name, { ...call, fence: parent.fence });
    await forgetSync(manager, parent, { ...call, fence: parent.fence });
  };
  await manager.ended.withStatus(name, forget).catch(noop);
  set.members.close();
}
