import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { followSettings, type Reload } from "../../src/settings/reload.ts";
import { scratchDir } from "../harness/processes.ts";

const sync = (name: string) => `  - name: ${name}\n    repo: https://git.example/${name}.git\n`;
const START = `syncs:\n${sync("a")}`;
const DOUBTED = { mistake: expect.stringContaining("as if half written") };
const TAKEN = { settings: { syncs: [{ name: "a", prune: true }] } };

function replace(file: string, text: string) {
  writeFileSync(`${file}.new`, text);
  renameSync(`${file}.new`, file);
}

const withComment = (file: string, text: string) => writeFileSync(file, `${text}# Meant.\n`);

test.concurrent.for([
  ["a key of a sync", "    prune: false\n", writeFileSync, DOUBTED],
  ["a key at the top", "defaultServiceAccount: shop/deployer\n", writeFileSync, DOUBTED],
  ["a sync that would be retired", `${sync("b")}    onRemoval: prune\n`, writeFileSync, DOUBTED],
  ["a sync that becomes an orphan", sync("b"), writeFileSync, TAKEN],
  ["a key, by a rename", "    prune: false\n", replace, TAKEN],
  ["a key, with a comment in its place", "    prune: false\n", withComment, TAKEN],
] as const)("a settings file loses its last lines: %s", async ([, end, write, result], context) => {
  const file = join(scratchDir("settings"), "setpoint.yaml");
  const life = new AbortController();
  context.onTestFinished(() => life.abort());
  const reloads: Reload[] = [];
  const told = (count: number) => context.expect.poll(() => reloads).toHaveLength(count);
  writeFileSync(file, START + end);
  followSettings(file, (reload) => reloads.push(reload), life.signal);
  await told(1);
  write(file, START);
  await told(2);
  expect(reloads[1]).toMatchObject(result);
});
