import { numberAt } from "../health/status.ts";
import { listAt, textAt, valueAt, type Json, type JsonObject } from "../model/json.ts";
import { printable } from "../model/text.ts";

/** How a run of a container ended. Its termination message is left out, as it may hold anything. */
export interface Exit {
  readonly code: number;
  readonly reason: string | undefined;
  readonly time: string | undefined;
}

export interface Container {
  readonly name: string;
  readonly role: "init" | "ordinary" | "ephemeral";
  readonly state: "waiting" | "running" | "terminated";
  /** Why it waits, such as `CrashLoopBackOff`. */
  readonly reason: string | undefined;
  readonly isReady: boolean;
  /** Also the number of its latest run, from 0. */
  readonly restarts: number;
  /** Set if it is terminated. */
  readonly exit: Exit | undefined;
  /** Set if there is a previous run to ask for. While it waits, that is its latest run. */
  readonly previous: Exit | undefined;
}

const FIELDS = [
  ["init", "initContainers", "initContainerStatuses"],
  ["ordinary", "containers", "containerStatuses"],
  ["ephemeral", "ephemeralContainers", "ephemeralContainerStatuses"],
] as const;

/** After this long without a crash, the kubelet too forgets that there was one. */
const RECENT_CRASH_MS = 600_000;

/** In the order in which they start. */
export function containersOf(pod: JsonObject): Container[] {
  return FIELDS.flatMap(([role, specs, statuses]) =>
    listAt(pod, "spec", specs).map((spec): Container => {
      const name = textAt(spec, "name") ?? "";
      const status = listAt(pod, "status", statuses).find((it) => textAt(it, "name") === name);
      const exit = exitOf(valueAt(status, "state", "terminated"));
      return {
        name,
        role,
        state: exit ? "terminated" : valueAt(status, "state", "running") ? "running" : "waiting",
        reason: reasonOf(valueAt(status, "state", "waiting")),
        isReady: valueAt(status, "ready") === true,
        restarts: numberAt(status, "restartCount") ?? 0,
        exit,
        previous: exitOf(valueAt(status, "lastState", "terminated")),
      };
    }),
  );
}

export function hasStarted({ state, previous }: Container): boolean {
  return state !== "waiting" || previous !== undefined;
}

/** How the run ended whose log the node gives unless it is asked for the previous one. */
export function latestExit({ state, exit, previous }: Container): Exit | undefined {
  return state === "waiting" ? previous : exit;
}

/** Whether it runs again after a crash that is still of interest, whose cause is then in the previous log only. */
export function runsAfterCrash({ state, isReady, previous }: Container, nowMs: number): boolean {
  if (state !== "running" || !previous?.code) return false;
  return !isReady || nowMs - Date.parse(previous.time ?? "") < RECENT_CRASH_MS;
}

/** "exited with code 137 (OOMKilled)" */
export function formatExit({ code, reason }: Exit): string {
  return `exited with code ${code}${reason && !["Error", "Completed"].includes(reason) ? ` (${reason})` : ""}`;
}

function exitOf(terminated: Json | undefined): Exit | undefined {
  if (!terminated) return undefined;
  const code = numberAt(terminated, "exitCode") ?? 0;
  return { code, reason: reasonOf(terminated), time: textAt(terminated, "finishedAt") };
}

function reasonOf(state: Json | undefined): string | undefined {
  const reason = textAt(state, "reason");
  return reason && printable(reason, 100);
}
