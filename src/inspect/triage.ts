// Which of a sync's objects a person means, and which to look at first.

import didYouMean from "didyoumean2";
import { sortBy, uniq } from "es-toolkit";
import { UsageError } from "../model/errors.ts";
import { kindId, type ObjectRef } from "../model/identity.ts";
import { listSome } from "../model/text.ts";
import { latestExit, runsAfterCrash, type Container } from "./containers.ts";
import { families, illness, type TreeNode } from "./tree-node.ts";

/** A node, and the member that it is or descends from. */
export interface Placed extends TreeNode {
  readonly member: TreeNode;
}

const SHORT_KINDS: Readonly<Record<string, string>> = {
  ConfigMap: "cm",
  CronJob: "cj",
  DaemonSet: "ds",
  Deployment: "deploy",
  HorizontalPodAutoscaler: "hpa",
  Ingress: "ing",
  Namespace: "ns",
  PersistentVolumeClaim: "pvc",
  Pod: "po",
  ReplicaSet: "rs",
  Service: "svc",
  StatefulSet: "sts",
};

/** Each member with its descendants, the least healthy member first. */
export function placed(nodes: readonly TreeNode[]): Placed[] {
  const members = nodes.filter(({ parent }) => parent === undefined);
  const familyOf = families(nodes);
  return sortBy(members, [(it) => -illness(it), "namespace", "name", "kind"]).flatMap((member) =>
    familyOf(member).map((node) => ({ ...node, member })),
  );
}

/** The objects that the text names, as kubectl would take it or by a bare name, and their descendants. */
export function narrowed(nodes: readonly Placed[], text: string): Placed[] {
  const named = nodes.filter((it) => spellingsOf(it).includes(text.toLowerCase().replace(" ", "/")));
  const ids = new Set(named.flatMap(families(nodes)).map(({ id }) => id));
  return nodes.filter(({ id }) => ids.has(id));
}

export function noSuchObject(nodes: readonly Placed[], text: string, what: string): UsageError {
  const known = uniq(nodes.filter(({ parent }) => parent === undefined).map(typedRef));
  const nearest = didYouMean(text, nodes.flatMap(text.includes("/") ? typedRef : ({ name }) => name));
  const hint = nearest ? ` Did you mean "${nearest}"?` : known.length > 0 ? ` It has: ${listSome(known, 10)}.` : "";
  return new UsageError(`The sync has no ${what} "${text}".${hint}`);
}

/** `deployment/web` */
export function typedRef({ kind, name }: ObjectRef): string {
  return `${kind.toLowerCase()}/${name}`;
}

/** The most telling first, and in each its troubled containers. A failed pod of a healthy member, as of a Job's first try, is old news. */
export function podsByTrouble(nodes: readonly Placed[], nowMs: number): Placed[] {
  const pods = nodes.flatMap(({ containers, ...pod }) =>
    containers ? { ...pod, containers: sortBy(containers, [(it) => !isTroubled(it, nowMs)]) } : [],
  );
  return sortBy(pods, [
    (it) => !(illness(it.member) > 0 && isAiling(it, nowMs)),
    (it) => -illness(it),
    (it) => !isAiling(it, nowMs),
    (it) => -illness(it.member),
    (it) => (isAiling(it, nowMs) ? -Date.parse(it.created) : 0),
  ]);
}

export function isAiling(pod: TreeNode, nowMs: number): boolean {
  return illness(pod) > 0 || (pod.containers ?? []).some((it) => runsAfterCrash(it, nowMs));
}

/** One that only waits for an init container is not. */
export function isTroubled(container: Container, nowMs: number): boolean {
  const { state, reason, isReady, role } = container;
  if (state === "running") return (!isReady && role !== "ephemeral") || runsAfterCrash(container, nowMs);
  return state === "waiting" ? reason !== "PodInitializing" : latestExit(container)?.code !== 0;
}

function spellingsOf(node: TreeNode): string[] {
  const { kind, namespace, name } = node;
  const names = [name, `${namespace}/${name}`];
  const kinds = [kind, `${kind}s`, kindId(node), SHORT_KINDS[kind] ?? kind];
  return [...names, ...kinds.flatMap((it) => names.map((rest) => `${it}/${rest}`))].map((it) => it.toLowerCase());
}
