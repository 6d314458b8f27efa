import { delayOf } from "./notices/delay.ts";
import type { SyncView } from "./view.ts";

/** Why a change to a member would not be noticed now. Undefined while the agent follows them. */
export function whyDriftIsUnseen(view: SyncView): string | undefined {
  const [delay, { revision, history }] = [delayOf(view), view.report];
  if (delay) return `Nothing looks at this sync's members ${delay.meanwhile}. What changes is found ${delay.end}.`;
  return revision === undefined && history.length === 0 ? "Nothing has been applied yet." : undefined;
}
