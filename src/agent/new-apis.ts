import { untilServed } from "../apply/served.ts";
import type { Controller } from "../controller/controller.ts";
import type { DesiredSet } from "../desired/desired.ts";
import type { Desired } from "../model/desired.ts";
import { CRD, keyOf, kindId } from "../model/identity.ts";
import { CHANGES, only } from "../model/outcome.ts";
import type { PassResult } from "../state/pass-result.ts";
import { joined, resultOf, type Ending } from "./ending.ts";

/** A chart may drop the very CRD whose absence made it declare it. */
const MOST_ROUNDS = 4;

/** Runs every sync, and then again those whose charts would see the CRDs that this has brought. */
export async function withNewApis(
  controllers: readonly Controller[],
  run: (controller: Controller) => Promise<Ending>,
  signal: AbortSignal,
): Promise<Ending[]> {
  const endings = new Map<Controller, Ending | undefined>(controllers.map((it) => [it, undefined]));
  let due = controllers;
  for (let round = 1; round <= MOST_ROUNDS && due.length > 0; round++) {
    const written = await Promise.all(
      due.map(async (controller) => {
        const ending = await run(controller);
        endings.set(controller, joined(endings.get(controller), ending));
        const { monitor, desired, set } = controller.sync.target;
        return { monitor, discovery: set.cluster.discovery, crds: writtenCrds(desired, resultOf(ending)) };
      }),
    );
    const following = controllers.filter(({ sync }) => sync.renders.charts?.isFollowing);
    if (following.length === 0 || written.every(({ crds }) => crds.length === 0)) break;
    await Promise.allSettled(written.map(({ crds, ...place }) => untilServed(crds, place, signal)));
    const isDue = await Promise.all(
      following.map(async ({ sync }) => sync.renders.charts?.noticeNewApis().catch(() => false)),
    );
    due = following.filter((_, index) => isDue[index]);
  }
  return [...endings.values()].filter((ending) => ending !== undefined);
}

function writtenCrds(desired: DesiredSet, result: PassResult | undefined): Desired[] {
  return only(result?.outcomes ?? [], ...CHANGES)
    .filter(({ ref }) => kindId(ref) === CRD)
    .flatMap(({ ref }) => desired.get(keyOf(ref)) ?? []);
}
