import { inject } from "vitest";
import { accessTo } from "../harness/access.ts";
import { builtCommand } from "../harness/fixtures.ts";
import { test } from "../harness/remotes.ts";
import { fleetHistories } from "../model/clusters/histories.ts";
import { playFleet } from "../model/clusters/play.ts";
import { playSome, RUNS, SEED } from "../model/runs.ts";
import { releaseHistories } from "../model/releases/histories.ts";
import { playReleases } from "../model/releases/play.ts";

const venueOf = (east, west) => ({
  access: accessTo(inject("address")),
  east,
  west,
  command: builtCommand(),
  onFault() {},
});
const options = { timeout: RUNS * 300_000 };

test.concurrent.for([SEED, SEED + 1])(
  "a cluster that is cut off, replaced or repointed loses nothing until a person approves (seed %i)",
  options,
  (seed, { eastPlane, westPlane }) =>
    playSome(fleetHistories(4), seed, (it) => playFleet(venueOf(eastPlane, westPlane), it)),
);

test.concurrent.for([undefined, "promoteFrom", "step"].map((gate, at) => ({ gate, seed: SEED + at })))(
  "a bad release goes back once, keeps its storage, and reaches no later stage (gate: $gate)",
  options,
  ({ gate, seed }, { eastPlane, westPlane }) =>
    playSome(releaseHistories(gate, 5), seed, (it) => playReleases(venueOf(eastPlane, westPlane), gate, it)),
);
