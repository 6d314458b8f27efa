import { groupBy, omit, sortBy, uniq } from "es-toolkit";
import { Events, type EventsState, type ObjectEvent } from "../inspect/events.ts";
import { readHiding } from "../inspect/hiding.ts";
import { illness } from "../inspect/tree-node.ts";
import { narrowed, noSuchObject, type Placed } from "../inspect/triage.ts";
import type { Cluster } from "../kube/cluster.ts";
import { formatRef } from "../model/identity.ts";
import { count, printable } from "../model/text.ts";
import { HIDDEN } from "../secrets/redact.ts";
import { changedOnly } from "./follow.ts";
import type { EventsFlags } from "./inspect-options.ts";
import { sinceMsOf, withInspection, type Inspection, type Sight } from "./inspection.ts";
import { jsonLines, print, say } from "./terminal.ts";
import { relative, tabulate, type Column } from "./views/layout.ts";

interface Reading extends EventsState {
  readonly sight: Sight;
  readonly nodes: readonly Placed[];
}

/** An Event, and the member that its object is or descends from. */
interface Row extends ObjectEvent {
  readonly member: Placed["member"];
}

export async function events(wanted: string, object: string | undefined, flags: EventsFlags): Promise<void> {
  sinceMsOf(flags);
  const watch = flags.watch ?? flags.follow ?? false;
  await withInspection(flags, wanted, { watch }, async (inspection) => {
    let open: { readonly cluster: Cluster; readonly events: Events } | undefined;
    const read = (sight: Sight): Reading | undefined => {
      if (open?.cluster !== sight.cluster) {
        open?.events.close();
        open = { cluster: sight.cluster, events: new Events(sight.cluster, inspection.wake) };
      }
      const nodes = object === undefined ? sight.nodes : narrowed(sight.nodes, object);
      const state = open.events.snapshot(nodes);
      return state.isLoaded ? { ...state, sight, nodes } : undefined;
    };
    try {
      const first = await inspection.first(read);
      if (object !== undefined && first.nodes.length === 0 && !first.sight.isPartial)
        throw noSuchObject(first.sight.nodes, object, "member or pod");
      const tell = teller(inspection, { ...flags, watch }, object !== undefined);
      await tell(first);
      if (watch) await inspection.follow((sight) => tell(read(sight)));
      else if (first.sight.isPartial || first.notes.length > 0) process.exitCode = 1;
    } finally {
      open?.events.close();
    }
  });
}

/** Prints what is new in each reading: at first by member, the least healthy first, and then by time. */
function teller(inspection: Inspection, flags: EventsFlags, isNarrowed: boolean): (reading?: Reading) => Promise<void> {
  const sinceMs = sinceMsOf(flags) ?? 0;
  const [isJson, isTerminal] = [flags.output === "json", process.stdout.isTTY];
  const isBrief = isTerminal && !isJson && !isNarrowed && !flags.all && !flags.grep && !flags.since;
  const isAsked = ({ type, last }: ObjectEvent): boolean =>
    (!flags.warnings || type === "Warning") && Date.parse(last) >= sinceMs;
  const matches = ({ reason, object, message }: Row): boolean =>
    flags.grep?.test(`${reason} ${formatRef(object)} ${message}`) ?? true;
  const newNotes = changedOnly<string>(String, String);
  const told = new Map<string, string>();
  let [isFirst, hasTitles, hasExplained] = [true, false, false];

  return async (reading) => {
    if (!reading) return;
    const { events: all, nodes, notes } = reading;
    for (const note of newNotes([...notes])) say(printable(note));
    const news = all.filter((it) => isAsked(it) && told.get(it.id) !== `${it.count} ${it.last}`);
    const hidden = await withSecretsHidden(rowsOf(news, nodes), inspection, reading.sight.cluster, flags).catch(
      // The next change tries again.
      (error: unknown) => (isFirst ? Promise.reject(error) : undefined),
    );
    if (!hidden) return;
    for (const it of news) remember(told, it);
    const found = (isFirst ? byMember(hidden, nodes) : hidden).filter(matches);
    const isTriage = isFirst && isBrief && found.some(({ member }) => illness(member) > 0);
    const rows = isTriage ? found.filter(({ member, type }) => illness(member) > 0 || type === "Warning") : found;

    if (isJson) print(flags.watch ? rows.flatMap((it) => jsonLines(asJson(it))) : jsonLines(rows.map(asJson), 2));
    else if (rows.length > 0) {
      const isRelative = isTerminal && !flags.timestamps && !flags.watch;
      print(tabulate(rows, columnsOf(isRelative), Infinity).slice(hasTitles ? 1 : 0));
      hasTitles = true;
    } else if (isFirst && notes.length === 0)
      say(all.length > 0 ? "No Event matches." : "There are no Events. A cluster usually keeps them for an hour.");
    if (rows.length < found.length)
      say(`Left out: ${count(found.length - rows.length, "Normal Event")} of healthy members. --all shows everything.`);
    if (!hasExplained && rows.some(({ message }) => message === HIDDEN)) {
      say(`${HIDDEN}: the member may have a field from a secret, which a message may quote. --show-secrets prints it.`);
      hasExplained = true;
    }
    isFirst = false;
  };
}

