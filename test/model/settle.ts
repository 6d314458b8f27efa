import { setTimeout as sleep } from "node:timers/promises";
import { hasReached } from "../harness/status.ts";
import { POLL_MS, type Rig } from "./rig.ts";
import { differences, orphans, Violation } from "./rules.ts";
import { auditDeletions, isLease } from "./witness.ts";
import type { World } from "./world.ts";

/** Longer than the agent waits for an answer, plus its back-off. It only catches a hang. */
export const DEADLINE_MS = Number(process.env.MODEL_DEADLINE_MS ?? 100_000);

async function whatIsWrong(world: World) {
  const tree = world.tree();
  const statuses = await world.statuses();
  const orphaned = await world.orphanedStatuses();
  const behind = [
    ...[...statuses].flatMap(([sync, status]) => (hasReached(status, world.tipOf(sync)!) ? [] : [{ sync, status }])),
    // Only a hold keeps the status of a name that has gone.
    ...orphaned.flatMap((status) =>
      status.reason === "Orphaned" && status.heldId ? [] : [{ sync: "a former name", status }],
    ),
  ];
  if (behind.length > 0) {
    const lines = behind.map(({ sync, status }) => `${sync} is ${status.phase}: ${status.message}`);
    return new Violation("no convergence", lines.join("; "));
  }
  const sight = { ...world, tree, statuses, orphaned, objects: await world.objects() };
  const [unlike, lost] = [differences(sight), orphans(sight)];
  if (unlike.length > 0) return new Violation("no convergence", unlike.join("; "));
  return lost.length > 0 ? new Violation("orphan", lost.join("; ")) : undefined;
}

async function whatStirs({ proxies }: Rig, quietPolls: number) {
  const from = proxies.map(({ requests }) => requests.length);
  await sleep(quietPolls * POLL_MS);
  const since = proxies.flatMap(({ requests }, at) => requests.slice(from[at]));
  const write = since.find((request) => request.isWrite && !isLease(request));
  return write && new Violation("no convergence", `writes go on: ${write.method} ${write.path}`);
}

export function throwIfViolated({ violations }: Rig) {
  if (violations.length > 0) throw violations[0];
}

/** Until `look` finds nothing wrong, and no cluster then sees a write for `quietPolls`. */
export async function converge(rig: Rig, look: () => Promise<Violation | undefined>, quietPolls: number) {
  const deadline = Date.now() + DEADLINE_MS;
  for (;;) {
    throwIfViolated(rig);
    if (rig.hasExited()) throw new Violation("no convergence", "the agent has exited");
    const wrong = (await look()) ?? (await whatStirs(rig, quietPolls));
    if (!wrong && rig.isUp()) return throwIfViolated(rig);
    if (Date.now() > deadline) throw wrong ?? new Violation("no convergence", "the agent is down");
    await sleep(POLL_MS / 2);
  }
}

/** With no more faults, and no nudge, the cluster must come to match Git and then see no write for `quietPolls`. */
export async function settle(world: World, quietPolls: number) {
  await converge(world, () => whatIsWrong(world), quietPolls);
  await auditDeletions(world);
  throwIfViolated(world);
  world.hasSettled = true;
  world.pins = [];
  world.note("settled");
}
