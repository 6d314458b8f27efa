import type { Revision } from "../model/revision.ts";
import { SUPERSEDED } from "./history.ts";
import type { Report } from "./report.ts";

/** The output settings that a pass works with. */
export interface TriedSettings {
  readonly id: string;
  /** The keys that differ from those of the last revision that was applied in whole. Empty if that is not known. */
  readonly changed?: readonly string[] | undefined;
  /** The commit that brought them, by changing the sync's definition. */
  readonly cameWith?: string | undefined;
}

/** The id of settings that nothing has kept: those that a status of 0.1.0 was last run with, if they have changed since. */
export const UNKNOWN_SETTINGS = "unknown";

/** Entries of the history name no settings until those change for the first time. */
export function withSettings(report: Report, { id, cameWith }: TriedSettings): Report {
  const { attemptedSettings: before, revision } = report;
  if (id === before) return report;
  if (before === undefined) return { ...report, attemptedSettings: id, revisionSettings: revision && id };
  const history = report.history.map((it) => ({ ...it, settings: it.settings ?? before }));
  // A sync may get to a commit before the definition in it. That half of a release is nothing to go back to.
  const whole = cameWith === undefined ? 0 : history.findIndex((it) => !it.revision.includes(cameWith));
  const isHalf = (it: (typeof history)[number], at: number): boolean =>
    at < whole && it.outcome === "Synced" && history.slice(0, whole).every(({ settings }) => settings === before);
  return {
    ...report,
    attemptedSettings: id,
    history: history.map((it, at) => (isHalf(it, at) ? { ...it, outcome: SUPERSEDED } : it)),
  };
}

export function revisionOf(
  { revision, settings }: Pick<Report["history"][number], "revision" | "settings">,
  { attemptedSettings }: Pick<Report, "attemptedSettings">,
): Revision {
  return { commit: revision, settings: settings ?? attemptedSettings };
}

/** The last revision that was applied in whole. */
export function appliedRevision({ revision, revisionSettings }: Report): Revision | undefined {
  return revision === undefined ? undefined : { commit: revision, settings: revisionSettings };
}

export function attemptedRevision(report: Report): Revision | undefined {
  const { attemptedRevision: commit, attemptedSettings: settings } = report;
  return commit === undefined ? undefined : { commit, settings };
}
