import { randomUUID } from "node:crypto";
import { versionOf } from "../kube/api.ts";
import { hasCode } from "../kube/errors.ts";
import { isNewer } from "../kube/feed.ts";
import { messageOf, SyncError } from "../model/errors.ts";
import { ANNOTATION } from "../model/names.ts";
import type { Revision } from "../model/revision.ts";
import type { Board } from "./board.ts";
import { requestFor, type Preview } from "./preview.ts";
import { describeRefusal } from "./rights.ts";
import type { SyncView } from "./view.ts";

/** Null removes one. */
export type Annotations = Readonly<Record<string, string | null>>;

export function hasAgent({ agent, report }: SyncView): boolean {
  return (agent.state === "alive" || agent.state === "unknown") && report.activity !== "orphaned";
}

/** Another command's later request may replace ours. Its answer serves both. */
export function isRefreshed({ report, controls }: SyncView): boolean {
  return report.lastRefresh === controls.refresh;
}

/** Sets the annotations, and waits for the end of the agent's next pass, or until there is no agent. */
export function askForPass(board: Board, name: string, wanted: Annotations, signal: AbortSignal): Promise<SyncView> {
  return exchange(board, name, { ...wanted, [ANNOTATION.refresh]: randomUUID() }, isRefreshed, signal);
}

/** Has the agent plan a revision, or `TIP`, without applying it. Undefined if there is no agent. */
export async function askForPreview(
  board: Board,
  name: string,
  revision: Revision,
  signal: AbortSignal,
): Promise<Preview | undefined> {
  const request = requestFor(revision, randomUUID().slice(0, 8));
  const isAnswered = ({ preview, previewRequest }: SyncView): boolean =>
    preview?.request === request || preview?.request === previewRequest;
  let view = viewNamed(board, name);
  // Someone else's request may replace ours, which is made again once theirs has been answered.
  while (hasAgent(view) && view.preview?.request !== request)
    view = await exchange(board, name, { [ANNOTATION.preview]: request }, isAnswered, signal);
  return view.preview?.request === request ? view.preview : undefined;
}

export function viewNamed(board: Board, name: string): SyncView {
  const view = board.get(name);
  if (!view) throw new Error(`There is no sync "${name}" in the namespace ${board.namespace}.`);
  return view;
}

async function exchange(
  board: Board,
  name: string,
  annotations: Annotations,
  isAnswered: (view: SyncView) => boolean,
  signal: AbortSignal,
): Promise<SyncView> {
  const version = await annotate(board, name, annotations, signal);
  const look = (): SyncView | undefined => {
    const view = viewNamed(board, name);
    return !isNewer(version, view.version) && (isAnswered(view) || !hasAgent(view)) ? view : undefined;
  };
  return board.until(look, signal).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    const fate = ANNOTATION.preview in annotations ? "Nothing was changed." : "The request is saved, and still stands.";
    const state = board.problem?.message ?? viewNamed(board, name).headline.message;
    throw new Error(`The agent of ${name} has not answered (${messageOf(error)}). ${fate} Last status: ${state}`);
  });
}

export async function annotate(
  board: Board,
  name: string,
  annotations: Annotations,
  signal: AbortSignal,
): Promise<string> {
  const address = board.addressOf(name);
  const call = { signal, metadataOnly: true };
  return board.api.patch(address, { metadata: { annotations } }, undefined, call).then(versionOf, (cause: unknown) => {
    if (!hasCode(cause, 403) || cause.reason !== "Forbidden") throw cause;
    const message = `${describeRefusal(board, name)} Nothing was changed.`;
    throw new SyncError("Forbidden", message, { cause });
  });
}
