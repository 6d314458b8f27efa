import { isSuspended } from "../applyset/marks.ts";
import { DEFAULT_NAMESPACE } from "../model/names.ts";
import { formatCharts } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { approvesManifests, isBeingRemoved, type Report } from "../state/report.ts";
import { isIll } from "../status/headline.ts";
import { rollbackTarget, type HistoryEntry } from "./history.ts";
import type { SyncView } from "./view.ts";

export interface Advice {
  readonly command: string;
  readonly why: string;
}

/** How the reader reached the cluster, which a command for them has to repeat. */
export interface ClusterFlags {
  readonly namespace?: string | undefined;
  readonly context?: string | undefined;
  readonly kubeconfig?: string | undefined;
}

export function commandFor(words: readonly string[], flags: ClusterFlags): string {
  const namespace = flags.namespace === DEFAULT_NAMESPACE ? undefined : flags.namespace;
  return shellLine(["setpoint", ...words], { ...flags, namespace });
}

function shellLine(words: readonly string[], { namespace, context, kubeconfig }: ClusterFlags): string {
  const options = Object.entries({ "-n": namespace, "--context": context, "--kubeconfig": kubeconfig });
  return [...words, ...options.flatMap(([flag, value]) => (value === undefined ? [] : [flag, value]))]
    .map((word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
}

const DEPENDENCY_WAITS = new Set(["DependencyNotFound", "DependencyNotReady", "DependencyCycle"]);

const PROMOTABLE = new Set(["Soaking", "WaitingForStep"]);

function describeTarget({ revision, settings, charts }: HistoryEntry, { attemptedSettings }: Report): string {
  const earlier = (settings ?? attemptedSettings) === attemptedSettings ? "" : "its earlier settings";
  const what = formatCharts(charts) || earlier;
  return shortId(revision) + (what && ` with ${what}`);
}

/** The commands worth running next, the most pressing first. */
export function adviceFor(view: SyncView, flags: ClusterFlags): Advice[] {
  const { name, report, controls, agent, headline } = view;
  const run = (command: string, why: string): Advice => ({ command: commandFor(command.split(" "), flags), why });
  if (view.unreadable) return [];
  const isApprovable = report.held.some(({ approvable }) => approvable);
  const approve = run(`approve ${name} --id ${report.heldId}`, "delete the held objects");
  if (report.activity === "orphaned")
    return [
      ...(isApprovable && isBeingRemoved(report) ? [approve] : []),
      run(`remove ${name}`, "retire it, and leave its objects running"),
    ];
  if (agent.state === "dead") {
    const command = shellLine(["kubectl", "get", "pods"], { namespace: DEFAULT_NAMESPACE, ...flags });
    return [{ command, why: "find out why the agent is not running" }];
  }
  if (headline.reason === "RolledBack")
    return [run(`history ${name}`, "see what failed"), run(`unpin ${name}`, "try it again as it is")];
  const { awaited } = report.waiting ?? {};
  const isAiling = isIll(report);
  const isBroken = isAiling || report.errors.some(({ object }) => object !== undefined);
  const good = isBroken ? rollbackTarget(view) : undefined;
  return [
    good && run(`rollback ${name}`, `go back to ${describeTarget(good, report)}, which was healthy`),
    isSuspended(controls) && run(`resume ${name}`, "let it write again"),
    report.plan && run(`approve ${name} --id ${report.plan.id}`, "apply the plan"),
    isApprovable && approve,
    approvesManifests(report) && { ...approve, why: "apply the manifests beside the chart" },
    headline.phase === "Failed" && run(`resync ${name}`, "try again now, once the cause is fixed"),
    headline.reason === "Drifted" && run(`resync ${name}`, "undo the drift"),
    isAiling && !good && run(`history ${name}`, "see what changed"),
    ...(DEPENDENCY_WAITS.has(headline.reason) ? (report.dependsOn ?? []) : []).map((other) =>
      run(`status ${other}`, "see what it depends on"),
    ),
    awaited?.sync !== undefined &&
      headline.reason !== "StageNotFound" &&
      run(`status ${awaited.sync}`, "see what it waits for"),
    PROMOTABLE.has(headline.reason) && run(`promote ${name}`, "take the next revision now"),
    controls.pin !== undefined &&
      run(
        `unpin ${name}`,
        `follow ${report.source.ref ?? "its ref"}${report.ahead?.settings ? " and the declared settings" : ""} again`,
      ),
  ].filter((it) => it !== false && it !== undefined);
}
