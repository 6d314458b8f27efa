import { groupBy } from "es-toolkit";
import { HEALTHS, type Health } from "../model/health.ts";
import type { ObjectRef } from "../model/identity.ts";
import type { Container } from "./containers.ts";

/** A member, or something that a member's controller made. It holds nothing of the object's content. */
export interface TreeNode extends ObjectRef {
  /** The UID. */
  readonly id: string;
  /** The UID of its controller. A member has none. */
  readonly parent: string | undefined;
  /** Undefined for a kind that has no status to judge. */
  readonly health: Health | undefined;
  readonly summary: string;
  readonly created: string;
  readonly isHook?: boolean | undefined;
  /** Set for a failed hook whose object has been deleted. Its `id` is then no UID. */
  readonly isGone?: boolean | undefined;
  /** For an ailing pod, a digest of the whole reason. It serves to compare pods, and `asReported` takes it out. */
  readonly ailment?: string | undefined;
  /** Set for a pod. */
  readonly containers?: readonly Container[] | undefined;
}

export interface TreeState {
  readonly isLoaded: boolean;
  /** Whether what the members' controllers made has been listed too. */
  readonly isComplete?: boolean | undefined;
  readonly notes: readonly string[];
  /** Why the cluster with the members cannot be read, and what to do. */
  readonly obstacle?: string | undefined;
}

/** 0 for one that is well, or has no health. */
export function illness({ health = "Healthy" }: TreeNode): number {
  return HEALTHS.indexOf(health);
}

/** Gives a node, and then all of `nodes` that descend from it. */
export function families(nodes: readonly TreeNode[]): (root: TreeNode) => TreeNode[] {
  const byParent = groupBy(nodes, ({ parent = "" }) => parent);
  const familyOf = (root: TreeNode): TreeNode[] => [root, ...(byParent[root.id] ?? []).flatMap(familyOf)];
  return familyOf;
}
