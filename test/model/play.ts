import { type Name, type SyncName, SYNCS } from "./cast.ts";
import { meddle, type Meddling } from "./meddling.ts";
import { comes, type OutageName, OUTAGES } from "./outages.ts";
import { POLL_MS, type Venue } from "./rig.ts";
import { type Listing, relist } from "./roster.ts";
import { DEADLINE_MS, settle, throwIfViolated } from "./settle.ts";
import { spread } from "./shards.ts";
import { release, steer, type Steering } from "./steering.ts";
import { layTraps, type Trap } from "./traps.ts";
import { type Edit, isBroken } from "./tree.ts";
import { isLease } from "./witness.ts";
import { openWorld, type World } from "./world.ts";

/** One commit, and what goes wrong around it. */
export interface Round {
  edits: Edit[];
  byHand?: [Meddling, Name][];
  /** Takes effect before the commit, and lasts until another for that sync, or until a round settles. */
  steering?: Steering;
  /** Follows the commit at once. */
  listing?: Listing;
  traps?: Trap[];
  outage?: OutageName;
  /** Pushed while the agent is down, if the round kills it. */
  afterCrash?: Edit[];
  /** `rush` goes straight on, `pause` lets the agent work, `settle` ends all faults and demands convergence. */
  end: "rush" | "pause" | "settle";
}

type Traps = ReturnType<typeof layTraps>;

const LAST_QUIET_POLLS = 4;

/** Until the agent has applied the tip or died. Unless `isPatient`, also until it sits out a back-off. */
async function pause(world: World, isPatient: boolean) {
  const hasBegun = (log: string) => (world.replicas.length > 1 ? log.includes("among") : log !== "");
  const goalOf = (sync: SyncName) => (world.steered.has(sync) ? world.steered.get(sync) : (world.tipOf(sync) ?? ""));
  const lastRequest = () => world.proxy.requests.findLast((it) => !isLease(it));
  let [last, sinceMs] = [lastRequest(), Date.now()];
  await comes(() => {
    if (lastRequest() !== last) [last, sinceMs] = [lastRequest(), Date.now()];
    const isDone = [...world.names.keys()].every((sync) => [undefined, world.revisions[sync]].includes(goalOf(sync)));
    const mayGiveUp = world.logs().every(hasBegun) && (!isPatient || isBroken(world.tree()) || world.steered.size > 0);
    const quietMs = isDone ? POLL_MS / 4 : mayGiveUp ? POLL_MS * 3 : Infinity;
    return !world.isUp() || world.violations.length > 0 || Date.now() - sinceMs > quietMs;
  }, DEADLINE_MS);
}

async function heal(world: World, traps: Traps, quietPolls: number) {
  traps.disarm();
  await traps.sprung();
  await release(world);
  if (isBroken(world.tree())) await world.commit(SYNCS.map((mend) => ({ mend })));
  world.start();
  await settle(world, quietPolls);
}

async function playRound(world: World, traps: Traps, round: Round) {
  const { edits, byHand = [], steering, listing, outage, afterCrash, end } = round;
  const change = async () => {
    for (const [how, name] of byHand) await meddle(world, how, name);
    if (steering) await steer(world, steering);
    await world.commit(edits);
    if (listing) await relist(world, listing);
  };
  traps.arm(round.traps ?? []);
  if (!outage) await change();
  else if (await OUTAGES[outage](world, change)) world.fired(outage);
  world.start();
  if (end !== "rush") await pause(world, end === "settle");
  if (end === "settle") traps.disarm();
  await traps.sprung();
  if (afterCrash && !world.isUp()) await world.commit(afterCrash);
  world.start();
  if (end === "settle") await heal(world, traps, 1);
  if (end !== "rush") await spread(world);
  throwIfViolated(world);
}

/** Plays a history from nothing, and tells what happened. It throws a `Violation` if a promise is broken. */
export async function play(venue: Venue, history: Iterable<Round>) {
  const world = await openWorld(venue);
  const traps = layTraps(world);
  return world.tell(async () => {
    for (const round of history) await playRound(world, traps, round);
    await heal(world, traps, LAST_QUIET_POLLS);
  });
}
