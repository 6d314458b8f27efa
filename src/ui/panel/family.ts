import { sortBy } from "es-toolkit";
import { families, illness, type TreeNode } from "../../inspect/tree-node.ts";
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

/** An address has no empty values, so this stands for the group with no name. */
export const CORE = "core";

export function isNamed(ref: ObjectRef, { object, group }: Omit<ObjectName, "sync">): boolean {
  return formatRef(ref) === object && [undefined, ref.group, ref.group || CORE].includes(group);
}

export function familyOf(nodes: readonly TreeNode[], isWanted: (node: TreeNode) => boolean): Family | undefined {
  const node = nodes.find(isWanted);
  if (!node) return undefined;
  const lineTo = ({ parent }: TreeNode): TreeNode[] => {
    const owner = nodes.find(({ id }) => id === parent);
    return owner ? [...lineTo(owner), owner] : [];
  };
  return { node, above: lineTo(node), below: families(nodes)(node) };
}

/** Itself, if it is a pod. The unhealthy first. */
export function podsOf({ below }: Family): TreeNode[] {
  const pods = below.filter(({ containers }) => containers);
  return sortBy(pods, [(it) => -illness(it), "name"]);
}

/** The container whose log most likely tells why the object is ill: one that has failed, in a pod that is not well. */
export function worstContainer(family: Family): { readonly pod: string; readonly container: string } | undefined {
  const ailing = podsOf(family).filter((it) => illness(it) > 0);
  return ailing
    .flatMap(({ name, containers = [] }) =>
      containers
        .filter(({ isReady, exit, previous }) => !isReady && (exit ?? previous)?.code)
        .map((it) => ({ pod: name, container: it.name })),
    )
    .at(0);
}
