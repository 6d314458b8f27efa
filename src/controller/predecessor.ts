import { noop } from "es-toolkit";
import type { KnownSync } from "../applyset/parents.ts";
import { wouldMatch } from "../catalog/folders.ts";
import type { DesiredSet } from "../desired/desired.ts";
import type { Call } from "../kube/client.ts";
import { onOwnClockMs } from "../kube/clock.ts";
import { tagOf } from "../model/digest.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { keyOf } from "../model/identity.ts";
import type { Live } from "../model/live.ts";
import type { Rendered } from "../model/manifest.ts";
import { PRUNING } from "../model/names.ts";
import { entryAt } from "../model/source.ts";
import { listSome } from "../model/text.ts";
import { contentPartOf } from "../objects/hash.ts";
import type { Charts } from "../render/helm/cluster.ts";
import { scopeSettingsOf, type ScopeSettings } from "../settings/digests.ts";
import {
  isNamedAfterRelease,
  isRename,
  isTwin,
  mayBeRename,
  traitsOf,
  type DeclaredTraits,
} from "../settings/renames.ts";
import type { GeneratorSettings, SyncSettings } from "../settings/schema.ts";
import { isSameRepository } from "../source/git/repo-name.ts";
import { abortable } from "../time/waits.ts";
import { mayInherit, type Former } from "./ended.ts";
import type { Manager } from "./manager.ts";

/** A sync under its former name, with what its new settings give under that name. */
export interface Predecessor extends Former {
  readonly rendered: Rendered;
  readonly desired: DesiredSet;
  /** Those under the former name. */
  readonly charts: Charts | undefined;
  /** Its scope settings, if nothing has changed but its name and the place of its folder. */
  readonly unchangedScope: ScopeSettings;
  /** The commit, if it has only moved the folder of the one that was let in last. */
  readonly movingCommit: string | undefined;
}

interface Trial {
  readonly predecessor: Predecessor;
  readonly isMatch: boolean;
  /** How many of its members would stay just as they are. */
  readonly unchanged: number;
}

/** How long after a sync has gone another may come, and still be given its charts' releases. */
const LONGEST_GAP_MS = 3 * 60_000;

/** Which of the candidates the sync is a rename of, if any. It writes nothing. */
export async function findPredecessor(
  manager: Manager,
  settings: SyncSettings,
  commitId: string,
  candidates: readonly KnownSync[],
  call: Call,
): Promise<Predecessor | undefined> {
  const now = declaredTraits(manager, settings);
  const formers = (await Promise.all(candidates.map((it) => manager.ended.read(it, call))))
    .filter((it) => it !== undefined)
    .filter((it) => it.record.scope.kinds.length > 0 && mayInherit(settings, it) && mayBeRename(it.traits, now));
  const begun = formers.find(({ known }) => known.renamedTo === settings.name);
  if (begun) return (await tryAs(manager, now, begun, commitId, call)).predecessor;

  const recent = formers.filter((it) => !isTooLate(manager, settings, it));
  const twins = recent.filter(({ traits }) => isTwin(traits, now));
  const others = recent.filter(
    (it) => !twins.includes(it) && isSurelyOurs(manager, settings, it) && !hasNewTwin(manager, it),
  );
  for (const group of [twins, others]) {
    const matches: Trial[] = [];
    for (const former of group) {
      const trial = await tryAs(manager, now, former, commitId, call).catch(throwIfPassing);
      if (trial?.isMatch) matches.push(trial);
    }
    const best = matches.filter((it) => matches.every(({ unchanged }) => it.unchanged >= unchanged));
    if (best.length > 1 && best.some(({ predecessor }) => predecessor.rendered.saved)) throw ambiguous(best);
    if (best[0]) return best[0].predecessor;
  }
  return undefined;
}

export function declaredTraits(manager: Manager, settings: SyncSettings): DeclaredTraits {
  return traitsOf(settings, manager.fleet().originOf(settings.name));
}

/** Two installations of a chart can be just alike. One that comes later must not be handed the other's data and passwords. */
function isTooLate({ parents }: Manager, { name, helm }: SyncSettings, { known, record, progress }: Former): boolean {
  if (!record.releases || helm?.releaseName !== undefined || progress.activity !== "orphaned") return false;
  const createdMs = parents.get(name)?.createdMs;
  const cameMs = createdMs === undefined ? Date.now() : onOwnClockMs(createdMs);
  const wentMs = Date.parse(progress.waiting?.since ?? progress.times.changed);
  // Guard: a release that was removed earlier is not inherited.
  return known.onRemoval === PRUNING || cameMs - wentMs > LONGEST_GAP_MS;
}

