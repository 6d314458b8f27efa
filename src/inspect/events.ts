import { sortBy, uniq } from "es-toolkit";
import { numberAt } from "../health/status.ts";
import { uidOf, versionOf } from "../kube/api.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasCode } from "../kube/errors.ts";
import type { KindInfo } from "../model/desired.ts";
import { groupOf, keyOf, type ObjectRef } from "../model/identity.ts";
import { objectAt, textAt, type JsonObject } from "../model/json.ts";
import { printable, timestamp } from "../model/text.ts";
import { KindFollower } from "./follower.ts";

/** A node of the tree is one. If it is gone, or has no `id`, it is known by its name. */
export interface Subject extends ObjectRef {
  readonly isGone?: boolean | undefined;
  readonly id?: string | undefined;
}

export interface ObjectEvent {
  /** The Event's own UID. */
  readonly id: string;
  readonly object: Subject;
  /** The `id` of the subject that it was found for: its object or, if that is gone, what made it. */
  readonly subject?: string | undefined;
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  /** As its controller wrote it, so it may quote a secret, and hold line breaks and control characters. */
  readonly message: string;
  /** The controller that reported it. */
  readonly source: string;
  readonly count: number;
  readonly first: string;
  readonly last: string;
  /** Its resource version, which orders the Events of one second. */
  readonly version: number;
}

export interface EventsState {
  /** The oldest first. */
  readonly events: readonly ObjectEvent[];
  readonly isLoaded: boolean;
  /** What could not be read. */
  readonly notes: readonly string[];
}

/** Both serve the same Events, and a role may name either. */
const KINDS = ["Event", "Event.events.k8s.io"];
const MOST_NAMESPACES = 30;
/** How Kubernetes' controllers tell what they have made. An owner comes before what it owns. */
const CREATIONS = [
  { group: "apps", kind: "ReplicaSet", words: /Scaled (?:up|down) replica set (\S+)/ },
  { group: "batch", kind: "Job", words: /Created job (\S+)$/ },
  { group: "", kind: "Pod", words: /Created pod: (\S+)$/ },
  { group: "", kind: "Pod", words: /create Pod (\S+) in StatefulSet \S+ successful/i },
];

/** The Events of some objects, by one watch for each of their namespaces, until it is closed. */
export class Events {
  readonly #followers: KindFollower<ObjectEvent>[] = [];

  /** With `onlyName`, the server sends only the Events of objects of that name. */
  constructor(
    private readonly cluster: Cluster,
    private readonly onChange: () => void,
    private readonly onlyName?: string,
  ) {}

  /** Also starts and stops watches, to fit the subjects. */
  snapshot(subjects: readonly Subject[]): EventsState {
    // That is where controllers put the Events of a cluster-scoped object.
    let unread = uniq(subjects.map(({ namespace }) => namespace || "default"));
    for (const [index, id] of KINDS.entries()) {
      const kind = this.cluster.discovery.kind(id);
      if (!kind) break;
      const follower = (this.#followers[index] ??= this.#open(kind));
      follower.cover(unread);
      unread = follower.forbidden;
    }
    const failures = this.#followers.flatMap((it) => it.failures).filter((error) => !hasCode(error, 403));
    const isLoaded = this.#followers.length > 0 && this.#followers.every((it) => it.isLoaded);
    const all = this.#followers.flatMap((it) => it.values());
    return {
      events: sortBy(eventsOf(subjects, all), ["last", "version"]),
      isLoaded,
      notes: [
        ...(isLoaded && unread.length > 0 ? [`You may not list Events in: ${unread.toSorted().join(", ")}.`] : []),
        ...uniq(failures.map(({ message }) => `Events cannot be listed: ${message}`)),
      ],
    };
  }

  close(): void {
    for (const follower of this.#followers) follower.close();
  }

  #open(kind: KindInfo): KindFollower<ObjectEvent> {
    const name = this.onlyName?.replaceAll(/[\\,=]/g, "\\$&");
    const field = kind.group === "" ? "involvedObject" : "regarding";
    const call = { metadataOnly: false, ...(name && { fieldSelector: `${field}.name=${name}` }) };
    return new KindFollower(
      this.cluster,
      { kind, call, mostNamespaces: MOST_NAMESPACES, read: readEvent },
      this.onChange,
    );
  }
}

/** Those of the subjects, and of what a subject is said to have made, which may be gone. */
export function eventsOf(subjects: readonly Subject[], events: readonly ObjectEvent[]): ObjectEvent[] {
  const byId = new Map(subjects.map((it) => [it.id, it]));
  const byKey = new Map(subjects.map((it) => [keyOf(it), it]));
  const subjectOf = ({ object }: ObjectEvent): Subject | undefined => {
    if (object.id !== undefined && byId.has(object.id)) return byId.get(object.id);
    const named = byKey.get(keyOf(object));
    return named?.isGone || named?.id === undefined || object.id === undefined ? named : undefined;
  };
  const makers = new Map<string, Subject>();
  const foundFor = (event: ObjectEvent): Subject | undefined => subjectOf(event) ?? makers.get(keyOf(event.object));
  for (const { words, ...made } of CREATIONS) {
    for (const event of events) {
      const name = words.exec(event.message)?.[1];
      const maker = name && foundFor(event);
      if (maker) makers.set(keyOf({ ...made, namespace: event.object.namespace, name }), maker);
    }
  }
  return events.flatMap((event) => {
    const subject = foundFor(event);
    return subject ? { ...event, subject: subject.id } : [];
  });
}

/** Either API gives an Event that was written through the other, with the fields that the writer knew. */
export function readEvent(event: JsonObject): ObjectEvent {
  const text = (...paths: string[]): string => paths.map((it) => textAt(event, ...it.split("."))).find(Boolean) ?? "";
  const time = (...paths: string[]): string => timestamp(new Date(Date.parse(text(...paths)) || 0));
  const about = objectAt(event, event.regarding ? "regarding" : "involvedObject");
  const part = (key: string): string => printable(textAt(about, key) ?? "");
  const firsts = ["firstTimestamp", "deprecatedFirstTimestamp", "eventTime", "metadata.creationTimestamp"];
  return {
    id: uidOf(event),
    version: Number(versionOf(event)),
    object: {
      group: groupOf(part("apiVersion")),
      kind: part("kind"),
      namespace: part("namespace"),
      name: part("name"),
      // The kubelet gives a Node's name as its UID.
      id: part("uid") === part("name") ? undefined : part("uid") || undefined,
    },
    type: text("type") === "Warning" ? "Warning" : "Normal",
    reason: printable(text("reason"), 128),
    message: text("message", "note").trim(),
    source: printable(
      text("reportingComponent", "reportingController", "source.component", "deprecatedSource.component"),
    ),
    count: numberAt(event, "series", "count") || numberAt(event, "count") || numberAt(event, "deprecatedCount") || 1,
    first: time(...firsts),
    last: time("series.lastObservedTime", "lastTimestamp", "deprecatedLastTimestamp", ...firsts),
  };
}
