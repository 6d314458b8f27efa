import { batch, computed, effect, signal } from "@preact/signals";
import { createBirpc } from "birpc";
import { debounce } from "es-toolkit";
import ReconnectingSocket from "partysocket/ws";
import { useEffect, useState } from "preact/hooks";
import {
  BEAT_MS,
  SOCKET_PATH,
  TOKEN,
  type Delta,
  type FleetState,
  type TreeState,
  type PageCalls,
  type ClusterInfo,
  type ServerCalls,
  type SyncDetail,
  type SyncRow,
  type TreeNode,
} from "../protocol.ts";
import { messageOf } from "../../model/errors.ts";
import type { PanelState } from "../panel/protocol.ts";
import { params } from "./route.ts";
import { acceptToken, nextToken, refuseToken } from "./token.ts";

/** Of the socket to `setpoint ui`. `refused`: the token is wrong. */
export type ConnectionState = "connecting" | "open" | "silent" | "gone" | "refused";
type Fleet = FleetState & { readonly rows: ReadonlyMap<string, SyncRow>; readonly isLoaded: boolean };
type Tree = TreeState & { readonly nodes: ReadonlyMap<string, TreeNode> };

const NO_TREE: Tree = { nodes: new Map(), isLoaded: false, notes: [] };
const LONGEST_CALL_MS = 600_000;
/** A command that is only busy is given longer before its connection, and with it any answer to come, is given up. */
const SILENCE_MS = { told: 4 * BEAT_MS, givenUp: 12 * BEAT_MS };
const CLOCK_STEP_MS = 10_000;

export const connection = signal<ConnectionState>("connecting");
export const cluster = signal<ClusterInfo | undefined>(undefined);
export const fleet = signal<Fleet>({ rows: new Map(), isLoaded: false, problem: undefined });
export const detail = signal<SyncDetail | undefined>(undefined);
export const tree = signal(NO_TREE);
export const panel = signal<PanelState | undefined>(undefined);
export const viewed = computed(() => params.value.sync);
export const isLive = computed(() => connection.value === "open" && fleet.value.problem === undefined);
/** The cluster's time, coarsely, since every age on the page is drawn again when it moves. */
export const nowMs = signal(Date.now());

const page: PageCalls = {
  beat: (clusterMs) => {
    if (Math.abs(clusterMs - nowMs.value) >= CLOCK_STEP_MS) nowMs.value = clusterMs;
  },
  cluster: (news) => (cluster.value = news),
  fleet: ({ problem, ...delta }) => (fleet.value = { rows: merged(fleet.value.rows, delta), isLoaded: true, problem }),
  detail: (news) => {
    const known = detail.value?.notices ?? [];
    const notices = news.notices.flatMap((it) =>
      typeof it === "string" ? known.filter(({ topic }) => topic === it) : it,
    );
    if (news.row.id === viewed.value) detail.value = { ...news, notices };
  },
  tree: (sync, { isWhole, changed, removed, ...state }) => {
    if (sync === viewed.value)
      tree.value = { ...state, nodes: merged(tree.value.nodes, { isWhole, changed, removed }) };
  },
  panel: (state) => (panel.value = state),
};

/** The token of the last attempt to connect. */
let offered = "";
const queryOf = (token: string): string => new URLSearchParams({ [TOKEN]: token }).toString();
const nextUrl = (): string => `ws://${location.host}${SOCKET_PATH}?${queryOf((offered = nextToken()))}`;
const socket = new ReconnectingSocket(nextUrl, [], {
  startClosed: true,
  minReconnectionDelay: 500,
  maxReconnectionDelay: 3000,
  // An action must not wait in a queue and then run against a cluster that has moved on.
  maxEnqueuedMessages: 0,
});

export const server = createBirpc<ServerCalls, PageCalls>(page, {
  post: (text: string) => socket.send(text),
  on: (hear) => socket.addEventListener("message", ({ data }) => hear(data)),
  serialize: JSON.stringify,
  deserialize: JSON.parse,
  eventNames: ["view", "inspect", "openLogs"],
  timeout: LONGEST_CALL_MS,
});

/** Each new connection has to be told which sync is viewed. */
const timesConnected = signal(0);

export function connect(): void {
  const tellSilence = debounce(() => connection.value === "open" && (connection.value = "silent"), SILENCE_MS.told);
  const giveUp = debounce(() => socket.readyState === socket.OPEN && socket.reconnect(), SILENCE_MS.givenUp);
  const heard = (): void => {
    connection.value = "open";
    tellSilence();
    giveUp();
  };
  socket.addEventListener("open", () => {
    acceptToken(offered);
    heard();
    timesConnected.value++;
  });
  socket.addEventListener("message", heard);
  socket.addEventListener("close", () => void explainLoss(offered));
  socket.reconnect();
  effect(() => {
    if (timesConnected.value === 0) return;
    batch(() => {
      detail.value = undefined;
      tree.value = NO_TREE;
    });
    void server.view(viewed.value ?? null);
  });
}

/** A browser does not tell why a socket failed, so ask over HTTP. */
async function explainLoss(token: string): Promise<void> {
  if (connection.value === "open") connection.value = "gone";
  void server.$rejectPendingCalls(({ reject }) => reject(new Error("The connection to setpoint ui was lost.")));
  const patience = AbortSignal.timeout(SILENCE_MS.told);
  const response = await fetch(`/?${queryOf(token)}`, { method: "HEAD", signal: patience }).catch(() => undefined);
  if (socket.readyState === socket.OPEN) return;
  if (response?.status === 401 && refuseToken(token)) return;
  connection.value = response?.status === 401 ? "refused" : response || patience.aborted ? "silent" : "gone";
}

/** Items that did not change keep their identity, and so are not drawn again. */
function merged<T extends { readonly id: string }>(
  known: ReadonlyMap<string, T>,
  { isWhole, changed, removed }: Delta<T>,
): ReadonlyMap<string, T> {
  const next = new Map(isWhole ? [] : known);
  for (const id of removed) next.delete(id);
  for (const item of changed) next.set(item.id, item);
  return next;
}

interface CallState<T> {
  readonly value?: T;
  readonly error?: string;
  readonly isLoading: boolean;
}

/** Asks again whenever `inputs` change. The last answer stays until the next is in, and a late one is dropped. */
export function useServerCall<T>(ask: () => Promise<T>, inputs: readonly unknown[]): CallState<T> {
  const [state, setState] = useState<CallState<T>>({ isLoading: true });
  useEffect(() => {
    let isWanted = true;
    setState((last) => ({ ...last, isLoading: true }));
    ask().then(
      (value) => isWanted && setState({ value, isLoading: false }),
      (error: unknown) => isWanted && setState({ error: messageOf(error), isLoading: false }),
    );
    return () => (isWanted = false);
  }, inputs);
  return state;
}
