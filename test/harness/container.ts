// One container on the stand-in node: its runs, their logs, and the status that a kubelet would give it.

import { EventEmitter } from "node:events";

/** What an image does in place of running. */
export interface Program {
  /** Printed at the start of each run. */
  lines?: (string | Buffer)[];
  /** It then ends with this. Without one it runs on, unless it is an init container or its pod may end. */
  exitCode?: number;
  /** Such as OOMKilled. */
  reason?: string;
  runsOn?: boolean;
  isUnready?: boolean;
  isUnpullable?: boolean;
}

interface Run {
  startedAt: string;
  lines: { time: string; text: Buffer }[];
  end?: { exitCode: number; reason: string; finishedAt: string };
}

let lastNs = 0n;

/** As a container runtime writes it: to the nanosecond. No two are equal. */
function timestamp() {
  const nowNs = BigInt(Date.now()) * 1_000_000n;
  lastNs = nowNs > lastNs ? nowNs : lastNs + 1n;
  const seconds = new Date(Number(lastNs / 1_000_000n)).toISOString().slice(0, 19);
  return `${seconds}.${String(lastNs % 1_000_000_000n).padStart(9, "0")}Z`;
}

/** Emits `line` for each one printed, and `end` when a run ends. */
export class Container extends EventEmitter {
  readonly runs: Run[] = [];
  waiting: { reason: string; message?: string } | undefined = { reason: "PodInitializing" };

  constructor(
    readonly name: string,
    readonly image: string,
    readonly program: Program,
  ) {
    super();
    this.setMaxListeners(0);
  }

  get isRunning() {
    return !this.waiting && !this.runs.at(-1)!.end;
  }

  get exitCode() {
    return this.waiting ? undefined : this.runs.at(-1)!.end?.exitCode;
  }

  start() {
    this.waiting = undefined;
    this.runs.push({ startedAt: new Date().toISOString(), lines: [] });
    this.print(this.program.lines ?? []);
  }

  print(lines: (string | Buffer)[]) {
    for (const text of lines) {
      const line = { time: timestamp(), text: Buffer.from(text) };
      this.runs.at(-1)!.lines.push(line);
      this.emit("line", line);
    }
  }

  end(exitCode: number, reason = exitCode === 0 ? "Completed" : "Error") {
    this.runs.at(-1)!.end = { exitCode, reason, finishedAt: new Date().toISOString() };
    this.emit("end");
  }

  /** While it waits to be restarted, its last run is both the current and the previous one, as on a kubelet. */
  runOf(isPrevious: boolean): Run | undefined {
    return this.runs.at(isPrevious && !this.waiting ? -2 : -1);
  }

  status() {
    const { name, image, runs, waiting, isRunning } = this;
    const idOf = (run: Run) => `stand-in://${name}-${runs.indexOf(run)}`;
    const stateOf = (run: Run) =>
      run.end
        ? { terminated: { ...run.end, startedAt: run.startedAt, containerID: idOf(run) } }
        : { running: { startedAt: run.startedAt } };
    const [current, previous] = [this.runOf(false), this.runOf(true)];
    return {
      name,
      image,
      imageID: "",
      containerID: current && idOf(current),
      ready: isRunning && !this.program.isUnready,
      started: isRunning,
      restartCount: Math.max(0, runs.length - 1),
      state: waiting ? { waiting } : stateOf(current!),
      lastState: previous ? stateOf(previous) : {},
    };
  }
}