const MOST_REMEMBERED = 100_000;

/** An Event that drops out of sight, as while its cluster is away, is not printed again when it is back. */
function remember(told: Map<string, string>, { id, count: times, last }: ObjectEvent): void {
  told.set(id, `${times} ${last}`);
  if (told.size > MOST_REMEMBERED) told.delete(told.keys().next().value ?? "");
}

function rowsOf(found: readonly ObjectEvent[], nodes: readonly Placed[]): Row[] {
  const members = new Map<string | undefined, Row["member"]>(nodes.map(({ id, member }) => [id, member]));
  return found.flatMap((event) => {
    const member = members.get(event.subject);
    return member ? { ...event, member } : [];
  });
}

function byMember(rows: readonly Row[], nodes: readonly Placed[]): Row[] {
  const groups = groupBy(rows, ({ member }) => member.id);
  const ordered = uniq(nodes.map(({ member }) => member.id)).map((id) => groups[id] ?? []);
  const warns = (group: readonly Row[]): boolean => group.some(({ type }) => type === "Warning");
  return sortBy(ordered, [([row]) => (row ? -illness(row.member) : 0), (group) => !warns(group)]).flat();
}

async function withSecretsHidden(
  rows: readonly Row[],
  { board, sync, signal }: Inspection,
  { api }: Cluster,
  { showSecrets }: EventsFlags,
): Promise<readonly Row[]> {
  if (showSecrets || rows.length === 0) return rows;
  const namespaces = uniq(rows.map(({ object }) => object.namespace));
  const hiding = await readHiding(board, sync, { api, namespaces }, { signal });
  return rows.map((row) => ({
    ...row,
    message: hiding.hasSecretField(row.member) ? HIDDEN : hiding.hide(row.message),
  }));
}

function asJson(row: Row): object {
  const { member, object } = row;
  const names = { object: formatRef(object), member: formatRef(member), health: member.health };
  return { ...omit(row, ["id", "subject", "version"]), ...names };
}

function columnsOf(isRelative: boolean): Column<Row>[] {
  return [
    { title: "LAST SEEN", text: ({ last }) => (isRelative ? relative(last) : last) },
    { title: "TYPE", text: ({ type }) => type, style: ({ type }) => (type === "Warning" ? "yellow" : undefined) },
    { title: "REASON", text: ({ reason }) => reason },
    { title: "OBJECT", text: ({ object }) => formatRef(object) },
    { title: "MESSAGE", text: (it) => `${it.count > 1 ? `(x${it.count}) ` : ""}${it.message.replaceAll(/\s+/g, " ")}` },
  ];
}
