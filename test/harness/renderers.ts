import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { run, scratchDir } from "./processes.ts";
import { toYaml } from "./repo.ts";
import type { Setpoint } from "./setpoint.ts";
import { toolsPath } from "./tools.ts";

export const kustomization = (fields: object) => ({
  apiVersion: "kustomize.config.k8s.io/v1beta1",
  kind: "Kustomization",
  ...fields,
});

/** Puts a shell script in the place of a program, for the processes started afterwards. */
export function replaceProgram({ env }: Setpoint, program: string, script: string) {
  const dir = scratchDir("bin");
  writeFileSync(join(dir, program), `#!/bin/sh\nPATH='${toolsPath}'\n${script}\n`, { mode: 0o755 });
  env.PATH = [dir, env.PATH].join(delimiter);
}

/** Gives the number of times that the real program has been started so far. */
export function countRuns(setpoint: Setpoint, program: string) {
  const log = join(scratchDir("runs"), "log");
  replaceProgram(setpoint, program, `printf . >> '${log}'; exec ${program} "$@"`);
  return () => (existsSync(log) ? readFileSync(log).length : 0);
}

/** Gives the command a temporary folder of its own, and lists what is in it. */
export function watchTemporary({ env }: Setpoint) {
  const dir = (env.TMPDIR = scratchDir("tmp"));
  return () => readdirSync(dir);
}

export async function ageKey() {
  const home = scratchDir("sops");
  const options = { env: { PATH: toolsPath, HOME: home }, cwd: home };
  const text = await run("age-keygen", [], options);
  const recipient = /age1\w+/.exec(text)![0];
  /** The ending of `name` decides the format. */
  async function encrypt(name: string, content: string | Uint8Array | object, ...flags: string[]) {
    const isRaw = typeof content === "string" || content instanceof Uint8Array;
    writeFileSync(join(home, name), isRaw ? content : toYaml(content));
    return `${await run("sops", ["--encrypt", "--age", recipient, ...flags, name], options)}\n`;
  }
  return { text, encrypt };
}
