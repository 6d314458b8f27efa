// What puts off the retirement of a sync that has gone, until it is certain that Git means it.

import { isEqual } from "es-toolkit";
import type { KnownSync } from "../applyset/parents.ts";
import type { Catalog } from "../catalog/catalog.ts";
import { holdsCopy } from "../catalog/copies.ts";
import type { Problem } from "../catalog/provider.ts";
import type { Asking } from "../claims/question.ts";
import type { Manager } from "../controller/manager.ts";
import { declaredTraits } from "../controller/predecessor.ts";
import { nameOf } from "../kube/api.ts";
import { mayBeRename } from "../settings/renames.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { waitsForDependency } from "../state/report.ts";
import type { SettingsFile } from "./settings-file.ts";

export interface Surroundings {
  readonly manager: Manager;
  readonly catalog: Catalog;
  readonly file: SettingsFile;
}

/** The answer follows the word "while". */
export async function obstacleTo(known: KnownSync, around: Surroundings, asking: Asking): Promise<string | undefined> {
  const { manager, catalog, file } = around;
  const { name, wasDeclaredBy, onRemoval } = known;
  // The problem's own words may be another tenant's, so they stay in the log.
  const problem = file.problem ?? catalog.listing.problems.find((it) => !isOfRunningSync(it, manager) && !isOfCopy(it));
  if (problem) return `the agent reports ${problem.reason}`;

  const lost = catalog.lostClusterOf(wasDeclaredBy);
  // Guard: the agent's own cluster loses nothing when the entry that described it is removed.
  if (lost !== undefined) return `the cluster ${lost} is not declared`;

  const definition = wasDeclaredBy?.type === "definition" ? wasDeclaredBy.name : undefined;
  const isMissing = definition !== undefined && !catalog.settings.definitions?.has(definition);
  // Guard: a sync is not retired while Git may still hold its definition.
  const root = isMissing ? await manager.board.keeperOfDefinition(definition, name, asking) : undefined;
  if (root) return `the sync ${root} may still declare its definition`;

  const unread = onRemoval === "release" ? undefined : await manager.board.possibleSuccessorOf(name, asking);
  if (unread) return `the sync ${unread}, which may declare its objects, cannot be rendered`;
  const heir = await possibleHeirOf(known, manager, asking.signal);
  return heir && `the new sync ${heir} may be this one under another name`;
}

/** The declared syncs that have yet to apply anything. */
export function newcomersIn({ fleet, parents }: Manager): SyncSettings[] {
  return fleet().settings.syncs.filter(({ name }) => !parents.get(name)?.scope.kinds.length);
}

/** A mistake in the definition of a sync that has members of its own hides no rename. What may have moved to it is held. */
function isOfRunningSync({ subject }: Problem, { parents }: Manager): boolean {
  const origin = subject && { type: "definition", name: nameOf(subject) };
  return parents.known.some(({ declaredBy, scope }) => origin && isEqual(declaredBy, origin) && scope.kinds.length > 0);
}

/** What a stopped object could take over is held member by member. */
function isOfCopy({ subject }: Problem): boolean {
  return subject !== undefined && holdsCopy(subject);
}

/** Under its own name a chart has other objects, so what such a sync declares does not tell. */
async function possibleHeirOf(known: KnownSync, manager: Manager, signal: AbortSignal): Promise<string | undefined> {
  if (known.renamedTo !== undefined && manager.fleet().lacks(known.renamedTo) === false) return known.renamedTo;
  const newcomers = newcomersIn(manager);
  const former = newcomers.length > 0 ? await manager.ended.read(known, { signal }) : undefined;
  if (!former) return undefined;
  for (const settings of newcomers.filter((it) => mayBeRename(former.traits, declaredTraits(manager, it)))) {
    // The syncs of a tree share a repository, and one of them may wait for days.
    if (settings.lineage && settings.path !== former.traits.source.path) continue;
    const progress = (await manager.states.read(settings.name))?.progress;
    const isGated = progress && (waitsForDependency(progress) || progress.waiting?.reason === "WindowClosed");
    if (progress?.revision === undefined && (!isGated || former.record.releases)) return settings.name;
  }
  return undefined;
}
