import { isEqual } from "es-toolkit";
import type { ToolContext } from "../tool.ts";
import type { Gateway } from "./gateway.ts";
import type { Printed } from "./printed.ts";
import type { ChartTraits } from "./traits.ts";

interface Run {
  /** Undefined if it has failed, or looked something up and so holds only for its own cluster. */
  readonly printed: Printed | undefined;
}

/**
 * One run of helm for all syncs that give it the same, which `decisive` tells. What comes of a `lookup`, the clock or
 * chance goes to no other sync. Most charts have a random function somewhere and never reach it, so where the text has
 * one, the output is shared once a second run has printed the same.
 */
export async function sharedRun(
  decisive: readonly unknown[],
  traits: ChartTraits,
  gateway: Gateway,
  context: ToolContext,
  print: () => Promise<Printed>,
): Promise<{ readonly printed: Printed; readonly isShared: boolean }> {
  const { share } = context;
  if (!share || traits.readsClock || gateway.lookups.length > 0) return { printed: await print(), isShared: false };
  let own: Promise<Printed> | undefined;
  const run = async (): Promise<Run> => {
    // It may fail for what it has found in its cluster, so the others try for themselves.
    const printed = await (own = print()).catch(() => undefined);
    // Guard: what a chart has looked up in one cluster is given to no other.
    if (gateway.lookups.length > 0) return { printed: undefined };
    return { printed };
  };
  const runAs = (turn: number): Promise<Run> =>
    share.get(["helm", turn, ...decisive], context, run, ({ printed }) => printed !== undefined);
  const first = await runAs(1);
  if (own && traits.drawsRandom) return { printed: await own, isShared: false };
  // Guard: a random value that was drawn for one cluster is given to no other.
  const second = traits.drawsRandom && first.printed ? await runAs(2) : first;
  if (first.printed && isEqual(first.printed, second.printed)) return { printed: first.printed, isShared: true };
  return { printed: await (own ?? print()), isShared: false };
}
