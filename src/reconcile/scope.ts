import type { Withheld } from "../apply/writer.ts";
import { refuseIfTooWide } from "../applyset/marks.ts";
import { listFailureOf, type ListFailures } from "../applyset/observe.ts";
import { withHooks, type DesiredSet } from "../desired/desired.ts";
import type { Call } from "../kube/client.ts";
import type { Commit } from "../model/source.ts";
import { isProven } from "../objects/hash.ts";
import { joinScopes, scopeOf } from "../objects/placement.ts";
import { releasesOf } from "../prune/accidental-removal.ts";
import { driftSettingsHash, scopeSettingsOf } from "../settings/digests.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { trimLedger } from "../state/record.ts";
import type { StateStore } from "../state/store.ts";
import type { MemberSet } from "../target/member-set.ts";
import { mayHoldBack, type PlacedCommit } from "./revision.ts";

/** Completes a record that may not show every member, as after the loss of the status ConfigMap. */
export async function findLostMembers(
  set: MemberSet,
  store: StateStore,
  extraNamespaces: readonly string[],
  sinceMs: number,
): Promise<void> {
  const found = await set.search(store.state.record, extraNamespaces, sinceMs);
  if (found) store.dispatch({ type: "MembersFound", found });
}

/** Adds the commit's kinds and namespaces to the scope. Answers with what could not be listed of old and new. */
export async function widenScope(
  set: MemberSet,
  store: StateStore,
  desired: DesiredSet,
  isResync: boolean,
): Promise<ListFailures> {
  const { scope } = store.state.record;
  if (isResync) set.members.distrust(scope.kinds);
  const all = [...withHooks(desired).values()];
  const widest = joinScopes(scope, scopeOf(all));
  refuseIfTooWide(widest);
  const unlisted = await set.observe(widest);
  // A misspelt namespace in the scope could never be seen to be empty, and so would never leave it.
  store.dispatch({ type: "ScopeWidened", scope: scopeOf(all.filter((it) => !listFailureOf(unlisted, it))) });

  // Where the search has failed, a member that was held under a lost record would pass for an ordinary stale one.
  const { unsearched } = store.state.record;
  if (unsearched.length === 0) return unlisted;
  const listed = set.members.index.of(set.setId);
  const members = listed.filter((live) => unsearched.includes(live.group) && isProven(set.setId, live));
  store.dispatch({ type: "MembersFound", found: { members, unsearched } });
  return unlisted;
}

/** Comes before the first write, so that a crash cannot leave a member where no one would look, or hide which settings took it in. */
export async function saveScope(settings: SyncSettings, store: StateStore, commit: Commit, call: Call): Promise<void> {
  store.dispatch({ type: "WritesBegun", scopeSettings: scopeSettingsOf(settings) });
  // The next leader may find the gate shut, and would then put back the revision that is on record.
  const hasPassedGate = store.state.progress.isEntryDue && mayHoldBack(settings);
  // Guard: the first write waits until the scope is saved.
  if (store.isScopeSaved && !hasPassedGate) return;
  // A new writer of a commit that is already there has no rollout to show.
  const { revision, revisionSettings, attemptedSettings } = store.state.progress;
  if (commit.id !== revision || attemptedSettings !== revisionSettings)
    store.dispatch({ type: "RolloutBegun", commit });
  await store.checkpoint("BeforeFirstWrite", call);
}

/** Makes the state that of a new commit. */
export function recordEnforced(
  settings: SyncSettings,
  store: StateStore,
  { commit, rendered, desired }: PlacedCommit,
  withheld: Withheld,
): void {
  const { ledger, releases, driftRules: before } = store.state.record;
  const driftRules = driftSettingsHash(settings);
  const applied = ledger.size;
  trimLedger(ledger, desired, withheld);
  // What passed under other rules has to be looked at again.
  if (driftRules !== before) for (const tag of ledger.keys()) ledger.set(tag, 0);
  const { protectKinds, pruneLimit } = settings;
  const changes = {
    enforcedCommit: commit.id,
    releases: releasesOf(releases, rendered),
    protectKinds,
    pruneLimit,
    driftRules,
  };
  store.dispatch({ type: "CommitEnforced", declared: desired, hasRetired: ledger.size < applied, ...changes });
}
