import { setTimeout as sleep } from "node:timers/promises";
import type { ProxiedRequest } from "../../harness/proxy.ts";
import { hasReached, type Status } from "../../harness/status.ts";
import { CUT_OFF, openLink } from "../links.ts";
import { type FleetVenue, openRig } from "../rig.ts";
import { Violation } from "../rules.ts";
import { converge } from "../settle.ts";
import { createTraps, type FaultName, FAULTS, type Trigger } from "../traps.ts";
import { type Flaw, FLAWS, HEALTH, objectsOf, type Release, SOAK_MS } from "./release.ts";
import { openStage, type Stage } from "./stages.ts";

export interface ReleaseTrap extends Trigger {
  fault: FaultName | typeof CUT_OFF;
}

/** One commit, and what goes wrong around it. The first of a history is a good one that settles. */
export interface ReleaseRound {
  /** `nothing` changes no object. */
  brings: Flaw | "good" | "nothing";
  hasWaves?: boolean;
  traps?: ReleaseTrap[];
  /** The next commit comes this many milliseconds later. Without it, the round demands convergence. */
  rushMs?: number;
}

/** What makes `prod` wait for `staging`. With a gate no release times out, and without one none may crash later. */
export type Gate = "promoteFrom" | "step" | undefined;

const soak = `${SOAK_MS}ms`;
const GATES = {
  promoteFrom: [{}, { promoteFrom: ["staging"], soak }],
  step: [{ step: { of: "shop", index: 0 } }, { step: { of: "shop", index: 1 }, soak }],
};

const outcomesOf = ({ commits }: Release, { detail }: Status): string[] =>
  detail.history.filter(({ revision }) => commits.includes(revision)).map(({ outcome }) => outcome);

function whyNotThere(status: Status, good: Release) {
  if (!hasReached(status, good.commits.at(-1)!) || status.health !== "Healthy")
    return `is ${status.phase}: ${status.message}`;
  return outcomesOf(good, status).includes("Synced") ? undefined : "lacks the release in its history";
}

/** What is wrong with the status of a sync whose newest release is bad. `good` are those that it may be at. */
function whyNotBack(status: Status, bad: Release, good: Release[]) {
  const { reason, revision = "", message = "", labels, detail } = status;
  if (reason !== "RolledBack" || detail.release.failure) return `is ${status.phase}: ${message}`;
  if (!good.some(({ commits }) => commits.includes(revision))) return `is at ${revision}`;
  if (!bad.commits.some((it) => message.startsWith(it.slice(0, 7)))) return `blames another release: ${message}`;
  if (labels["setpoint.dev/attention"] !== "true") return "asks for no attention";
  const outcomes = outcomesOf(bad, status);
  if (!outcomes.includes("Failed") || outcomes.includes("Synced"))
    return `has the failed release in its history as [${outcomes.join()}]`;
  return status.health === "Healthy" ? undefined : `is ${status.health}`;
}

/**
 * Plays releases for a sync with `onFailure: rollback` in another cluster, and for a later stage at home. It throws a
 * `Violation` if a promise is broken.
 */
export async function playReleases(venue: FleetVenue, gate: Gate, history: Iterable<ReleaseRound>) {
  const rig = await openRig(venue);
  const { setpoint } = rig;
  const repo = await rig.gitServer.createRepo("shop");
  const releases: Release[] = [];
  /** The last release that `staging` has settled at. It may not go back further. */
  let floor = 0;

  const traps = createTraps<ReleaseTrap>(async ({ fault }, request) => {
    rig.fired(fault, `at ${request.method} ${request.path}`);
    return fault === CUT_OFF ? link.cutOffAWhile(request) : FAULTS[fault](request, rig);
  });
  async function rule(request: ProxiedRequest) {
    await staging.crashed();
    return traps.pass(prod.witness(staging.witness(request)));
  }
  const link = await openLink(rig, "east", venue.east, rule);
  const staging = openStage(rig, releases, "staging", link.cluster);
  const prod = openStage(rig, releases, "prod", rig.cluster, staging.spells);
  rig.proxy.intercept(rule);
  await rig.cluster.apply(link.secret());
  const common = { ...HEALTH, repo: repo.url, onFailure: "rollback", timeout: gate ? "10m" : "2s" };
  const syncs = [staging, ...(gate ? [prod] : [])].map(({ name, namespace }, at) => ({
    ...common,
    ...(gate && GATES[gate][at]),
    name,
    targetNamespace: namespace,
    cluster: [link.name][at],
  }));
  setpoint.configure(syncs, rig.sharding);

  async function push({ brings, hasWaves }: ReleaseRound) {
    const flaw = FLAWS.find((it) => it === brings);
    if (brings !== "nothing") releases.push({ version: releases.length, flaw, hasWaves, commits: [] });
    const release = releases.at(-1)!;
    const commit = await repo.commit({ "shop.yaml": objectsOf(release), README: `${release.commits.length}` });
    release.commits.push(commit);
    rig.note(`push ${commit.slice(0, 7)}: release ${release.version}, ${brings}`);
  }

  async function whyNotSettled(stage: Stage) {
    await stage.finishDeletions();
    const [status, tip] = [await setpoint.status(stage.name), releases.at(-1)!];
    const good = releases.slice(stage === staging ? floor : 0).filter(({ flaw }) => !flaw);
    const why = tip.flaw ? stage === staging && whyNotBack(status, tip, good) : whyNotThere(status, tip);
    const at = good.find(({ commits }) => commits.includes(status.revision!));
    return why || !at ? `${stage.name} ${why || `is at ${status.revision}`}` : stage.unlike(at);
  }

  async function whatIsWrong() {
    await traps.sprung();
    if (!rig.hasExited()) rig.start();
    const wrong = (await whyNotSettled(staging)) ?? (gate && (await whyNotSettled(prod)));
    return wrong ? new Violation("no convergence", wrong) : undefined;
  }

  async function settle(quietPolls: number) {
    await converge(rig, whatIsWrong, quietPolls);
    traps.disarm();
    floor = staging.begun().version;
    if (!releases.at(-1)!.flaw) await staging.clearStorage();
    rig.note("settled");
  }

  return rig
    .tell(async () => {
      for (const round of history) {
        const { rushMs } = round;
        traps.arm(round.traps ?? []);
        await push(round);
        rig.start();
        await (rushMs === undefined ? settle(1) : sleep(rushMs));
      }
      await settle(4);
    })
    .finally(link.cluster.close);
}
