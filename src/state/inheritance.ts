import { tagOf } from "../model/digest.ts";
import { joinScopes } from "../objects/placement.ts";
import type { ScopeSettings } from "../settings/digests.ts";
import type { SetRecord } from "./record.ts";
import type { Progress } from "./report.ts";

/** What a sync takes over from itself under its former name. */
export interface Inheritance {
  readonly sync: string;
  readonly record: SetRecord;
  readonly progress: Pick<
    Progress,
    "history" | "journal" | "drift" | "attemptedSettings" | "revisionSettings" | "release" | "proof" | "promotion"
  >;
  /** For each member and each declared object, its hash under the former name and under the new. */
  readonly hashes: readonly (readonly [before: string, after: string])[];
  readonly scopeSettings: ScopeSettings;
  /** Set if the new settings render to just what was applied, so that no gate has anything to hold back. */
  readonly renderSettings: string | undefined;
  /** Set if that holds for a newer commit, which has only moved its folder. */
  readonly enforcedCommit: string | undefined;
  readonly releaseName: string | undefined;
}

/** What the rename's commit has dropped is then judged as in any other, and earlier holds last. */
export function inherited(own: SetRecord, { sync, record, hashes, ...now }: Inheritance): SetRecord {
  const tags = new Map(hashes.map(([before, after]) => [tagOf(before), tagOf(after)]));
  const renewed = (all: Iterable<number>): number[] => [...all].flatMap((tag) => tags.get(tag) ?? []);
  const left = [...(own.left ?? []), ...(record.left ?? []).map((it) => ({ ...it, sync: it.sync ?? sync }))];
  return {
    ...record,
    left: left.length > 0 ? left : undefined,
    cluster: own.cluster,
    tenancy: own.tenancy,
    scope: joinScopes(own.scope, record.scope),
    // The new marks have changed every stamp.
    ledger: new Map([...own.ledger, ...renewed(record.ledger.keys()).map((tag) => [tag, 0] as const)]),
    failedJobs: renewed(record.failedJobs ?? []),
    holds: { tags: new Set([...own.holds.tags, ...record.holds.tags]), because: record.holds.because },
    unsearched: [...new Set([...own.unsearched, ...record.unsearched])],
    scopeSettings: now.scopeSettings,
    renderSettings: now.renderSettings ?? record.renderSettings,
    enforcedCommit: now.enforcedCommit ?? record.enforcedCommit,
    releaseName: now.releaseName,
  };
}
