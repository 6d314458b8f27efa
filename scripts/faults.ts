// Runs the scenarios whose names match the argument, a regular expression, or all of them.
import { partition, sumBy } from "es-toolkit";
import pMap from "p-map";
import { getBorderCharacters, table } from "table";
import { SCENARIOS } from "../test/faults/scenarios.ts";
import { buildCommand } from "../test/harness/build.ts";
import { startControlPlane } from "../test/harness/control-plane.ts";
import { OUTAGES } from "../test/model/outages.ts";
import { Violation } from "../test/model/rules.ts";
import { FAULTS } from "../test/model/traps.ts";

const filter = new RegExp(process.argv[2] ?? "");
const lanes = Number(process.env.FAULTS_LANES ?? 6);
const chosen = SCENARIOS.filter(({ name }) => filter.test(name)).map((it) => ({ ...it, fired: 0, wrong: 0 }));
if (chosen.length === 0)
  throw new Error(`No scenario matches. There are:\n${SCENARIOS.map((it) => it.name).join("\n")}`);

const startedMs = Date.now();
const [command, access, east] = await Promise.all([buildCommand(), startControlPlane(), startControlPlane()]);
const west = await startControlPlane({ twin: east.address });
const unfired = new Set(chosen.length < SCENARIOS.length ? [] : [...Object.keys(FAULTS), ...Object.keys(OUTAGES)]);
const failures: Error[] = [];

async function attempt(scenario: (typeof chosen)[number]) {
  const onFault = (kind: string) => {
    scenario.fired++;
    unfired.delete(kind);
  };
  await scenario.run({ access, east, west, command, onFault }).catch((thrown: Error) => {
    for (const error of thrown instanceof AggregateError ? thrown.errors : [thrown]) {
      scenario.wrong++;
      failures.push(error);
      console.error(`\nFAILED: ${scenario.name}\n${error instanceof Violation ? error.message : error.stack}\n`);
    }
  });
  if (scenario.fired === 0) unfired.add(scenario.name);
  console.error(`${scenario.name}: ${scenario.fired} fired, ${scenario.wrong} wrong`);
}

const [alone, together] = partition(chosen, ({ isAlone = false }) => isAlone);
await pMap(together, attempt, { concurrency: lanes });
await pMap(alone, attempt, { concurrency: 1 });
await Promise.all([access, east, west].map((it) => it.stop()));

const violations = (kind: Violation["kind"]) =>
  failures.filter((it) => it instanceof Violation && it.kind === kind).length;
const rows = [
  ["SCENARIO", "FIRED", "WRONG"],
  ...chosen.map(({ name, fired, wrong }) => [name, fired, wrong]),
  ["", "", ""],
  ["Faults in all", sumBy(chosen, ({ fired }) => fired), failures.length],
  ["Wrong deletions", "", violations("wrong deletion")],
  ["Orphans", "", violations("orphan")],
  ["Bad revisions", "", violations("bad revision")],
  ["Histories that did not converge", "", violations("no convergence")],
  ["Histories that could not be played", "", failures.filter((it) => !(it instanceof Violation)).length],
];
const plain = { border: getBorderCharacters("void"), drawHorizontalLine: () => false };
console.log(table(rows, { ...plain, columns: [{}, { alignment: "right" }, { alignment: "right" }] }));
console.log(`It took ${Math.round((Date.now() - startedMs) / 1000)} s.`);

if (unfired.size > 0) console.error(`These faults never fired: ${[...unfired].join("; ")}`);
process.exitCode = failures.length + unfired.size > 0 ? 1 : 0;
