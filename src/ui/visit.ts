import { createBirpc } from "birpc";
import { isEqual, pick, throttle } from "es-toolkit";
import type { WebSocket } from "ws";
import * as z from "zod";
import { LocatedTree, locationOf, type Location } from "../inspect/located-tree.ts";
import { asReported } from "../inspect/observation.ts";
import type { Viewer } from "../inspect/viewer-directory.ts";
import { clusterNowMs } from "../kube/clock.ts";
import type { Cluster } from "../kube/cluster.ts";
import { messageOf } from "../model/errors.ts";
import { replacesOriginal, shownRef } from "../model/originals.ts";
import type { SyncView } from "../steer/view.ts";
import { Details } from "./detail.ts";
import type { Forecaster } from "./forecast.ts";
import { nameSchema, pageRequests } from "./page-requests.ts";
import { Panel } from "./panel/panel.ts";
import {
  BEAT_MS,
  type Delta,
  type FleetState,
  type PageCalls,
  type ServerCalls,
  type SyncRow,
  type TreeNode,
  type TreeState,
} from "./protocol.ts";
import { rowOf } from "./row.ts";
import type { SettingsFinder } from "./settings-finder.ts";

interface Backend extends Viewer {
  readonly cluster: Cluster;
  readonly finder: SettingsFinder;
  readonly forecaster: Forecaster;
}

const PACE_MS = 100;
/** A page that reads nothing is dropped, and starts afresh when it wakes. */
const MOST_UNREAD_BYTES = 64 * 1024 * 1024;
/** So is one that answers no ping, as behind a tunnel that has gone silent. */
const LONGEST_SILENCE_MS = 60_000;

/** Remembers what one page was sent, so that it is sent only what differs. */
export class Mirror<T extends { readonly id: string }, Rest> {
  #sent: { readonly items: ReadonlyMap<string, T>; readonly rest: Rest } | undefined;

  constructor(private readonly send: (news: Delta<T> & Rest) => unknown) {}

  show(list: readonly T[], rest: Rest): void {
    const before = this.#sent;
    const items = new Map(list.map((item) => [item.id, item]));
    const changed = list.filter((item) => !isEqual(before?.items.get(item.id), item));
    const removed = [...(before?.items.keys() ?? [])].filter((id) => !items.has(id));
    this.#sent = { items, rest };
    if (changed.length + removed.length > 0 || !isEqual(before?.rest, rest))
      this.send({ isWhole: !before, changed, removed, ...rest });
  }
}

/** One open page. All that it has started, watches included, ends with its socket. */
export function welcome(socket: WebSocket, backend: Backend): void {
  const { board, cluster, forecaster } = backend;
  const life = new AbortController();
  let stopViewing: (() => void) | undefined;
  const panel = new Panel(backend, (state) => page.panel(state), life.signal);
  const page: PageCalls = openChannel(socket, {
    view: (sync) => {
      stopViewing?.();
      stopViewing = sync === null ? undefined : viewSync(nameSchema.parse(sync), backend, page, panel);
    },
    ...panel.calls,
    ...pageRequests(board, forecaster, life.signal),
  });

  const fleet = new Mirror<SyncRow, FleetState>((news) => page.fleet(news));
  const tell = throttle(() => {
    fleet.show(
      board.views.map((it) => rowOf(it, board)),
      { problem: board.problem && pick(board.problem, ["reason", "message"]) },
    );
  }, PACE_MS);
  const stopListening = board.listen(tell);
  page.cluster({ ...cluster.location, namespace: board.namespace });
  keepInTouch(socket, page);
  tell();
  socket.on("error", () => socket.terminate());
  socket.on("close", () => {
    life.abort();
    stopListening();
    stopViewing?.();
  });
}

/** A page cannot see pings, so it gets a message too. */
function keepInTouch(socket: WebSocket, page: PageCalls): void {
  const beat = (): void => {
    page.beat(clusterNowMs());
    socket.ping();
  };
  const beats = setInterval(beat, BEAT_MS);
  const silence = setTimeout(() => socket.terminate(), LONGEST_SILENCE_MS);
  socket.on("pong", () => silence.refresh());
  socket.on("close", () => [beats, silence].forEach(clearTimeout));
  beat();
}

/** Keeps the page told of one sync and its members. Returns the way to stop. */
function viewSync(sync: string, backend: Backend, page: PageCalls, panel: Panel): () => void {
  const { board, cluster } = backend;
  const life = new AbortController();
  const mirror = new Mirror<TreeNode, TreeState>((news) => page.tree(sync, news));
  const flags = { namespace: board.namespace, context: cluster.location.context, kubeconfig: backend.kubeconfig };
  const details = new Details(board, flags);
  let shown: SyncView | undefined;
  let tree: LocatedTree | undefined;
  let location: Location;
  const tell = throttle(() => {
    if (life.signal.aborted) return;
    const view = board.get(sync);
    if (view && view !== shown) page.detail(details.next(view));
    shown = view;
    if (!view || !isEqual(location, locationOf(view))) closeTree();
    location = view && locationOf(view);
    if (view) tree ??= new LocatedTree(backend, cluster, sync, location, tell);
    const { nodes, ...rest } = tree?.snapshot() ?? { nodes: [], notes: [], isLoaded: false };
    mirror.show(asReported(nodes, view).map(asOriginal), rest);
    panel.show(view && { view, cluster: tree?.cluster, nodes, ...rest });
  }, PACE_MS);
  const closeTree = (): void => {
    tree?.close();
    tree = undefined;
  };
  let hadProblem = board.problem !== undefined;
  const stopListening = board.listen(() => {
    // The tree's watches have been through the same outage, and may not know it yet.
    if (hadProblem && !board.problem) closeTree();
    hadProblem = board.problem !== undefined;
    if (!tree || board.get(sync) !== shown) tell();
  });
  tell();
  return () => {
    life.abort();
    stopListening();
    closeTree();
    panel.show(undefined);
  };
}

function asOriginal(node: TreeNode): TreeNode {
  return replacesOriginal(node) ? { ...shownRef(node), summary: "interpreted, and not applied" } : node;
}

function openChannel(socket: WebSocket, calls: ServerCalls): PageCalls {
  const envelope = z.looseObject({ m: z.enum(Object.keys(calls)), a: z.array(z.unknown()) });
  return createBirpc<PageCalls, ServerCalls>(calls, {
    post: (text: string) => (socket.bufferedAmount > MOST_UNREAD_BYTES ? socket.terminate() : socket.send(text)),
    on: (hear) => socket.on("message", hear),
    serialize: (message: { e?: unknown }) =>
      JSON.stringify(message.e === undefined ? message : { ...message, e: messageOf(message.e) }),
    deserialize: (data: Buffer) => envelope.parse(JSON.parse(data.toString())),
    eventNames: ["cluster", "beat", "fleet", "detail", "tree", "panel"],
    onGeneralError: () => {
      socket.terminate();
      return true;
    },
  });
}
