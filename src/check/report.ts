// What `check` makes of a tree.

import { attempt, groupBy, uniq, uniqBy } from "es-toolkit";
import { NotContacted } from "../agent-only/mirrors.ts";
import type { DesiredSet } from "../desired/desired.ts";
import { placerFor, type Place } from "../diff/placement.ts";
import { causeOf, messageOf, type FailureReason, type SyncError } from "../model/errors.ts";
import { formatRef } from "../model/identity.ts";
import type { Unsupported } from "../model/interpreted.ts";
import { ChartMissing } from "../render/failures.ts";
import { displayUrl } from "../source/git/url.ts";
import { objectOf, outputOf, type Tree, type TreeNode } from "../tree/tree.ts";
import { dependencyErrors, notesOn } from "./conflicts.ts";
import { hiderFor, shownName } from "./hiding.ts";
import type { Output } from "./read-tree.ts";

export interface CheckedSync {
  readonly name: string;
  /** The sync whose output declares it. */
  readonly declaredBy: string | null;
  /** The interpreted object that it stands for, as in `HelmRelease apps/podinfo`. */
  readonly object: string | undefined;
  readonly state: "ok" | "notRead" | "fails";
  /** Whether every field of its object, and of those that this refers to, is honoured. */
  readonly isHonoured: boolean;
  /** How many it would apply, if it was read. */
  readonly objects: number | undefined;
  /** Why it would fail, other than for a field that is not honoured. */
  readonly errors: readonly string[];
  /** The inputs and encrypted files whose values were made up. */
  readonly stoodIn: readonly string[];
}

export interface NotRead {
  /** Undefined for a generator. */
  readonly sync?: string | undefined;
  readonly object?: string | undefined;
  /** Set if it is only for `--offline` that this address was not read. */
  readonly address: string | undefined;
  readonly why: string;
}

export interface Report {
  /** Parents first. */
  readonly syncs: readonly CheckedSync[];
  readonly unsupported: readonly (Unsupported & { readonly syncs: readonly string[] })[];
  readonly notRead: readonly NotRead[];
  /** Objects that are left out with nothing lost. */
  readonly leftOut: readonly { readonly object: string; readonly why: string }[];
  /** What may not be meant. */
  readonly notes: readonly string[];
}

/** These tell of this machine, and not of the repository. */
const OUT_OF_REACH = new Set<FailureReason>([
  "RepoUnreachable",
  "RepoAuthFailed",
  "HostKeyRefused",
  "ChartUnavailable",
  "InputUnavailable",
  "RendererUnavailable",
]);

export function isOutOfReach(error: SyncError): boolean {
  if (causeOf(error, ChartMissing)) return false;
  return OUT_OF_REACH.has(error.reason) || notContactedIn(error) !== undefined;
}

/** The address, if it is only for `--offline` that it was not read. */
export function notContactedIn(error: unknown): string | undefined {
  const refusal = causeOf(error, NotContacted);
  return refusal && displayUrl(refusal.address);
}

export function reportOn(tree: Tree<Output>): Report {
  const nodes = [...tree.nodes.values()];
  const place = placerFor(nodes.flatMap((it) => outputOf(it)?.rendered.manifests ?? []));
  const isWhole = nodes.every((it) => outputOf(it) ?? it.settings?.lineage?.ref.kind === "HelmRelease");
  const parts = nodes.map((node) => partOf(tree, node, place, isWhole));
  const placed = parts.flatMap(({ sync, objects }, at) =>
    objects ? { sync: sync.object ?? sync.name, cluster: nodes[at]?.settings?.cluster, objects } : [],
  );
  const found = parts.flatMap(({ sync, unsupported }) => unsupported.map((it) => ({ it, sync: sync.name })));
  const keyOf = ({ it }: (typeof found)[number]): string => [it.object, it.field, it.effect].join("\n");
  const users = groupBy(found, keyOf);
  return {
    syncs: parts.map(({ sync }) => sync),
    unsupported: uniqBy(found, keyOf).map((one) => ({
      ...one.it,
      syncs: uniq((users[keyOf(one)] ?? []).map(({ sync }) => sync)),
    })),
    notRead: parts.flatMap(({ notRead }) => notRead ?? []),
    leftOut: nodes
      .flatMap((it) => outputOf(it)?.rendered.leftOut ?? [])
      .flatMap(({ ref, why, isMeant }) => (isMeant ? [{ object: formatRef(ref), why }] : [])),
    notes: notesOn(tree, placed),
  };
}

interface Part {
  readonly sync: CheckedSync;
  readonly unsupported: readonly Unsupported[];
  readonly notRead: NotRead | undefined;
  readonly objects: DesiredSet | undefined;
}

function partOf(tree: Tree<Output>, node: TreeNode<Output>, place: Place, isWhole: boolean): Part {
  const { name, settings, unsupported: own } = node;
  const [object, output] = [objectOf(node), outputOf(node)];
  const hide = hiderFor(tree, name);
  const failure = node.output instanceof Error ? node.output : undefined;
  const why = failure && isOutOfReach(failure) ? hide(failure.message) : undefined;
  const address = notContactedIn(failure);
  const { manifests = [], leftOut = [] } = output?.rendered ?? {};
  const [misplaced, objects] = attempt(() => settings && place(manifests, settings.targetNamespace));
  const isStopped = own.some(({ stops }) => stops);
  const errors = [
    ...(failure && why === undefined ? [failure.message] : []),
    ...(misplaced ? [messageOf(misplaced)] : []),
    ...(isStopped ? [] : node.problems),
    ...dependencyErrors(tree, name, isWhole),
  ].map(hide);
  const lost = leftOut.filter(({ isMeant }) => !isMeant);
  return {
    sync: {
      name: shownName(tree, name),
      declaredBy: node.parent === undefined ? null : shownName(tree, node.parent),
      object,
      state: isStopped || errors.length > 0 ? "fails" : why === undefined ? "ok" : "notRead",
      isHonoured: own.length === 0,
      objects: output && manifests.filter(({ copyOf }) => !copyOf).length,
      errors,
      stoodIn: output ? [...output.unknowns.inputs.keys(), ...output.unknowns.files.keys()].map(hide) : [],
    },
    unsupported: [
      ...own,
      ...lost.map((it) => ({ object: formatRef(it.ref), field: it.field ?? "", effect: it.why, stops: false })),
    ],
    objects: objects ?? undefined,
    notRead:
      why === undefined ? undefined : { sync: shownName(tree, name), object, address: address && hide(address), why },
  };
}

/** 2 if there is nothing to go by: a sync that the user named does not render, or no source answers. */
export function exitCodeOf({ syncs, unsupported, notRead }: Report): 0 | 1 | 2 {
  const isBlind = syncs.every(({ state }) => state === "notRead") && notRead.some(({ address }) => !address);
  if (isBlind || syncs.some(({ declaredBy, state }) => declaredBy === null && state === "fails")) return 2;
  return unsupported.length > 0 || syncs.some(({ state }) => state === "fails") ? 1 : 0;
}
