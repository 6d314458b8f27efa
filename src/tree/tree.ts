import { remoteOf } from "../model/cluster.ts";
import type { SyncError } from "../model/errors.ts";
import { formatRef } from "../model/identity.ts";
import { isCopy, originalOf, type Unsupported } from "../model/interpreted.ts";
import { describeUnsupported } from "../model/originals.ts";
import type { SyncOrigin } from "../model/sync-origin.ts";
import type { Loaded } from "../render/renders.ts";
import { isDefinition } from "../secrets/definitions.ts";
import { hider } from "../secrets/redact.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { Declaration } from "./declarations.ts";
import type { FoundSettings } from "./foreign.ts";

/** One sync, or a folder or definition that fails to give one. */
export interface TreeNode<Output extends Loaded = Loaded> {
  readonly name: string;
  readonly origin: SyncOrigin;
  /** The sync whose output declares it. */
  readonly parent: string | undefined;
  /** Those of its declaration. */
  readonly secrets: Declaration["secrets"];
  /** Undefined if it is refused. */
  readonly settings: SyncSettings | undefined;
  /** Undefined if the walk had no need of it. */
  readonly output: Output | SyncError | undefined;
  /** Why it is refused, or why something that it declares is. */
  readonly problems: readonly string[];
  /** What is not honoured of the object that declares it. */
  readonly unsupported: readonly Unsupported[];
}

/** The syncs that some settings lead to, parents first. */
export interface Tree<Output extends Loaded = Loaded> {
  /** As written, with the syncs of all the nodes. */
  readonly settings: FoundSettings;
  readonly nodes: ReadonlyMap<string, TreeNode<Output>>;
  readonly declarations: readonly Declaration[];
}

/** The interpreted object that declares the sync, as in `HelmRelease apps/podinfo`. */
export function objectOf({ settings, origin }: Pick<TreeNode, "settings" | "origin">): string | undefined {
  if (settings?.lineage) return formatRef(settings.lineage.ref);
  if (origin.type !== "definition" || !isCopy({ kind: "ConfigMap", name: origin.name })) return undefined;
  return formatRef({ group: "", kind: "", ...originalOf(origin.name) });
}

/** What a person calls the sync. */
export function labelIn({ nodes }: Tree, name: string): string {
  const node = nodes.get(name);
  return (node && objectOf(node)) ?? name;
}

/** The node and those above it, nearest first. */
export function lineOf<Node extends Pick<TreeNode, "parent">>(nodes: ReadonlyMap<string, Node>, name: string): Node[] {
  const line: Node[] = [];
  for (let node = nodes.get(name); node && !line.includes(node); node = nodes.get(node.parent ?? "")) line.push(node);
  return line;
}

export function isAtOrBelow(nodes: ReadonlyMap<string, Pick<TreeNode, "parent">>, name: string, top: string): boolean {
  return name === top || lineOf(nodes, name).some(({ parent }) => parent === top);
}

export function outputOf<Output extends Loaded>(node: TreeNode<Output> | undefined): Output | undefined {
  return node?.output instanceof Error ? undefined : node?.output;
}

/** What the sync goes on without, in words. */
export function unhonouredBy(node: TreeNode | undefined): string[] {
  const leftOut = outputOf(node)?.rendered.leftOut?.filter(({ isMeant }) => !isMeant) ?? [];
  return [
    ...(node?.unsupported.filter(({ stops }) => !stops) ?? []),
    ...leftOut.map(({ ref, field = "", why }) => ({ object: formatRef(ref), field, effect: why })),
  ].map(describeUnsupported);
}

/** Where the definitions in the outputs go, whether they are followed or not. */
export function definitionNamespaces({ nodes }: Tree): string[] {
  return [...nodes.values()].flatMap((node) => {
    if (remoteOf(node.settings ?? {}) !== undefined) return [];
    const definitions = outputOf(node)?.rendered.manifests.filter(isDefinition) ?? [];
    return definitions.flatMap(({ namespace }) => namespace ?? node.settings?.targetNamespace ?? []);
  });
}

/** The secret values that the node's settings may hold. A sync may pass its own on to those that it declares. */
export function inheritedSecrets({ nodes }: Tree, name: string): Set<string> {
  return new Set(lineOf(nodes, name).flatMap(({ secrets = [] }) => [...secrets]));
}

/** Why the sync is refused or cannot be read, and why anything that it declares is refused. */
export function failuresOf(tree: Tree, name: string): string[] {
  const { output, problems = [] } = tree.nodes.get(name) ?? {};
  return [...(output instanceof Error ? [output.message] : []), ...problems].map(hider(inheritedSecrets(tree, name)));
}

/** The nearest sync above this one that cannot be read, and so may declare it otherwise. */
export function unreadAbove({ nodes }: Tree, name: string): string | undefined {
  return lineOf(nodes, name).find((it) => it.name !== name && it.output instanceof Error)?.name;
}

export function unreadNote(parent: string): string {
  return `Its settings come from ${parent}, which cannot be read, so Git may have others than those used here.`;
}
