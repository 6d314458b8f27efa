import fc from "fast-check";
import pMap from "p-map";
import { fleetHistories } from "../model/clusters/histories.ts";
import { playFleet } from "../model/clusters/play.ts";
import { type UpheavalName, UPHEAVALS } from "../model/clusters/upheavals.ts";
import { histories } from "../model/histories.ts";
import { CUT_OFF } from "../model/links.ts";
import { play } from "../model/play.ts";
import { releaseHistories } from "../model/releases/histories.ts";
import { type Gate, playReleases, type ReleaseRound } from "../model/releases/play.ts";
import type { FleetVenue } from "../model/rig.ts";
import { KILLS } from "../model/traps.ts";
import {
  passesDuring,
  passesWith,
  sweepApproval,
  sweepRemotePass,
  sweepFirstPass,
  sweepPass,
  sweepRelease,
} from "./campaign.ts";

export interface Scenario {
  name: string;
  run: (venue: FleetVenue) => Promise<unknown>;
  /** It would take the API server from the others' checks. */
  isAlone?: boolean;
}

const FIRST_SEED = Number(process.env.FAULTS_SEED ?? 1);
const COUNT = Number(process.env.FAULTS_COUNT ?? 1000);

/** Plays the history of one seed after another, until `wanted` faults have fired. */
function random<H>(
  name: string,
  arbitrary: fc.Arbitrary<H>,
  playOne: (venue: FleetVenue, history: H) => Promise<unknown>,
  { wanted, lanes }: { wanted: number; lanes: number },
): Scenario {
  async function run(venue: FleetVenue) {
    let fired = 0;
    const failures: Error[] = [];
    const isDone = () => fired >= wanted || failures.length >= 10;
    function* seeds() {
      for (let seed = FIRST_SEED; !isDone(); seed++) yield seed;
    }
    const onFault = (kind: string) => {
      fired++;
      venue.onFault(kind);
    };
    const playSeed = (seed: number) =>
      playOne({ ...venue, onFault }, fc.sample(arbitrary, { seed, numRuns: 1, unbiased: true })[0]).catch((error) => {
        error.message += `\nThis was the history of FAULTS_SEED=${seed}.`;
        failures.push(error);
      });
    await pMap(seeds(), playSeed, { concurrency: lanes });
    if (failures.length > 0) throw new AggregateError(failures);
  }
  return { name, run };
}

const randomReleases = (name: string, gate: Gate, shards = 1) =>
  random(
    `${name}: random histories`,
    releaseHistories(gate, 12),
    (venue, history) => playReleases({ ...venue, shards }, gate, history),
    { wanted: COUNT / 10, lanes: 2 },
  );

const hang = passesWith([{ on: "member write", skip: 0, fault: "no answer until the agent times out" }]);
const restarts = (["write", "member write", "delete"] as const).map((on) => ({
  on,
  skip: 0,
  fault: "API server restart" as const,
}));

const BAD_RELEASES: ReleaseRound[] = [
  { brings: "crashes" },
  { brings: "is refused" },
  { brings: "fails its hook" },
  { brings: "stalls", hasWaves: true },
];

export const SCENARIOS: Scenario[] = [
  random("pass: random histories", histories({ least: 12, most: 12 }, 10), play, { wanted: COUNT, lanes: 5 }),
  { name: "pass: a request with no answer", run: (venue) => play(venue, hang) },
  {
    name: "pass: a fetch with no end",
    run: (venue) => play(venue, passesDuring(["hanging Git fetch, until the agent times out"])),
  },
  ...KILLS.flatMap((kill): Scenario[] => [
    { name: `pass: ${kill}`, run: (venue) => sweepPass(venue, kill, false) },
    { name: `pass: ${kill}, then a drop`, run: (venue) => sweepPass(venue, kill, true) },
    { name: `first pass: ${kill}`, run: (venue) => sweepFirstPass(venue, kill) },
  ]),
  { name: "pass: API server restarts", run: (venue) => play(venue, passesWith(restarts)), isAlone: true },

  randomReleases("rollback", undefined),
  ...BAD_RELEASES.flatMap((bad) =>
    ([...KILLS, "500", "lost answer", CUT_OFF] as const).map((fault): Scenario => ({
      name: `rollback of a release that ${bad.brings}${bad.hasWaves ? " in a wave" : ""}: ${fault}`,
      run: (venue) => sweepRelease(venue, undefined, bad, fault),
    })),
  ),

  ...(["promoteFrom", "step"] as const).flatMap((gate) => [
    randomReleases(gate, gate),
    randomReleases(`${gate} across shards`, gate, 2),
    ...(["good", "crashes later"] as const).flatMap((brings) =>
      ([...KILLS, CUT_OFF] as const).map((fault): Scenario => ({
        name: `${gate}, of a release that ${brings === "good" ? "is good" : brings}: ${fault}`,
        run: (venue) => sweepRelease(venue, gate, { brings }, fault),
      })),
    ),
  ]),

  random("cluster: random histories", fleetHistories(10), playFleet, { wanted: COUNT / 5, lanes: 2 }),
  ...[...(Object.keys(UPHEAVALS) as UpheavalName[]), ...KILLS].flatMap((fault) =>
    (/elsewhere|repointed/.test(fault) ? (["nothing", "a copy"] as const) : [undefined]).map((spare): Scenario => ({
      name: `cluster: ${fault}${spare ? `; the other has ${spare}` : ""}`,
      run: (venue) => sweepRemotePass(venue, fault, spare),
    })),
  ),
  ...([...KILLS, "lost answer", CUT_OFF] as const).map((fault): Scenario => ({
    name: `approved move: ${fault}`,
    run: (venue) => sweepApproval(venue, fault),
  })),
];
