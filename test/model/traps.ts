import type { ProxiedRequest } from "../harness/proxy.ts";
import { NAMES } from "./cast.ts";
import { meddle, type Meddling } from "./meddling.ts";
import type { Rig } from "./rig.ts";
import type { Edit } from "./tree.ts";
import { isEvent, isLease, isQuestion, witness } from "./witness.ts";
import type { World } from "./world.ts";

/** Ends the request in the server's place. */
type Fault = (request: ProxiedRequest, rig: Rig) => unknown;

export const FAULTS = {
  "409": (request) => request.respond(409),
  "429": (request) => request.respond(429, undefined, { "retry-after": "0" }),
  "500": (request) => request.respond(500),
  "500 after the server acted": (request) => request.forward().then(() => request.respond(500)),
  "504 time-out": (request) => request.respond(504),
  "504 time-out after the server acted": (request) => request.forward().then(() => request.respond(504)),
  "connection reset": (request) => request.drop(),
  "lost answer": (request) => request.loseAnswer(),
  "no answer until the agent times out": (request) => request.forward().then(request.hang),
  "SIGKILL before the server acts": (request, rig) => rig.kill().then(request.drop),
  "SIGKILL after the server acted": (request, rig) => request.forward().then(rig.kill).then(request.drop),
  async "API server restart"(request, rig) {
    await request.forward();
    request.drop();
    await rig.alone(rig.venue.access.restartApiServer!);
  },
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof FAULTS;

export const KILLS = ["SIGKILL before the server acts", "SIGKILL after the server acted"] as const;

const TARGETS = {
  request: (request) => !isLease(request) && !isEvent(request),
  /** Renewals of the Lease come by the clock, and would shift the count. */
  write: (request) => request.isWrite && !(isLease(request) && request.method !== "POST"),
  "member write": (request) => request.isWrite && !request.path.includes("-agent") && !isEvent(request),
  delete: (request) => request.method === "DELETE" && !isQuestion(request) && !isLease(request),
  question: (request) => request.isWrite && isQuestion(request),
  read: (request) => !request.isWrite && !request.isWatch,
} satisfies Record<string, (request: ProxiedRequest) => boolean>;

/** Lets `skip` such requests pass, and springs at the next. */
export interface Trigger {
  on: keyof typeof TARGETS;
  skip: number;
}

/** It pushes a commit, meddles with that very object, or injects a fault. */
export interface Trap extends Trigger {
  push?: Edit[];
  meddle?: Meddling;
  fault?: FaultName;
}

async function spring(world: World, { push, meddle: how, fault }: Trap, request: ProxiedRequest) {
  if (push) await world.commit(push);
  const name = NAMES.find((it) => request.path.endsWith(`/${it}`));
  if (how && name) await meddle(world, how, name);
  if (!fault) return request.forward();
  world.fired(fault, `at ${request.method} ${request.path}`);
  if (!request.isWrite || fault === "API server restart") world.mayHoldAny ||= !world.hasSettled;
  return FAULTS[fault](request, world);
}

/** `onSprung` has to end the request, or send it on. */
export function createTraps<T extends Trigger & { fault?: string }>(
  onSprung: (trap: T, request: ProxiedRequest) => Promise<unknown>,
) {
  let armed: T[] = [];
  const springing: Promise<unknown>[] = [];
  return {
    pass(this: void, request: ProxiedRequest) {
      const due = armed.filter((trap) => TARGETS[trap.on](request) && trap.skip-- <= 0).at(0);
      if (!due) return request.forward();
      armed = armed.filter((trap) => trap !== due);
      const sprung = onSprung(due, request);
      if (due.fault !== "no answer until the agent times out") springing.push(sprung);
      return sprung;
    },
    arm: (traps: T[]) => void armed.push(...structuredClone(traps)),
    /** Waits for those that have sprung to finish. */
    sprung: () => Promise.all(springing.splice(0)),
    disarm: () => void (armed = []),
  };
}

/** Sends all the agent's requests past the witness and the traps. */
export function layTraps(world: World) {
  const traps = createTraps<Trap>((trap, request) => spring(world, trap, request));
  world.proxy.intercept((request) => traps.pass(witness(world, request)));
  return traps;
}
