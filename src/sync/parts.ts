import type { Sync } from "./sync.ts";

/** What the steps of a pass work with. */
export type SyncParts = Pick<
  Sync,
  | "session"
  | "settings"
  | "charts"
  | "source"
  | "parent"
  | "reporter"
  | "preserved"
  | "applier"
  | "enforcer"
  | "monitor"
  | "healthReporter"
  | "wake"
  | "statusWaker"
>;
