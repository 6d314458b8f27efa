import { once } from "node:events";
import { existsSync } from "node:fs";
import { uniq, uniqBy } from "es-toolkit";
import type { LogEntry, LogQuery } from "../inspect/log-entry.ts";
import { Logs } from "../inspect/logs.ts";
import { illness } from "../inspect/tree-node.ts";
import { mayHavePods } from "../inspect/tree.ts";
import { isAiling, isTroubled, narrowed, noSuchObject, podsByTrouble, type Placed } from "../inspect/triage.ts";
import { clusterNowMs } from "../kube/clock.ts";
import { tolerate } from "../kube/errors.ts";
import { UsageError } from "../model/errors.ts";
import { formatRef } from "../model/identity.ts";
import { count, listSome, printable } from "../model/text.ts";
import { commandFor } from "../steer/advice.ts";
import { syncsIn, typedName } from "../steer/names.ts";
import { abortable } from "../time/waits.ts";
import type { LogsFlags } from "./inspect-options.ts";
import { sinceMsOf, withInspection, type Inspection, type Sight } from "./inspection.ts";
import { jsonLines, print, say } from "./terminal.ts";
import { LogView } from "./views/log.ts";

const TERMINAL_TAIL = 30;
const MOST_WITHOUT_PODS = 10;

export async function logs(wanted: string, object: string | undefined, flags: LogsFlags): Promise<void> {
  if (flags.config !== undefined && /^[a-z\d-]+$/.test(flags.config) && !existsSync(flags.config))
    throw new UsageError(`There is no settings file "${flags.config}". For a container, give --container.`);
  sinceMsOf(flags);
  const follow = flags.follow ?? flags.watch ?? false;
  // What a person sees last is what stays on the screen. A script, or a search, gets everything.
  const isBrief = process.stdout.isTTY && flags.output === "text" && !flags.all && !flags.grep && !flags.since;
  const chosen = ({ nodes }: Sight): readonly Placed[] => (object === undefined ? nodes : narrowed(nodes, object));

  await withInspection(flags, wanted, { watch: follow, kinds: mayHavePods }, async (inspection) => {
    const sight = await inspection.first((it) => it);
    const nodes = chosen(sight);
    if (object !== undefined && nodes.length === 0 && !sight.isPartial)
      throw noSuchObject(sight.nodes, object, "workload or pod");
    const all = withContainer(podsByTrouble(nodes, clusterNowMs()), flags.container);
    const podless = sight.isPartial ? [] : withoutPods(nodes);
    const isTriage = isBrief && !follow && object === undefined && flags.container === undefined;
    const pods = isTriage ? telling(all, podless.length > 0) : all;
    const events = commandFor(["events", inspection.sync], { ...flags, namespace: inspection.board.namespace });
    for (const member of podless.slice(0, MOST_WITHOUT_PODS)) say(whyNoPod(member));

    const tail = flags.tail ?? (isBrief ? TERMINAL_TAIL : Infinity);
    const query: LogQuery = {
      run: flags.previous ? "previous" : "telling",
      follow,
      container: flags.container,
      tail: tail === Infinity ? undefined : tail,
      sinceMs: sinceMsOf(flags),
      mostStreams: flags.maxStreams,
    };
    const view = new LogView(flags);
    const reader = new Logs(inspection.cluster, query, (entries) => show(entries, view, flags, inspection));
    const cover = (now: readonly Placed[]): Promise<void> => reader.cover(view.introduce(now));
    try {
      await abortable(cover(pods), inspection.signal);
      if (all.length === 0 && !sight.isPartial && podless.length === 0) {
        say(`${object ?? `The sync ${wanted}`} has no pods${follow ? " yet. Waiting for one" : ""}.`);
        if (object === undefined) await sayDeclared(inspection);
      }
      if (pods.length < all.length)
        say(`Left out: ${count(all.length - pods.length, "pod")} with no other trouble. --all shows everything.`);
      if (podless.length > 0 || view.has("NotStarted")) say(`The Events may say more: ${events}`);
      if (follow) await inspection.follow((it) => void cover(podsByTrouble(chosen(it), clusterNowMs())));
      else if (sight.isPartial || view.has("Forbidden") || view.has("Unavailable")) process.exitCode = 1;
    } finally {
      reader.close();
    }
  });
}

async function show(
  entries: readonly LogEntry[],
  view: LogView,
  flags: LogsFlags,
  { signal }: Inspection,
): Promise<void> {
  if (signal.aborted) return;
  const shown = view.sift(entries);
  if (flags.output === "json") print(shown.flatMap((it) => jsonLines(it)));
  else view.print(shown);
  if (process.stdout.writableNeedDrain) await once(process.stdout, "drain", { signal }).catch(() => undefined);
}

/** With Flux's or Argo CD's objects, the pods often belong to the syncs below. */
async function sayDeclared({ board, sync, signal }: Inspection): Promise<void> {
  const syncs = await syncsIn(board.api, board.namespace, { signal }).catch(tolerate(403));
  const declared = (syncs ?? []).filter(({ parent }) => parent === sync).map(typedName);
  if (declared.length > 0) say(printable(`Ask for the logs of a sync that it declares: ${listSome(declared, 10)}.`));
}

function withContainer(pods: readonly Placed[], name: string | undefined): readonly Placed[] {
  if (name === undefined || pods.length === 0) return pods;
  const namesIn = ({ containers = [] }: Placed): string[] => containers.map((it) => it.name);
  const having = pods.filter((it) => namesIn(it).includes(name));
  if (having.length > 0) return having;
  throw new UsageError(`No pod has a container "${name}". There are: ${listSome(uniq(pods.flatMap(namesIn)), 20)}.`);
}

/** If anything ails: one pod for each trouble of a member, with only its troubled containers. */
function telling(pods: readonly Placed[], hasOtherTrouble: boolean): readonly Placed[] {
  const nowMs = clusterNowMs();
  const ailing = pods.filter((it) => isAiling(it, nowMs));
  const current = ailing.filter(({ member }) => illness(member) > 0);
  if (ailing.length === 0 && !hasOtherTrouble) return pods;
  const troubles = uniqBy(
    current.length > 0 || hasOtherTrouble ? current : ailing,
    (it) => `${it.member.id} ${illness(it) > 0 ? it.summary : ""}`,
  );
  return troubles.map((pod) => {
    const troubled = pod.containers?.filter((it) => isTroubled(it, nowMs));
    return troubled?.length ? { ...pod, containers: troubled } : pod;
  });
}

/** The unhealthy members that should have a pod, and have none. */
function withoutPods(nodes: readonly Placed[]): Placed[] {
  const having = new Set(nodes.filter(({ containers }) => containers).map(({ member }) => member.id));
  return nodes.filter((it) => it.parent === undefined && illness(it) > 0 && !having.has(it.id));
}

function whyNoPod(member: Placed): string {
  const name = formatRef(member);
  if (member.isGone)
    return `The hook ${name} failed, and has been deleted, so its log is gone. The delete policy hook-failed does that, and so does ttlSecondsAfterFinished: without them, the next run's log stays.`;
  const cause =
    member.kind === "Job" && member.health === "Degraded"
      ? " A Job deletes its pod at its deadline, and when it fails under restartPolicy: OnFailure."
      : "";
  return printable(`${name} is ${member.health}, and has no pod: ${member.summary.replace(/\.?$/, ".")}${cause}`);
}
