import { hasReached, type Status } from "../../harness/status.ts";
import { VALUE } from "../cast.ts";
import type { FleetVenue } from "../rig.ts";
import { Violation } from "../rules.ts";
import { converge } from "../settle.ts";
import { createTraps, type FaultName, FAULTS, type Trigger } from "../traps.ts";
import { type Layout, namesOf, ROAMING, type SyncName, SYNCS } from "./fleet.ts";
import { type UpheavalName, UPHEAVALS } from "./upheavals.ts";
import { type FleetWorld, openFleet } from "./world.ts";

export interface FleetTrap extends Trigger {
  fault: FaultName | UpheavalName;
}

/** One commit, and what goes wrong around it. A person approves each change of cluster, and then all must converge. */
export interface FleetRound {
  owners: Layout["owners"];
  /** What the cluster that no sync is in has beforehand. By default, whatever has been left there. */
  spare?: "nothing" | "a copy";
  traps?: FleetTrap[];
  /** Laid when the person approves. None of them changes a cluster. */
  afterApproval?: FleetTrap[];
}

const APPROVAL = "setpoint.dev/approve-prune";

type Traps = ReturnType<typeof createTraps<FleetTrap>>;

/** Until `whyNot` has nothing against any sync. An agent that a trap has killed is started again. */
function untilAll(world: FleetWorld, traps: Traps, whyNot: (sync: SyncName, status: Status) => Promise<unknown>) {
  const look = async () => {
    await traps.sprung();
    if (!world.hasExited()) world.start();
    const wrong: string[] = [];
    for (const sync of SYNCS) {
      const status = await world.setpoint.status(sync);
      const why = await whyNot(sync, status);
      if (typeof why === "string") wrong.push(`${sync} ${why}, and is ${status.reason}: ${status.message}`);
    }
    return wrong.length > 0 ? new Violation("no convergence", wrong.join("; ")) : undefined;
  };
  return converge(world, look, 1);
}

async function whyNotConverged(world: FleetWorld, sync: SyncName, status: Status) {
  if (!hasReached(status, world.tip) || status.heldId) return "is not done";
  const { layout, fleet } = world;
  const members = (await world.membersIn(fleet[sync].to)).filter((it) => world.ownerOf(it) === sync);
  const has = members.map(({ metadata }) => `${metadata.name} at ${metadata.annotations[VALUE]}`).toSorted();
  const wanted = namesOf(sync, layout).map((name) => `${name} at ${layout.version}`);
  return has.join() === wanted.toSorted().join() ? undefined : `has ${has.join(", ")} in ${fleet[sync].to}`;
}

const isRedirected = ({ traps = [] }: FleetRound) => traps.some(({ fault }) => fault.startsWith("address"));

async function playRound(world: FleetWorld, traps: Traps, round: FleetRound) {
  const { fleet, removed, secrets } = world;
  if (round.spare) await world.rebuildSpare(round.spare === "a copy");
  traps.arm(round.traps ?? []);
  await world.commit(round.owners);
  await untilAll(world, traps, async (sync, { reason, attemptedRevision }) =>
    removed.has(world.aims[sync])
      ? reason !== "ClusterNotFound" && "has not missed its cluster"
      : attemptedRevision !== world.tip && "has not tried the commit",
  );
  traps.disarm();
  await traps.sprung();

  for (const name of removed) await world.declare(name, secrets.get(name)!);
  // An idle agent would find out by itself, but only when it renews a watch.
  for (const sync of ROAMING) if (fleet[sync].hasStrayed) secrets.get(world.aims[sync])!.link.proxy.cutWatches();
  // An agent cannot tell that some of its writes went to another cluster, if the address leads back before it asks.
  if (isRedirected(round) && ROAMING.some((it) => fleet[it].hasStrayed && fleet[it].to === fleet[it].from))
    await world.kill();
  await untilAll(world, traps, async (sync, { detail, heldId, attemptedRevision }) => {
    const { from, to } = fleet[sync];
    if (detail?.reached?.id !== world.ids[to] || detail.outage) return `has not reached ${to}`;
    return from !== to && (!heldId || attemptedRevision !== world.tip) && "holds nothing after its move";
  });

  traps.arm(round.afterApproval ?? []);
  const approved = new Set<string>();
  await untilAll(world, traps, async (sync, status) => {
    const { heldId, annotations } = status;
    if (heldId && fleet[sync].hasStrayed && !approved.has(sync + heldId) && annotations[APPROVAL] !== heldId) {
      fleet[sync].isApproved = true;
      approved.add(sync + heldId);
      world.note(`approval of ${sync}: ${heldId}`);
      await world.setpoint.annotate({ [APPROVAL]: heldId }, sync);
    }
    if (status.reason === "OwnedByOther") await world.removeStrangers(sync);
    return whyNotConverged(world, sync, status);
  });
  traps.disarm();
  await traps.sprung();
  for (const sync of SYNCS) fleet[sync] = { from: fleet[sync].to, to: fleet[sync].to };
  world.note("settled");
}

/** Plays commits for syncs whose cluster fails or changes under them. It throws a `Violation` if a promise is broken. */
export async function playFleet(venue: FleetVenue, history: Iterable<FleetRound>) {
  const traps = createTraps<FleetTrap>(async ({ fault }, request) => {
    world.fired(fault, `at ${request.method} ${request.path}`);
    if (fault in FAULTS) return FAULTS[fault](request, world);
    await UPHEAVALS[fault](world, request);
    return request.forward();
  });
  const world = await openFleet(venue, traps.pass);
  return world
    .tell(async () => {
      for (const round of history) await playRound(world, traps, round);
    })
    .finally(world.close);
}
