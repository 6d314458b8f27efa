import pMap from "p-map";
import { isSuspended, pinOf } from "../applyset/marks.ts";
import type { Cluster } from "../kube/cluster.ts";
import { addressOf } from "../kube/discovery.ts";
import { tolerate } from "../kube/errors.ts";
import { MOST_IN_FLIGHT } from "../kube/throttle.ts";
import { HOME } from "../model/cluster.ts";
import { kindId } from "../model/identity.ts";
import type { Revision } from "../model/revision.ts";
import { printable } from "../model/text.ts";
import { hider } from "../secrets/redact.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { SetRecord } from "../state/record.ts";
import { refuseForeign } from "../tree/foreign.ts";
import { SYNCS_AT_ONCE } from "../tree/walk.ts";
import { DryRun, type DryRunPlace, type DryRunSync } from "./dry-run.ts";
import type { Finding } from "./finding.ts";
import { NO_PAST, pastOf } from "./past.ts";
import { blindNotes, present, unmatchedNotes } from "./present.ts";
import { failedDiff, printableCommit, type SyncDiff } from "./result.ts";
import { SEALED, wholeSealOf } from "./seal.ts";
import type { Subject } from "./subject.ts";

export interface DiffOptions {
  /** In place of the pin or the ref. */
  readonly revision?: Revision | undefined;
  readonly subject?: Subject | undefined;
  /** Set if the settings may have been filled in from secrets. */
  readonly isSealed?: boolean | undefined;
}

/** A sync, and the commit to compare it at. */
export interface Opened {
  readonly sync: DryRunSync;
  readonly commitId: string;
  readonly isAtPin: boolean;
  /** Whether that is a working tree. */
  readonly isLocal: boolean;
}

/** What the next pass of each of `syncs` would do. The other syncs of the settings are only consulted. */
export async function diffCluster(
  place: DryRunPlace,
  syncs: readonly SyncSettings[],
  options: DiffOptions,
  signal: AbortSignal,
): Promise<SyncDiff[]> {
  const dryRun = new DryRun(place);
  const diffOne = async (settings: SyncSettings): Promise<SyncDiff> => {
    let seal: ReadonlySet<string> | undefined;
    const diff = await openSync(dryRun, settings, options)
      .then((it) => {
        refuseForeign(place.settings, it.sync.settings);
        if (options.isSealed) seal = wholeSealOf(it.sync.settings);
        return diffOpened(dryRun, it, signal, seal);
      })
      .catch((error: unknown) => failedDiff(settings.name, error));
    return seal ? { ...diff, errors: diff.errors.map(hider(seal)) } : diff;
  };
  return pMap(syncs, diffOne, { concurrency: SYNCS_AT_ONCE, signal }).finally(() => dryRun.manager.close());
}

export async function openSync(
  dryRun: DryRun,
  settings: SyncSettings,
  options: DiffOptions,
  record?: SetRecord,
): Promise<Opened> {
  const { revision, subject } = options;
  const isCheckout = (await subject?.hasCheckout(settings)) ?? false;
  const at = revision ?? (isCheckout && subject?.isNamed ? undefined : "pin");
  const sync = await dryRun.open(settings, { isCheckout, at, record });
  const commitId = await sync.renders.ref.head(sync.at?.commit);
  const isAtPin = !revision && sync.at !== undefined;
  return { sync, commitId, isAtPin, isLocal: subject?.isWorkingTree(commitId) ?? false };
}

export async function diffOpened(
  dryRun: DryRun,
  opened: Opened,
  signal: AbortSignal,
  seal?: ReadonlySet<string>,
): Promise<SyncDiff> {
  const { sync, commitId, isAtPin, isLocal } = opened;
  const prediction = await dryRun.predict(sync, commitId, signal);
  const { loaded, desired, errors, unchanged } = prediction;
  const findings = await pMap(prediction.findings, (it) => withPrunedContent(sync.set.cluster, it, signal), {
    concurrency: MOST_IN_FLIGHT,
  });
  const past = findings.some(({ before }) => before) ? await pastOf(sync, loaded.rendered, desired) : NO_PAST;
  return {
    sync: sync.settings.name,
    commit: isLocal ? undefined : printableCommit(loaded.commit),
    notes: [
      ...notesOn(sync, isAtPin, isLocal).map((it) => printable(it)),
      ...(seal && findings.length > 0 ? [SEALED] : []),
      ...unmatchedNotes(loaded.rendered),
      ...(loaded.rendered.withheld ? ["The manifests beside its chart wait for an approval, and are left out."] : []),
      ...blindNotes(findings.flatMap(({ manifest }) => manifest ?? [])),
    ],
    errors,
    objects: present(findings, loaded.rendered.manifests, past, seal),
    unchanged,
  };
}

/** Adds the content of what would be pruned, where it may be read. */
async function withPrunedContent({ api, discovery }: Cluster, finding: Finding, signal: AbortSignal): Promise<Finding> {
  const kind = finding.action === "prune" && discovery.kind(kindId(finding.ref));
  if (!kind) return finding;
  return { ...finding, before: await api.get(addressOf(kind, finding.ref), { signal }).catch(tolerate(403)) };
}

function notesOn({ settings, parent, isStatusRead, saved }: DryRunSync, isAtPin: boolean, isLocal: boolean): string[] {
  const { controls } = parent;
  const notes = [
    !isStatusRead &&
      `You may not list ConfigMaps in ${parent.address.namespace}, so a pin, a suspension and earlier holds were not checked, and every prune shows as held.`,
    isStatusRead && !parent.stored && "This sync has not run in this cluster yet.",
    saved.record.left &&
      `It has members in another cluster than this, ${saved.record.left.map((it) => it.cluster?.name ?? HOME).join(", ")}. They are not listed here, and nothing is pruned in either until that is approved.`,
    isAtPin &&
      `It is pinned to ${controls.pin}, so this compares that commit${pinOf(controls)?.settings ? " with the pinned settings" : ""}, and not its ref.`,
    !isAtPin && controls.pin && `It is pinned to ${controls.pin}, and stays there until the pin is changed or removed.`,
    isSuspended(controls) && "It is suspended: none of this happens until it is resumed.",
    settings.suspend && "Its settings suspend it: none of this happens until they no longer do.",
    !controls.pin &&
      settings.apply === "manual" &&
      "It has `apply: manual`: a new revision waits until its plan is approved.",
    !controls.pin &&
      !!settings.promoteFrom?.length &&
      `It takes this revision only once that has been Healthy in ${settings.promoteFrom.join(" and ")}${settings.soak ? ` for ${settings.soak}` : ""}.`,
    !controls.pin &&
      settings.step &&
      `It is in step ${settings.step.index} of ${settings.step.of}: a new revision waits for its turn.`,
    isLocal && settings.verify && "A working tree has no signature, so none was checked.",
  ];
  return notes.filter((note) => typeof note === "string");
}
