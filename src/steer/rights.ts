import { reviewPatch } from "../kube/reach.ts";
import type { Board } from "./board.ts";

export function describeRefusal(board: Board, name: string): string {
  const address = board.addressOf(name);
  return `You may read ${name} but not steer it. That takes the right to patch the ConfigMap ${address.namespace}/${address.name}.`;
}

/** Why the user may not steer the sync. With no clear no from the API server, the request itself is left to tell. */
export async function refusalToSteer(board: Board, name: string, signal: AbortSignal): Promise<string | undefined> {
  const subject = { resource: "configmaps", namespace: board.namespace, name: board.addressOf(name).name };
  const isAllowed = await reviewPatch(board.api, subject, { signal, timeoutMs: 5000 }).catch(() => true);
  return isAllowed ? undefined : describeRefusal(board, name);
}
