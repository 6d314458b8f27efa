import { noop } from "es-toolkit";
import type { Manager } from "../controller/manager.ts";
import type { Sync } from "../controller/sync.ts";
import type { Revision } from "../model/revision.ts";
import { changedKeys, outputOf } from "../settings/output.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { Sources } from "../source/source.ts";
import type { Plan } from "../state/plan.ts";
import { DryRun } from "./dry-run.ts";
import type { Finding } from "./finding.ts";
import { pastOf } from "./past.ts";
import { present } from "./present.ts";
import { failedDiff, printableCommit } from "./result.ts";

/** What a rollback of a running sync to this revision would do. */
export async function previewRevision(
  manager: Manager,
  running: Sync,
  revision: Revision,
  signal: AbortSignal,
): Promise<Plan> {
  try {
    const [{ settings, ...plan }, passedOver] = await Promise.all([
      planOnCopy(manager, running, revision.commit, revision, signal),
      running.gates.against(revision.commit, signal),
    ]);
    const changedSettings = changedKeys(outputOf(running.revisions.inForce.settings), outputOf(settings));
    return { ...plan, changedSettings, passedOver, objects: plan.objects.filter(({ action }) => action !== "hook") };
  } catch (error) {
    signal.throwIfAborted();
    return failedDiff(running.settings.name, error);
  }
}

/** What a pass would do at this commit, with the settings that are in force. Throws what that pass would fail with. */
export async function planCommit(
  manager: Manager,
  running: Sync,
  commitId: string,
  signal: AbortSignal,
): Promise<Plan> {
  const { followed } = running.revisions;
  const at = followed?.settings === undefined ? undefined : followed;
  const { settings, ...plan } = await planOnCopy(manager, running, commitId, at, signal);
  const last = await running.store.recipes.last().catch(noop);
  return { ...plan, changedSettings: last ? changedKeys(last.output, outputOf(settings)) : undefined };
}

/** It works on a copy of the sync, and so disturbs nothing. */
async function planOnCopy(
  manager: Manager,
  running: Sync,
  commitId: string,
  at: Revision | undefined,
  signal: AbortSignal,
): Promise<Plan & { readonly settings: SyncSettings }> {
  // With inputs of its own, the shared repository would read its credentials through the copy, which is soon closed.
  const { cacheDir, agentOnly } = manager.sources;
  const sourceOf: Sources["sourceOf"] = (it) => manager.sources.sourceOf(it, running.renders.ref.inputs);
  const sources = { cacheDir, agentOnly, sourceOf };
  const { cluster, directory } = manager;
  const dryRun = new DryRun({ cluster, sources, directory, settings: manager.fleet().settings }, manager.board);
  try {
    const sync = await dryRun.open(running.settings, { at });
    const { loaded, desired, findings, errors, unchanged } = await dryRun.predict(sync, commitId, signal);
    const { commit, rendered } = loaded;
    const names = findings.map((it) => ({ ...inTheEnd(it), before: undefined, after: undefined }));
    const objects = present(names, rendered.manifests, await pastOf(sync, rendered, desired));
    const { settings } = sync;
    return { settings, commit: printableCommit(commit), charts: rendered.charts, errors, objects, unchanged };
  } finally {
    dryRun.manager.close();
  }
}

/** What holds such a prune will pass, so it is a deletion that the person has to agree to now. */
function inTheEnd(finding: Finding): Finding {
  return finding.isPassing ? { ...finding, action: "prune", reason: `later, since ${finding.reason}` } : finding;
}
