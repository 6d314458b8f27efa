import { uniq } from "es-toolkit";
import pMap from "p-map";
import { transfer } from "../apply/transfer.ts";
import { annotationOf, passingPinOf, pinOf, rollbackMarks } from "../applyset/marks.ts";
import { ObjectHandle } from "../applyset/objects.ts";
import type { Parent } from "../applyset/parent.ts";
import { DeleteHookStore } from "../hooks/deletion-store.ts";
import type { Call } from "../kube/client.ts";
import { MOST_IN_FLIGHT } from "../kube/throttle.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { formatRef, kindId } from "../model/identity.ts";
import type { Live } from "../model/live.ts";
import { ANNOTATION } from "../model/names.ts";
import { hashUnder } from "../objects/hash.ts";
import { findLostMembers } from "../reconcile/scope.ts";
import type { Renders } from "../render/renders.ts";
import { renderSettingsHash } from "../settings/digests.ts";
import { carriedScope } from "../settings/renames.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { EarlierSettings } from "../status/earlier-settings.ts";
import { StatusStore } from "../status/store.ts";
import type { MemberSet } from "../target/member-set.ts";
import { inheritMetadata } from "../target/namespace-metadata.ts";
import type { Destination } from "./destination.ts";
import type { Manager } from "./manager.ts";
import type { Predecessor } from "./predecessor.ts";
import { deleteRemoteParent } from "./recorded-cluster.ts";
import { forgetSync } from "./remove.ts";

/** A sync that may be another under a new name. */
export interface Heir {
  readonly settings: SyncSettings;
  readonly parent: Parent;
  readonly store: StatusStore;
  readonly renders: Renders;
  readonly destination: Destination;
  readonly target: { readonly set: MemberSet };
}

/**
 * Gives the heir the members of its predecessor, and all that is stored of that. False if another has been quicker.
 * The former status is marked first and deleted last, so after a crash this is done again.
 */
export async function takePlace(
  manager: Manager,
  heir: Heir,
  predecessor: Predecessor,
  parent: Parent,
  { signal, fence: ownFence }: Call,
): Promise<boolean> {
  const { settings, store, renders, target } = heir;
  const { known, rendered, desired, charts, unchangedScope, movingCommit } = predecessor;
  const fence = (): void => [parent.fence, ownFence].forEach((it) => it?.());
  const call = { signal, fence };
  const former = new StatusStore(parent, undefined, manager.audience);
  await former.open(call);
  const renamedTo = annotationOf(parent.stored, ANNOTATION.renamedTo) ?? settings.name;
  if (!parent.stored || (renamedTo !== settings.name && renamedTo !== known.renamedTo)) return false;
  // Its removal may have begun while this waited for its turn.
  if (annotationOf(parent.stored, ANNOTATION.onRemoval) !== known.onRemoval) return false;

  const set = manager.ended.membersOf(known, settings, heir.destination);
  await findLostMembers(set, former, [], performance.now());
  parent.marks = { [ANNOTATION.renamedTo]: settings.name };
  await former.checkpoint("BeforeFirstWrite", call);
  const { record, progress } = former.state;
  const [unlisted] = (await set.observe(record.scope)).values();
  if (unlisted) throw unlisted;

  const { setId } = target.set;
  const members = (): Live[] => set.stale(record.scope, new Set());
  const objects = [...desired.values()];
  const kept = rendered.saved && (await charts?.releaseName());
  // Also if the settings spell it out, since a rollback may go back to some that do not.
  const isInUse = kept !== settings.name && kept === (settings.helm?.releaseName ?? kept);
  const isApplied = objects.length >= record.memberCount && objects.every((it) => record.ledger.has(it.hashTag));
  // While a gate holds the new settings back, drift is repaired by the earlier ones.
  const last = await former.recipes.last();
  if (last && !isApplied) await store.recipes.keep(last, () => [], call);
  store.dispatch({
    type: "Inherited",
    sync: known.name,
    record,
    progress,
    hashes: [...objects, ...members()].map(({ hash = "", ...ref }) => [hash, hashUnder(setId, ref, hash)]),
    scopeSettings: carriedScope(record.scopeSettings, unchangedScope, settings),
    renderSettings: isApplied ? renderSettingsHash(settings) : undefined,
    enforcedCommit: isApplied ? movingCommit : undefined,
    releaseName: isInUse ? kept : undefined,
  });
  // A release that has failed stays out under the new name.
  const passing = passingPinOf(parent.controls);
  if (passing && heir.parent.controls.pin === undefined)
    store.changePin(heir.parent.controls, rollbackMarks(pinOf(parent.controls), passing));
  await store.checkpoint("BeforeFirstWrite", call);
  await inheritMetadata(target.set, known.name, record, call);
  await copyEarlierSettings(manager, former, settings.name, call);
  if (record.hasDeleteHooks && progress.source.path === settings.path)
    await copyDeleteHooks(manager, known.name, settings.name, call);
  // Saving it under the former name first keeps the values of whatever the rename's commit drops.
  if (charts && !((await charts.save(rendered, call)) && (await renders.charts?.replace(rendered, call))))
    throw new SyncError("WriterBusy", `The saved output of ${known.name} has changed meanwhile.`, { retry: true });

  const move = (live: Live): Promise<void> => moveMember(set, live, setId, call);
  await pMap(members(), move, { concurrency: MOST_IN_FLIGHT }).finally(() => {
    set.members.close();
    target.set.members.distrust(record.scope.kinds);
  });
  await deleteRemoteParent(heir.destination, known.name, call);
  await forgetSync(manager, parent, call);
  store.announce({
    isWarning: false,
    reason: "Renamed",
    message: `Took the place of ${known.name}, with its members.`,
  });
  return true;
}

async function moveMember(from: MemberSet, live: Live, to: string, call: Call): Promise<void> {
  const kind = from.cluster.discovery.kind(kindId(live));
  if (!kind) return;
  await transfer(new ObjectHandle(from, kind, live, call), live, from.setId, to).catch((cause: unknown) => {
    const { reason, message } = asSyncError(cause);
    // A webhook may quote the Secret.
    const said = live.kind === "Secret" && reason === "ObjectRefused" ? "the server refused." : message;
    throw new SyncError(reason, `Cannot take ${formatRef(live)} over from ${from.sync}: ${said}`, { retry: true });
  });
}

/** So that a rollback reaches back past the rename. */
async function copyEarlierSettings(manager: Manager, former: StatusStore, to: string, call: Call): Promise<void> {
  const { attemptedSettings, history } = former.state.progress;
  const ids = uniq([attemptedSettings, ...history.map((it) => it.settings)]).filter((id) => id !== undefined);
  const found = await pMap(ids, (id) => former.recipes.get(id).catch(unlessLost), { concurrency: 1 });
  const recipes = found.filter((it) => it !== undefined);
  if (recipes.length > 0) await new EarlierSettings(manager.cluster.api, manager.namespace, to).add(recipes, [], call);
}

function unlessLost(error: unknown): undefined {
  if (asSyncError(error).reason !== "SettingsUnavailable") throw error;
  return undefined;
}

/** They are due for a release that the rename's commit drops. */
async function copyDeleteHooks({ cluster, namespace }: Manager, from: string, to: string, call: Call): Promise<void> {
  const saved = await new DeleteHookStore(cluster.api, namespace, from).read(call);
  if (saved) await new DeleteHookStore(cluster.api, namespace, to).write(saved, call);
}
