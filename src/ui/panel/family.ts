import { groupBy, sortBy } from "es-toolkit";
import type { TreeNode } from "../../inspect/tree-node.ts";
import { HEALTHS } from "../../model/health.ts";
import { formatRef, type ObjectRef } from "../../model/identity.ts";
import type { ObjectName } from "./protocol.ts";

/** An object in the tree of members, with what is above and below it. */
export interface Family {
  readonly node: TreeNode;
  /** From the member down to its controller. Empty for a member. */
  readonly above: readonly TreeNode[];
  /** Itself first. */
  readonly below: readonly TreeNode[];
}

export function isNamed(ref: ObjectRef, { object, group }: Omit<ObjectName, "sync">): boolean {
  return formatRef(ref) === object && (group ?? ref.group) === ref.group;
}

export function familyOf(nodes: readonly TreeNode[], isWanted: (node: TreeNode) => boolean): Family | undefined {
  const node = nodes.find(isWanted);
  if (!node) return undefined;
  const lineTo = ({ parent }: TreeNode): TreeNode[] => {
    const owner = nodes.find(({ id }) => id === parent);
    return owner ? [...lineTo(owner), owner] : [];
  };
  const byParent = groupBy(nodes, ({ parent = "" }) => parent);
  const below = [node];
  for (const { id } of below) below.push(...(byParent[id] ?? []));
  return { node, above: lineTo(node), below };
}

/** Itself, if it is a pod. The unhealthy first. */
export function podsOf({ below }: Family): TreeNode[] {
  const pods = below.filter(({ containers }) => containers);
  return sortBy(pods, [({ health = "Healthy" }) => -HEALTHS.indexOf(health), "name"]);
}

/** The container whose log most likely tells why the object is ill: one that has failed, in a pod that is not well. */
export function worstContainer(family: Family): { readonly pod: string; readonly container: string } | undefined {
  const ailing = podsOf(family).filter(({ health = "Healthy" }) => health !== "Healthy");
  return ailing
    .flatMap(({ name, containers = [] }) =>
      containers
        .filter(({ isReady, exit, previous }) => !isReady && (exit ?? previous)?.code)
        .map((it) => ({ pod: name, container: it.name })),
    )
    .at(0);
}
