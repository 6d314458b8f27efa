import { formatRef } from "../../../model/identity.ts";
import type { TreeNode } from "../../protocol.ts";
import { amend, params, type Params } from "../route.ts";

const CLOSED = { object: "", group: "", part: "", side: "", pod: "", container: "", run: "", find: "" };

/** Only a custom kind can share its name with another. */
export function addressOf(node: TreeNode, more: Params = {}): Params {
  const group = node.group.includes(".") ? node.group : "";
  return { ...CLOSED, object: formatRef(node), group, ...more };
}

/** The present address, with the panel of an object of which only the printed name is known. */
export function addressByName(object: string, part = ""): Params {
  return { ...params.value, ...CLOSED, object, part };
}

export function openPanel(node: TreeNode, more?: Params): void {
  amend(addressOf(node, more));
}

export function closePanel(): void {
  amend(CLOSED);
}
