// What Git declares of one object, and how the cluster differs. Nothing else of its sync is looked at in the cluster.

import { withHooks, type DesiredSet } from "../desired/desired.ts";
import type { Desired } from "../model/desired.ts";
import { messageOf } from "../model/errors.ts";
import type { Rendered } from "../model/manifest.ts";
import type { Revision } from "../model/revision.ts";
import type { Commit } from "../model/source.ts";
import { scopeOf } from "../objects/placement.ts";
import { hider } from "../secrets/redact.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { memoryStore } from "../state/memory-store.ts";
import { refuseForeign } from "../tree/foreign.ts";
import { DryRunTarget } from "./dry-run-target.ts";
import { DryRun, type DryRunPlace, type DryRunSync } from "./dry-run.ts";
import { pastOf } from "./past.ts";
import { present, type Past } from "./present.ts";
import { printableCommit, type ObjectDiff } from "./result.ts";
import { wholeSealOf } from "./seal.ts";

/** A sync's output at one revision. It holds secret values. */
export interface Output {
  readonly revision: Revision;
  readonly commit: Commit;
  readonly rendered: Rendered;
  readonly members: DesiredSet;
  /** The members and the hooks. */
  readonly objects: DesiredSet;
  readonly past: Past;
  /** Set if its settings may hold these secrets, and so all its values are to be hidden. */
  readonly seal: ReadonlySet<string> | undefined;
}

export function outputAt(
  place: DryRunPlace,
  settings: SyncSettings,
  revision: Revision,
  isSealed: boolean,
): Promise<Output> {
  return withSync(place, settings, revision, async (sync) => {
    const seal = isSealed ? wholeSealOf(sync.settings) : undefined;
    const { commit, rendered } = await sync.renders.load(revision.commit).catch((error: unknown) => {
      throw seal ? new Error(hider(seal)(messageOf(error))) : error;
    });
    const members = await sync.set.place(sync.settings, rendered);
    const past = await pastOf(sync, rendered, members);
    return { revision, commit: printableCommit(commit), rendered, members, objects: withHooks(members), past, seal };
  });
}

/** What a pass would do to the member. Undefined if nothing. */
export function diffMember(
  place: DryRunPlace,
  settings: SyncSettings,
  { revision, rendered, members, past, seal }: Output,
  member: Desired,
  signal: AbortSignal,
): Promise<ObjectDiff | undefined> {
  return withSync(place, settings, revision, async (sync, dryRun) => {
    const target = new DryRunTarget(sync.settings, sync.set, memoryStore(sync.saved), dryRun);
    const unlisted = await sync.set.observe(scopeOf([member]));
    await (await target.enforce(members, new Map(), { unlisted }, { signal })).apply([member]);
    return present(target.findings, rendered.manifests, past, seal)[0];
  });
}

async function withSync<T>(
  place: DryRunPlace,
  settings: SyncSettings,
  at: Revision,
  work: (sync: DryRunSync, dryRun: DryRun) => Promise<T>,
): Promise<T> {
  const dryRun = new DryRun(place);
  try {
    const sync = await dryRun.open(settings, { at });
    refuseForeign(place.settings, sync.settings);
    return await work(sync, dryRun);
  } finally {
    dryRun.manager.close();
  }
}
