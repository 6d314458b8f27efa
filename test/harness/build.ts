import { cpSync } from "node:fs";
import { join } from "node:path";
import { projectRoot, run, scratchDir } from "./processes.ts";

/** Builds, and gives the path of a private copy of the command, which a later build cannot change under us. */
export async function buildCommand() {
  await run("npm", ["run", "--silent", "build"], { cwd: projectRoot });
  const copy = scratchDir("command");
  for (const entry of ["dist", "package.json"])
    cpSync(join(projectRoot, entry), join(copy, entry), { recursive: true });
  return join(copy, "dist", "setpoint.js");
}
