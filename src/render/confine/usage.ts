import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { promisify } from "node:util";
import { attempt } from "es-toolkit";

export interface Usage {
  /** The process group. */
  readonly group: number;
  readonly bytes: number;
}

const groupByPid = new Map<string, number>();

/** Empty for a process that has ended. */
function procFile(pid: string, name: string): string {
  return attempt(() => readFileSync(`/proc/${pid}/${name}`, "latin1"))[1] ?? "";
}

/** Leaves out the programs' own code where the kernel tells it apart, since all runs share that. */
export function usageByProc(groups: ReadonlySet<number>): Usage[] {
  const pids = new Set(readdirSync("/proc").filter((name) => /^\d/.test(name)));
  for (const pid of groupByPid.keys()) if (!pids.has(pid)) groupByPid.delete(pid);
  return [...pids].flatMap((pid) => {
    // After the name in brackets come the state, the parent and the group.
    const group = groupByPid.get(pid) ?? Number(/.*\) \S+ \d+ (\d+)/s.exec(procFile(pid, "stat"))?.[1]);
    groupByPid.set(pid, group);
    if (!groups.has(group)) return [];
    const status = procFile(pid, "status");
    const [, kib = 0] = /^RssAnon:\s*(\d+)/m.exec(status) ?? /^VmRSS:\s*(\d+)/m.exec(status) ?? [];
    return [{ group, bytes: Number(kib) * 1024 }];
  });
}

export async function usageByPs(groups: ReadonlySet<number>): Promise<Usage[]> {
  const { stdout } = await promisify(execFile)("/bin/ps", ["-A", "-o", "pgid=", "-o", "rss="]);
  const all = Array.from(stdout.matchAll(/(\d+) +(\d+)/g), ([, group, kib]) => ({
    group: Number(group),
    bytes: Number(kib) * 1024,
  }));
  return all.filter(({ group }) => groups.has(group));
}

/** The resident memory of each process in these groups. The image has no `ps`, and macOS no /proc. */
export async function usageOf(groups: ReadonlySet<number>): Promise<Usage[]> {
  return process.platform === "linux" ? usageByProc(groups) : usageByPs(groups);
}
