// Switches off each delete guard in a scratch copy, and expects a test to fail. Arguments choose guards by words.
import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { escapeRegExp } from "es-toolkit";
import { marksUnder, switchedOff } from "../test/faults/marks.ts";
import { type Switch, SWITCHES } from "../test/faults/switches.ts";
import { startControlPlane } from "../test/harness/control-plane.ts";
import { launch, projectRoot, run, scratchDir } from "../test/harness/processes.ts";
import { toolsPath } from "../test/harness/tools.ts";

/** A test that misses a guard often waits for its deadline, so several run side by side. */
const LANES = 3;

function scratchCopy() {
  const copy = scratchDir("guards");
  for (const entry of "src test docs scripts config package.json tsconfig.json vitest.config.ts".split(" "))
    cpSync(join(projectRoot, entry), join(copy, entry), { recursive: true });
  symlinkSync(join(projectRoot, "node_modules"), join(copy, "node_modules"));
  return copy;
}

/** The tests that ran, as vitest reports them. */
async function runTests(copy: string, tests: Switch["caughtBy"][]): Promise<any[]> {
  // A build that fails would fail any test, and prove nothing.
  await run("npm", ["run", "--silent", "build"], { cwd: copy });
  const report = join(copy, "report.json");
  rmSync(report, { force: true });
  const files = tests.map(([file]) => `test/cluster/${file}.test.ts`);
  const names = tests.map(([, name]) => escapeRegExp(name)).join("|");
  const options = ["--bail=1", "--reporter=json", `--outputFile=${report}`, `--testNamePattern=${names}`];
  const env = { ...process.env, PATH: toolsPath, TEST_CONTROL_PLANE: JSON.stringify(controlPlane.address) };
  await launch(process.execPath, ["node_modules/vitest/vitest.mjs", "run", ...options, ...files], { cwd: copy, env })
    .exited;
  const { testResults } = JSON.parse(readFileSync(report, "utf8"));
  return testResults.flatMap(({ assertionResults }: any) => assertionResults);
}

const failureIn = (results: any[]) => results.find(({ status }) => status === "failed");

async function checkBaseline(switches: Switch[]) {
  const results = await runTests(
    copies[0],
    switches.map(({ caughtBy }) => caughtBy),
  );
  const failed = failureIn(results);
  if (failed) throw new Error(`"${failed.title}" fails with every guard on:\n${failed.failureMessages[0]}`);
  const missing = switches.find(
    ({ caughtBy: [, name] }) => !results.some(({ title, status }) => title.includes(name) && status === "passed"),
  );
  if (missing) throw new Error(`No test is named "${missing.caughtBy[1]}". Update test/faults/switches.ts.`);
}

async function isCaught(copy: string, { guard, off, caughtBy }: Switch) {
  const mark = marks.find((it) => it.guard === guard)!;
  writeFileSync(join(copy, mark.file), switchedOff(mark, off));
  const failed = failureIn(await runTests(copy, [caughtBy]));
  writeFileSync(join(copy, mark.file), mark.source);
  const why = failed?.failureMessages[0].split("\n")[0].slice(0, 100) ?? `"${caughtBy[1]}" still passes`;
  console.log(`${failed ? "caught" : "MISSED"}  ${guard}\n        ${caughtBy[0]}: ${why}`);
  return failed !== undefined;
}

// This also installs the tests' programs, which the copies then find on the PATH.
await run("npx", ["vitest", "run", "test/unit/switches.test.ts"], { cwd: projectRoot });
const copies = Array.from({ length: LANES }, scratchCopy);
const marks = marksUnder(projectRoot);
const words = process.argv.slice(2);
const chosen = SWITCHES.filter(({ guard }) => words.length === 0 || words.some((word) => guard.includes(word)));
if (chosen.length === 0) throw new Error(`No guard's comment has the words ${words.join(" or ")}.`);

const controlPlane = await startControlPlane({ controllers: true });
try {
  console.log("With every guard on, the tests must pass.");
  await checkBaseline(chosen);
  let caught = 0;
  const left = chosen.values();
  await Promise.all(
    copies.map(async (copy) => {
      for (const it of left) if (await isCaught(copy, it)) caught++;
    }),
  );
  console.log(`${caught} of ${chosen.length} guards fail a test when switched off.`);
  process.exitCode = caught === chosen.length ? 0 : 1;
} finally {
  await controlPlane.stop();
}
