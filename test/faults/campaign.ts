import type { Name } from "../model/cast.ts";
import type { OutageName } from "../model/outages.ts";
import { play, type Round } from "../model/play.ts";
import type { FaultName, Trap } from "../model/traps.ts";
import type { Edit, Entry } from "../model/tree.ts";
import type { Venue } from "../model/world.ts";

export const KILLS = ["SIGKILL before the server acts", "SIGKILL after the server acted"] as const;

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

/** Traps for the first write, the second and so on, until the pass has ended without reaching one. */
function atEachWrite(venue: Venue, fault: FaultName) {
  let fired = 0;
  function* traps(): Generator<Trap> {
    for (let skip = 0; skip === fired; skip++) yield { on: "write", skip, fault };
  }
  const onFault = (kind: string) => {
    fired++;
    venue.onFault(kind);
  };
  return { counting: { ...venue, onFault }, traps: traps() };
}

export async function sweepPass(venue: Venue, fault: FaultName, thenDrop: boolean) {
  const { counting, traps } = atEachWrite(venue, fault);
  function* history() {
    for (const trap of traps) yield* (thenDrop ? killsThenDrop : passesWith)([trap]);
  }
  await play(counting, history());
}

/** The first pass also creates the namespaces, the Lease, the status and the hash key. */
export async function sweepFirstPass(venue: Venue, fault: FaultName) {
  const { counting, traps } = atEachWrite(venue, fault);
  for (const trap of traps)
    await play(counting, [{ edits: [put("login")], traps: [trap], afterCrash: DROP_CREATED, end: "settle" }]);
}