/** A pipeline may write one settings file anew for each app, so there the lack of a sync is a weak sign that it has ended. */
function isSurelyOurs(manager: Manager, { helm }: SyncSettings, { known, traits: { source } }: Former): boolean {
  const isMadeBy = ({ sample, folders }: GeneratorSettings): boolean =>
    isSameRepository(sample.repo, source.repo) && wouldMatch(source.path, folders);
  return (
    known.agent !== undefined ||
    helm?.releaseName === known.name ||
    (manager.fleet().settings.generators ?? []).some(isMadeBy)
  );
}

/** Whether another sync that has yet to apply anything is the likelier heir. */
function hasNewTwin(manager: Manager, { traits }: Former): boolean {
  return manager
    .fleet()
    .settings.syncs.some(
      (it) => !manager.parents.get(it.name)?.scope.kinds.length && isTwin(traits, declaredTraits(manager, it)),
    );
}

async function tryAs(
  manager: Manager,
  now: DeclaredTraits,
  former: Former,
  commitId: string,
  call: Call,
): Promise<Trial> {
  const { known, progress } = former;
  const record = isNamedAfterRelease(former.record.scopeSettings, now.settings)
    ? { ...former.record, releaseName: now.settings.name }
    : former.record;
  // With no release to keep, the former name would only make its way into a chart that is new.
  const settings = record.releases ? { ...now.settings, name: known.name } : now.settings;
  const moved = { from: progress.source.path, to: settings.path };
  const renders = manager.rendersOf(settings, () => ({ ...record, moved }));
  const set = manager.ended.membersOf(known, settings, manager.destinations.of(settings));
  try {
    const [{ rendered }] = await abortable(
      Promise.all([renders.load(commitId), set.cluster.discovery.refresh().then(() => set.observe(record.scope))]),
      call.signal,
    );
    const desired = await set.place(settings, rendered);
    // The ledger has what its last commit declared, without hooks and what is held.
    const wasDeclared = ({ hash = "" }: Live): boolean => record.ledger.size === 0 || record.ledger.has(tagOf(hash));
    const members = set.stale(record.scope, new Set()).filter(wasDeclared);
    const before = { objects: contentsOf(members), charts: progress.charts ?? [] };
    const after = { objects: contentsOf([...desired.values()]), charts: rendered.charts ?? [] };
    const folderAt = async (id: string, path: string): Promise<string | undefined> =>
      (await entryAt(await renders.ref.source.open(id, call.signal), path))?.id;
    const isLeftBehind = await folderAt(commitId, moved.from);
    const letIn = isLeftBehind ? undefined : record.enforcedCommit;
    const earlier = letIn && (await folderAt(letIn, moved.from).catch(noop));
    const movingCommit = earlier && earlier === (await folderAt(commitId, moved.to)) ? commitId : undefined;
    const unchangedScope = scopeSettingsOf({
      ...settings,
      name: known.name,
      path: isLeftBehind ? moved.to : moved.from,
    });
    return {
      predecessor: {
        ...former,
        record,
        rendered,
        desired,
        charts: record.releases && renders.charts,
        unchangedScope,
        movingCommit,
      },
      isMatch: isRename(former.traits, now, { before, after }),
      unchanged: [...before.objects].filter(([key, content]) => after.objects.get(key) === content).length,
    };
  } finally {
    renders.close();
    set.members.close();
  }
}

function contentsOf(
  objects: readonly Pick<Live, "group" | "kind" | "namespace" | "name" | "hash">[],
): Map<string, string> {
  return new Map(objects.map((it) => [keyOf(it), contentPartOf(it.hash ?? "")]));
}

/** What can never be rendered under another's name is no rename of it. */
function throwIfPassing(error: unknown): undefined {
  if (asSyncError(error).retry) throw error;
  return undefined;
}

function ambiguous(trials: readonly Trial[]): SyncError {
  const names = listSome(
    trials.map(({ predecessor }) => predecessor.known.name),
    4,
  );
  const problem = `This sync may be a rename of any of ${names}. Say which release it is in "helm.releaseName".`;
  return new SyncError("OwnedByOther", problem, { retry: true });
}
