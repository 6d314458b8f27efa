import { isEqual, pick, sortBy } from "es-toolkit";
import type { ClusterListing } from "../model/cluster-facts.ts";
import { SyncError } from "../model/errors.ts";
import type { Lineage } from "../model/interpreted.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { LABEL } from "../model/names.ts";
import { formatSyncOrigin, isGenerated, SETTINGS_FILE, type SyncOrigin } from "../model/sync-origin.ts";
import { DEFINITION_KEY } from "../model/tenancy.ts";
import type { Refused, Settings, SyncSettings } from "../settings/schema.ts";
import { candidatesOfCopies, copyIn, holdsCopy } from "./copies.ts";
import type { Candidate, Problem } from "./provider.ts";

/** A sync that is in force. */
export interface DeclaredSync {
  readonly settings: SyncSettings;
  readonly origin: SyncOrigin;
  /** Why its newest definition is not the one that runs. */
  readonly objection?: SyncError;
  /** The version of the definition that `settings` came from. */
  readonly configMap?: JsonObject | undefined;
}

export interface Broken {
  readonly origin: SyncOrigin;
  /** With `retry`, it only lacks an object that no sync has declared yet. */
  readonly error: SyncError;
  readonly lineage?: Lineage | undefined;
  /** The ApplySet that its definition is a member of. */
  readonly setId?: string | undefined;
  /** What an interpreted object asks for now, if that can be told. */
  readonly onRemoval?: string | undefined;
}

export interface SyncListing {
  readonly syncs: ReadonlyMap<string, DeclaredSync>;
  /** Definitions with no good version to run, by the name of the status that is to say so. */
  readonly broken: ReadonlyMap<string, Broken>;
  readonly refused: readonly Refused[];
  readonly problems: readonly Problem[];
  /** Those that the destinations of Applications were looked for in. */
  readonly clusters?: ClusterListing | undefined;
}

/** As `merge`, with the syncs that the `copies` of interpreted objects declare. Those depend on their roots, which are among the others. */
export function mergeWithCopies(
  file: Settings,
  candidates: readonly Candidate[],
  copies: readonly JsonObject[],
  holders: ReadonlyMap<string, SyncOrigin>,
  running: SyncListing["syncs"],
  clusters: ClusterListing | undefined,
): SyncListing {
  const roots = merge(file.syncs, candidates, holders, running);
  const declared = candidatesOfCopies(copies, (name) => roots.syncs.get(name)?.settings, file, undefined, clusters);
  const all = declared.length > 0 ? merge(file.syncs, [...candidates, ...declared], holders, running) : roots;
  return { ...all, clusters };
}

/** `holders` says what declared each name until now. A name stays with its holder, so that no newcomer takes over a sync. */
export function merge(
  fromFile: readonly SyncSettings[],
  candidates: readonly Candidate[],
  holders: ReadonlyMap<string, SyncOrigin>,
  running: SyncListing["syncs"],
): SyncListing {
  const syncs = new Map<string, DeclaredSync>(fromFile.map((it) => [it.name, { settings: it, origin: SETTINGS_FILE }]));
  const broken = new Map<string, Broken>();
  const problems: Problem[] = [];
  const refused: Refused[] = [];
  const names = new Map(Array.from(holders, ([name, origin]) => [formatSyncOrigin(origin), name]));
  const nameHeldBy = ({ origin }: Candidate): string | undefined => names.get(formatSyncOrigin(origin));
  const ownerOf = (name: string): SyncOrigin | undefined => (syncs.get(name) ?? broken.get(name))?.origin;

  const refuse = (candidate: Candidate, error: SyncError, meant: string | undefined): void => {
    const { origin, configMap } = candidate;
    refused.push({ ...asRefused(candidate), why: error.message });
    const copy = configMap && holdsCopy(configMap) ? copyIn(configMap) : undefined;
    const lineage = copy && {
      ...pick(copy, ["ref", "parent", "root", "above"]),
      unsupported: candidate.unsupported ?? [],
    };
    if (!copy || !error.retry)
      problems.push({
        reason: isGenerated(origin) ? "GeneratorFailed" : "InvalidDefinition",
        message: error.message,
        subject: configMap,
      });
    const name = nameHeldBy(candidate) ?? meant;
    if (!configMap || name === undefined || ownerOf(name) !== undefined) return;
    const lastGood = running.get(name);
    if (lastGood && isEqual(lastGood.origin, origin)) syncs.set(name, { ...lastGood, objection: error });
    else {
      const onRemoval = "error" in candidate ? candidate.onRemoval : undefined;
      const setId = textAt(configMap, "metadata", "labels", LABEL.partOf);
      broken.set(name, { origin, error, lineage, setId, onRemoval });
    }
  };

  const rank = (it: Candidate): number => {
    const isHolder = nameHeldBy(it) !== undefined;
    if ("error" in it) return isHolder ? 0 : 3;
    if (isEqual(holders.get(it.settings.name), it.origin)) return 0;
    return isHolder ? 1 : 2;
  };

  for (const candidate of sortBy(candidates, [rank])) {
    if ("error" in candidate) {
      refuse(candidate, candidate.error, candidate.name);
      continue;
    }
    const { settings, origin, configMap } = candidate;
    const owner = ownerOf(settings.name);
    if (owner === undefined) syncs.set(settings.name, { settings, origin, configMap });
    else refuse(candidate, clash(settings.name, origin, owner), undefined);
  }
  return { syncs, broken, refused, problems };
}

function asRefused(candidate: Candidate): Omit<Refused, "why"> {
  const { origin, configMap } = candidate;
  if (!("error" in candidate)) return { origin, settings: candidate.settings, tenancies: [] };
  const { name, meant: settings, tenancies, unsupported, step } = candidate;
  return { origin, name, text: textAt(configMap, "data", DEFINITION_KEY), settings, tenancies, unsupported, step };
}

function clash(name: string, origin: SyncOrigin, owner: SyncOrigin): SyncError {
  const problem = `The name ${name} of ${formatSyncOrigin(origin)} is taken by ${formatSyncOrigin(owner)}. Give it another.`;
  return new SyncError("InvalidDefinition", problem);
}
