import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";

export const projectRoot = fileURLToPath(new URL("../..", import.meta.url));

export interface Result {
  /** null when a signal ended the process. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface LaunchOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  stdin?: string | Buffer;
}

// An exit handler does not run after SIGKILL or a crash. This shell sees its input close however we end,
// then kills the children and removes the folders that were last reported to it.
const REAPER = `
while read -r line; do pids=$line; done
[ -z "$pids" ] || { kill -9 $pids; sleep 1; }
rm -rf "$1"`;

const running = new Set<number>();
let session: { dir: string; report: () => void } | undefined;

function currentSession() {
  if (session) return session;
  const dir = mkdtempSync(join(tmpdir(), "setpoint-"));
  const reaper = spawn("sh", ["-c", REAPER, "reaper", dir], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
  reaper.unref();
  process.once("exit", () => running.size === 0 && rmSync(dir, { recursive: true, force: true }));
  session = { dir, report: () => reaper.stdin.write(`${[...running].join(" ")}\n`) };
  return session;
}

/** A new empty folder, gone at the latest when this process ends. */
export const scratchDir = (label: string) => mkdtempSync(join(currentSession().dir, `${label}-`));

export const removeDir = (dir: string) => rm(dir, { recursive: true, force: true, maxRetries: 5 });

/** Spawns a child that cannot outlive this process. Ctrl-C does not reach it, so the parent decides the order. */
export function spawnOwned(program: string, args: string[], { env, cwd }: LaunchOptions = {}) {
  const { report } = currentSession();
  const child = spawn(program, args, { env, cwd, detached: true });
  // A child may exit without reading its input; its exit code tells what went wrong.
  child.stdin.on("error", () => {});
  const { pid } = child;
  if (pid === undefined) return child;
  running.add(pid);
  report();
  child.once("exit", () => {
    running.delete(pid);
    report();
  });
  return child;
}

function collect(stream: Readable) {
  let text = "";
  stream.setEncoding("utf8").on("data", (chunk) => (text += chunk));
  return () => text;
}

export function launch(program: string, args: string[], options: LaunchOptions = {}) {
  const child = spawnOwned(program, args, options);
  const stdout = collect(child.stdout);
  const stderr = collect(child.stderr);
  child.stdin.end(options.stdin);
  const exited = once(child, "close").then(([code]): Result => ({ code, stdout: stdout(), stderr: stderr() }));
  return {
    pid: child.pid!,
    exited,
    stdout,
    stderr,
    isRunning: () => child.exitCode === null && child.signalCode === null,
    async end(signal: NodeJS.Signals) {
      child.kill(signal);
      return (await exited).code;
    },
  };
}

export type Launched = ReturnType<typeof launch>;

/** Runs a program that must succeed, and gives its output without the last newline. */
export async function run(program: string, args: string[], options?: LaunchOptions) {
  const { code, stdout, stderr } = await launch(program, args, options).exited;
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} exited with ${code}:\n${stderr || stdout}`);
  return stdout.trimEnd();
}
