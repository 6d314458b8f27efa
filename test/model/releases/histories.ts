import { without } from "es-toolkit";
import fc from "fast-check";
import { oneOf, quick, some, weighted } from "../histories.ts";
import { CUT_OFF } from "../links.ts";
import { type FaultName, FAULTS, KILLS } from "../traps.ts";
import { type Gate, type ReleaseRound, type ReleaseTrap } from "./play.ts";
import { FLAWS, SOAK_MS } from "./release.ts";

const trap: fc.Arbitrary<ReleaseTrap> = fc.record({
  on: oneOf(["request", "write", "member write"] as const),
  skip: fc.nat(12),
  fault: weighted<ReleaseTrap["fault"]>(
    [2, quick(Object.keys(FAULTS) as FaultName[])],
    [2, oneOf(KILLS)],
    [1, oneOf([CUT_OFF] as const)],
  ),
});

const flawsFor = (gate: Gate) => (gate ? without(FLAWS, "stalls", "is refused") : without(FLAWS, "crashes later"));

const round = (gate: Gate): fc.Arbitrary<ReleaseRound> =>
  fc
    .record({
      brings: oneOf([...flawsFor(gate), "good", "good", "good", "nothing"] as const),
      hasWaves: fc.boolean(),
      traps: some(trap, 0, 2),
      rushMs: oneOf([undefined, undefined, undefined, 0, 250, 600, SOAK_MS + 300]),
    })
    // A release that follows a crash at once has until its timeout to mend that, and with a gate that never comes.
    .map((it) => (gate && it.brings.startsWith("crashes") ? { ...it, rushMs: undefined } : it));

export const releaseHistories = (gate: Gate, rounds: number) =>
  some(round(gate), rounds, rounds).map((rest): ReleaseRound[] => [{ brings: "good" }, ...rest]);
