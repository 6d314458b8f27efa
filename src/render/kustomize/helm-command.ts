// A program of its own, which kustomize runs in place of helm. Only here can a chart be seen after kustomize has pulled
// it and before helm reads it, and only here can helm be given a flag.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { Traits } from "../helm/traits.ts";

/** Through links, as helm reads a chart. */
function* filesUnder(folder: string, visited: Set<string>): Generator<string> {
  const real = realpathSync(folder);
  if (visited.has(real)) return;
  visited.add(real);
  for (const path of readdirSync(real).map((name) => join(real, name))) {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats?.isDirectory()) yield* filesUnder(path, visited);
    else if (stats?.isFile()) yield path;
  }
}

async function hasOutwardSchema(chart: string): Promise<boolean> {
  const traits = new Traits();
  for (const file of filesUnder(chart, new Set())) await traits.note(readFileSync(file), file);
  return traits.hasOutwardSchema;
}

const args = process.argv.slice(2);
// The second is the release's name, or the flag that has one made up.
const [command, , chart = ""] = args;
if (command === "template" && (await hasOutwardSchema(chart).catch(() => true))) args.push("--skip-schema-validation");
const { status, error } = spawnSync("helm", args, { stdio: "inherit" });
// In the words that kustomize has for a missing git.
if (error) process.stderr.write(`exec: "helm": executable file not found (${error.message})\n`);
process.exitCode = status ?? 1;
