import { formatRef } from "../../../model/identity.ts";
import { CORE } from "../../panel/family.ts";
import type { TreeNode } from "../../protocol.ts";
import { amend, params, type Params } from "../route.ts";

const CLOSED = { object: "", group: "", part: "", side: "", pod: "", container: "", run: "", find: "" };

export function addressOf(node: TreeNode, more: Params = {}): Params {
  return { ...CLOSED, object: formatRef(node), group: node.group || CORE, ...more };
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
