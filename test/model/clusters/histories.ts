import fc from "fast-check";
import { oneOf, quick, some, weighted } from "../histories.ts";
import { CUT_OFF } from "../links.ts";
import { type FaultName, FAULTS, KILLS } from "../traps.ts";
import { NAMES, ROAMING } from "./fleet.ts";
import type { FleetRound, FleetTrap } from "./play.ts";
import { type UpheavalName, UPHEAVALS } from "./upheavals.ts";

const trap = (fault: fc.Arbitrary<FleetTrap["fault"]>): fc.Arbitrary<FleetTrap> =>
  fc.oneof(
    fc.record({ on: oneOf(["request", "write"] as const), skip: fc.nat(15), fault }),
    fc.record({ on: oneOf(["member write", "delete"] as const), skip: fc.nat(2), fault }),
  );

const mishap = fc.oneof(quick(Object.keys(FAULTS) as FaultName[]), oneOf([...KILLS, CUT_OFF] as const));
const owners = fc.record(Object.fromEntries(NAMES.map((name) => [name, oneOf([...ROAMING, undefined])])));

const round: fc.Arbitrary<FleetRound> = fc.record({
  owners,
  spare: oneOf([undefined, "nothing", "a copy", "a copy"] as const),
  traps: some(
    trap(weighted<FleetTrap["fault"]>([2, oneOf(Object.keys(UPHEAVALS) as UpheavalName[])], [1, mishap])),
    1,
    3,
  ),
  afterApproval: some(trap(mishap), 0, 1),
});

export const fleetHistories = (rounds: number) =>
  fc.tuple(owners, some(round, rounds, rounds)).map(([first, rest]): FleetRound[] => [{ owners: first }, ...rest]);
