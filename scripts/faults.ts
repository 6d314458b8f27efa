import { sum } from "es-toolkit";
import fc from "fast-check";
import pMap from "p-map";
import { getBorderCharacters, table } from "table";
import { KILLS, passesDuring, passesWith, sweepFirstPass, sweepPass } from "../test/faults/campaign.ts";
import { buildCommand } from "../test/harness/build.ts";
import { startControlPlane } from "../test/harness/control-plane.ts";
import { histories } from "../test/model/histories.ts";
import { OUTAGES } from "../test/model/outages.ts";
import { play } from "../test/model/play.ts";
import { Violation } from "../test/model/rules.ts";
import { FAULTS } from "../test/model/traps.ts";

const seed = Number(process.env.FAULTS_SEED ?? 1);
const wanted = Number(process.env.FAULTS_COUNT ?? 1000);
const RANDOM_LANES = 5;

const startedMs = Date.now();
const [command, access] = await Promise.all([buildCommand(), startControlPlane()]);
const fired = new Map([...Object.keys(FAULTS), ...Object.keys(OUTAGES)].map((kind) => [kind, 0]));
const total = () => sum([...fired.values()]);
const failures: Error[] = [];

function onFault(kind: string) {
  fired.set(kind, fired.get(kind)! + 1);
  if (total() % 100 === 0) console.error(`${total()} faults so far`);
}
const venue = { access, command, onFault };

const attempt = (what: string, work: Promise<unknown>) =>
  work.catch((error: Error) => {
    failures.push(error);
    console.error(`\nFAILED: ${what}\n${error instanceof Violation ? error.message : error.stack}\n`);
  });

function* seeds() {
  for (let next = seed; total() < wanted && failures.length < 10; next++) yield next;
}

function playSeed(next: number) {
  const [history] = fc.sample(histories({ least: 12, most: 12 }, 10), { seed: next, numRuns: 1, unbiased: true });
  return attempt(`the history of FAULTS_SEED=${next}`, play(venue, history));
}

const hang = passesWith([{ on: "member write", skip: 0, fault: "no answer until the agent times out" }]);
await Promise.all([
  pMap(seeds(), playSeed, { concurrency: RANDOM_LANES }),
  attempt("a request with no answer", play(venue, hang)),
  attempt("a fetch with no end", play(venue, passesDuring(["hanging Git fetch, until the agent times out"]))),
  ...KILLS.flatMap((kill) => [
    attempt(`${kill}, at each write`, sweepPass(venue, kill, false)),
    attempt(`${kill}, at each write, then a drop`, sweepPass(venue, kill, true)),
    attempt(`${kill}, at each write of the first pass`, sweepFirstPass(venue, kill)),
  ]),
]);
// Alone, since it would also take the server from the other histories' checks.
const restarts = (["write", "member write", "delete"] as const).map((on) => ({
  on,
  skip: 0,
  fault: "API server restart" as const,
}));
await attempt("API server restarts", play(venue, passesWith(restarts)));
await access.stop();

const violations = (kind: Violation["kind"]) =>
  failures.filter((it) => it instanceof Violation && it.kind === kind).length;
const rows = [
  ["FAULT", "FIRED"],
  ...fired,
  ["", ""],
  ["Faults in all", total()],
  ["Wrong deletions", violations("wrong deletion")],
  ["Orphans", violations("orphan")],
  ["Histories that did not converge", violations("no convergence")],
  ["Histories that could not be played", failures.filter((it) => !(it instanceof Violation)).length],
  ["Seconds", Math.round((Date.now() - startedMs) / 1000)],
];
const plain = { border: getBorderCharacters("void"), drawHorizontalLine: () => false };
console.log(table(rows, { ...plain, columns: [{}, { alignment: "right" }] }));

const unfired = [...fired.keys()].filter((kind) => fired.get(kind) === 0);
if (unfired.length > 0) console.error(`These faults never fired: ${unfired.join("; ")}`);
process.exitCode = failures.length + unfired.length > 0 ? 1 : 0;
