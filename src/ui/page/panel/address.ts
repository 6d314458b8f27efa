import { formatRef } from "../../../model/identity.ts";
import type { TreeNode } from "../../protocol.ts";
import { amend, type Params } from "../route.ts";

const CLOSED = { object: "", group: "", part: "", side: "", pod: "", container: "", run: "", find: "" };

/** Only a custom kind can share its name with another. */
export function addressOf(node: TreeNode, more: Params = {}): Params {
  const group = node.group.includes(".") ? node.group : "";
  return { ...CLOSED, object: formatRef(node), group, ...more };
}

export function openPanel(node: TreeNode, more?: Params): void {
  amend(addressOf(node, more));
}

export function closePanel(): void {
  amend(CLOSED);
}
