import type { Name } from "../model/cast.ts";
import { type FleetRound, type FleetTrap, playFleet } from "../model/clusters/play.ts";
import type { OutageName } from "../model/outages.ts";
import { play, type Round } from "../model/play.ts";
import { type Gate, playReleases, type ReleaseRound, type ReleaseTrap } from "../model/releases/play.ts";
import type { FleetVenue, Venue } from "../model/rig.ts";
import type { FaultName, Trap } from "../model/traps.ts";
import type { Edit, Entry } from "../model/tree.ts";

const put = (name: Name, entry: Partial<Entry> = {}): Edit => ({
  put: name,
  sync: "left",
  file: "a.yaml",
  value: 0,
  ...entry,
});

const DROP_CREATED: Edit[] = [{ drop: "login" }, { drop: "far" }];
const BEFORE: Edit[] = [put("one"), put("two"), put("three"), put("reader"), ...DROP_CREATED];
/** Creates in a new kind and a new namespace, updates, hands over within a repository and to another, and prunes the last of a kind. */
const AFTER: Edit[] = [
  put("login"),
  put("far"),
  put("one", { value: 1 }),
  { move: "two", by: 1 },
  { move: "three", by: 2 },
  { drop: "reader" },
];

const RESET: Round = { edits: BEFORE, end: "settle" };

/** The same pass once for each trap. If it kills the agent, `afterCrash` is pushed before the restart. */
export const passesWith = (traps: Trap[], afterCrash?: Edit[]): Round[] =>
  traps.flatMap((trap) => [RESET, { edits: AFTER, traps: [trap], afterCrash, end: "settle" }]);

export const passesDuring = (outages: OutageName[]): Round[] => [
  RESET,
  ...outages.map((outage, at): Round => ({ edits: at % 2 ? BEFORE : AFTER, outage, end: "settle" })),
];

export const killsThenDrop = (traps: Trap[]) => passesWith(traps, DROP_CREATED);

const MOST_FAILURES = 5;
/** With FAULTS_STRIDE=5, a sweep strikes at every fifth request. */
const STRIDE = Number(process.env.FAULTS_STRIDE ?? 1);

/**
 * Has `playAt` lay a trap at the first request, the second and so on, until one is not reached. After a failure, it is
 * called again for those that are left.
 */
async function sweep<V extends Venue>(
  venue: V,
  fault: string,
  playAt: (venue: V, skips: Iterable<number>) => Promise<unknown>,
) {
  let [laid, fired] = [0, 0];
  const first = Number(process.env.FAULTS_SEED ?? 0) % STRIDE;
  function* skips() {
    while (laid === fired) yield first + STRIDE * laid++;
  }
  const onFault = (kind: string) => {
    if (kind !== fault) return;
    fired++;
    venue.onFault(kind);
  };
  const failures: unknown[] = [];
  while (laid === fired && failures.length < MOST_FAILURES)
    await playAt({ ...venue, onFault }, skips()).catch((error) => failures.push(error));
  if (failures.length > 0) throw new AggregateError(failures);
}

export const sweepPass = (venue: Venue, fault: FaultName, thenDrop: boolean) =>
  sweep(venue, fault, (counting, skips) => {
    function* history() {
      for (const skip of skips) yield* (thenDrop ? killsThenDrop : passesWith)([{ on: "write", skip, fault }]);
    }
    return play(counting, history());
  });

/** The first pass also creates the namespaces, the Lease, the status and the hash key. */
export const sweepFirstPass = (venue: Venue, fault: FaultName) =>
  sweep(venue, fault, async (counting, skips) => {
    for (const skip of skips) {
      const traps: Trap[] = [{ on: "write", skip, fault }];
      await play(counting, [{ edits: [put("login")], traps, afterCrash: DROP_CREATED, end: "settle" }]);
    }
  });

/** From a commit to the end of its rollback, or of its promotion. */
export const sweepRelease = (venue: FleetVenue, gate: Gate, release: ReleaseRound, fault: ReleaseTrap["fault"]) =>
  sweep(venue, fault, (counting, skips) => {
    function* history(): Generator<ReleaseRound> {
      yield { brings: "good" };
      for (const skip of skips) {
        yield { ...release, traps: [{ on: "request", skip, fault }] };
        // Which shows that the next one is tried by itself.
        if (release.brings !== "good") yield { brings: "good" };
      }
    }
    return playReleases(counting, gate, history());
  });

/** From either to the other, a pass creates, updates, recreates, prunes, and hands a member over. */
const LAYOUTS: FleetRound["owners"][] = [
  { one: "shop", two: "shop", three: "shop" },
  { one: "shop", two: "cart", four: "shop" },
];

const sweepFleet = (venue: FleetVenue, fault: string, round: (skip: number) => Omit<FleetRound, "owners">) =>
  sweep(venue, fault, (counting, skips) => {
    function* history(): Generator<FleetRound> {
      let commits = 0;
      yield { owners: LAYOUTS[0] };
      for (const skip of skips) yield { ...round(skip), owners: LAYOUTS[++commits % 2] };
    }
    return playFleet(counting, history());
  });

/** At each request of a pass in another cluster. */
export const sweepRemotePass = (venue: FleetVenue, fault: FleetTrap["fault"], spare: FleetRound["spare"]) =>
  sweepFleet(venue, fault, (skip) => ({ spare, traps: [{ on: "request", skip, fault }] }));

const MOVE: FleetTrap = { on: "member write", skip: 0, fault: "both syncs aimed elsewhere" };

/** At each request of the pass that prunes two clusters, once a person has approved a move between them. */
export const sweepApproval = (venue: FleetVenue, fault: FleetTrap["fault"]) =>
  sweepFleet(venue, fault, (skip) => ({
    spare: "a copy",
    traps: [MOVE],
    afterApproval: [{ on: "request", skip, fault }],
  }));
