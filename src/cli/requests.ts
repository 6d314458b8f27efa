import { clusterNowMs } from "../kube/clock.ts";
import { UsageError } from "../model/errors.ts";
import { withTimes } from "../model/phrase.ts";
import { CURRENT_SETTINGS, isSameRevision } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { timestamp } from "../model/text.ts";
import { PLAN_ID_PREFIX } from "../state/plan.ts";
import { PROMOTE_NOW } from "../state/promotion.ts";
import { appliedRevision, attemptedRevision } from "../state/tried-settings.ts";
import { approvesManifests } from "../state/report.ts";
import { viewNamed } from "../steer/exchange.ts";
import { expandCommit, revisionFor } from "../steer/history.ts";
import { planPin, type PinPlan } from "../steer/moves.ts";
import { commandFor } from "../steer/advice.ts";
import type { Topic } from "../steer/notices/notice.ts";
import { noticesOf } from "../steer/notices/notices.ts";
import { hasSameStakes, PROMOTED_SETTINGS } from "../steer/preview.ts";
import { readable } from "../steer/readable.ts";
import type { SteeringResult } from "../steer/requests.ts";
import { refusalToSteer } from "../steer/rights.ts";
import type { SyncView } from "../steer/view.ts";
import { durationMs, withSteering, type SteeringFlags, type Steering } from "./steering.ts";
import { paint, print, terminalWidth } from "./terminal.ts";
import { hang } from "./views/layout.ts";
import { noticeLines, plain } from "./views/notices.ts";
import { formatPinPlan } from "./views/plan.ts";

export type BulkAction = "resync" | "suspend" | "resume" | "unpin";

/** The requests that can go to many syncs at once. */
export async function steerMany(action: BulkAction, wanted: readonly string[], flags: SteeringFlags): Promise<void> {
  const { all = false, selector } = flags;
  if ([wanted.length > 0, all, selector !== undefined].filter(Boolean).length !== 1)
    throw new UsageError(`Say which syncs to ${action}, with one of: names, --all or --selector.`);
  if (selector?.trim() === "") throw new UsageError("The selector is empty. For every sync, use --all.");
  // A mistake in the flag is to show before the cluster is asked, whose clock then gives the end.
  endOf(flags);
  await withSteering(flags, { names: wanted, selector }, ({ board, names, ask }) => {
    const running = board.views.filter(({ report }) => report.activity !== "orphaned").map(({ name }) => name);
    const chosen = names.length > 0 ? [...new Set(names)] : running.toSorted();
    if (chosen.length === 0) throw new Error(`No sync in the namespace ${board.namespace} matches.`);
    return ask(chosen, action === "suspend" ? { action, reason: flags.reason, until: endOf(flags) } : { action });
  });
}

function endOf(flags: SteeringFlags): string | undefined {
  if (flags.for === undefined) return undefined;
  const end = new Date(Math.ceil((clusterNowMs() + durationMs("--for", flags.for)) / 1000) * 1000);
  if (!(end.getUTCFullYear() <= 9999))
    throw new UsageError("--for is too long. Leave it out to suspend until resumed.");
  return timestamp(end);
}

export async function pin(wanted: string, to: string | undefined, flags: SteeringFlags): Promise<void> {
  await withSteering(flags, { names: [wanted] }, async (steering) => {
    const {
      board,
      wait,
      ask,
      names: [name = wanted],
    } = steering;
    const view = viewNamed(board, name);
    const revision = revisionFor("pin", view, { commit: to, settings: flags.settings });
    const [applied, from] = [appliedRevision(view.report), attemptedRevision(view.report)];
    // After a commit that was applied in part, even staying at the last whole one prunes.
    const isThere = [applied, from].every((it) =>
      isSameRevision(revision, it && { ...it, settings: it.settings ?? CURRENT_SETTINGS }),
    );
    if (isThere) return ask([name], { action: "pin", ...revision, from });
    return confirmAndGo(steering, name, "pin", await wait((signal) => planPin(board, name, revision, signal)), flags);
  });
}

export async function rollback(wanted: string, flags: SteeringFlags): Promise<void> {
  await withSteering(flags, { names: [wanted] }, async (steering) => {
    const {
      board,
      wait,
      names: [name = wanted],
    } = steering;
    const revision = revisionFor("rollback", viewNamed(board, name), { commit: flags.to, settings: flags.settings });
    const plan = await wait((signal) => planPin(board, name, revision, signal));
    const result = await confirmAndGo(steering, name, "rollback", plan, flags);
    if (result?.outcome !== "done") return;
    if (flags.untilChange) return print(["The pin ends at the next revision that changes the output."]);
    const unpin = commandFor(["unpin", name], { ...flags, namespace: board.namespace });
    print([
      `Once ${result.view.report.ahead?.settings ? "Git and the settings are" : "Git is"} fixed, run: ${paint("cyan", unpin)}`,
    ]);
  });
}

export async function promote(wanted: string, to: string | undefined, flags: SteeringFlags): Promise<void> {
  await withSteering(flags, { names: [wanted] }, async (steering) => {
    const { board, wait, names } = steering;
    const [name = wanted] = names;
    const commit = to === undefined ? PROMOTE_NOW : expandCommit(viewNamed(board, name), to);
    const plan = await wait((signal) => planPin(board, name, { commit, settings: PROMOTED_SETTINGS }, signal));
    const { report, controls } = viewNamed(board, name);
    const isAt = [report.revision, report.attemptedRevision].every((it) => it === plan.commit);
    const hasNothingToDo = plan.preview?.objects.length === 0 && !plan.preview.changedSettings;
    if (isAt && hasNothingToDo && controls.pin === undefined)
      return print([`${name} has ${shortId(plan.commit)} already.`]);
    await confirmAndGo(steering, name, "promote", plan, flags);
  });
}

const MOVES = {
  pin: { heading: "Going to", deed: (name: string) => `Pin ${name}` },
  rollback: { heading: "Going back to", deed: (name: string) => `Roll ${name} back` },
  promote: { heading: "Promoting", deed: (name: string) => `Promote it to ${name}` },
};

/** Shows what going to the revision would do and pass over, asks if that may delete anything, and goes. */
async function confirmAndGo(
  steering: Steering,
  name: string,
  action: keyof typeof MOVES,
  plan: PinPlan,
  { yes, untilChange }: SteeringFlags,
): Promise<SteeringResult | undefined> {
  const [{ board, wait, ask }, { heading, deed }] = [steering, MOVES[action]];
  const { controls, report } = viewNamed(board, name);
  const held = report.activity === "waiting" ? report.waiting : undefined;
  const passed = plan.preview
    ? (plan.preview.passedOver ?? []).map(({ gate, why }) => `${gate}: ${why}`)
    : [`whichever windows and gates it has.${held ? ` It last waited with ${held.reason}.` : ""}`];
  const ended =
    action === "promote" && controls.pin !== undefined ? [`the pin to ${shortId(controls.pin)}, which ends.`] : [];
  print([
    ...formatPinPlan(name, heading, plan, terminalWidth()),
    ...[...passed, ...ended].map((it) =>
      hang(`${paint("yellow", "Passes over")} `, 12, plain(withTimes(it)), terminalWidth()),
    ),
  ]);
  if (plan.needsConsent && !yes) {
    if (!canAsk()) throw new Error("This may delete objects, so nothing was changed. Add --yes to go ahead.");
    if (!(await consents(steering, name, `${deed(name)}, and let it delete objects?`)))
      throw new Error("Nothing was changed.");
    // While the question stood, a rollout may have gone on to its next wave, at the same commit.
    const { preview } = await wait((signal) => planPin(board, name, plan, signal));
    if (!hasSameStakes(preview, plan.preview))
      throw new Error("What it would delete has changed meanwhile, so nothing was changed. Run it again.");
  }
  const { commit, settings, from } = plan;
  const [result] = await ask(
    [name],
    action === "promote"
      ? { action, to: commit }
      : { action, commit, settings, untilChange, from: yes ? undefined : from },
  );
  return result;
}

export async function approve(wanted: string, flags: SteeringFlags): Promise<void> {
  await withSteering(flags, { names: [wanted] }, async (steering) => {
    const { board, ask, names } = steering;
    const [name = wanted] = names;
    const view = viewNamed(board, name);
    const { report } = view;
    // Held prunes wait for a pending plan, so that comes first.
    const id = flags.id ?? report.plan?.id ?? report.heldId;
    const isPlan = id?.startsWith(PLAN_ID_PREFIX) === true;
    const applies = approvesManifests(report);
    const topic = isPlan ? "plan" : applies ? "withheld" : "held";
    printNotice(view, topic);
    // Guard: without --id or --yes, an approval takes a person's answer.
    if (id !== undefined && flags.id === undefined && !flags.yes) {
      const command = commandFor(["approve", name, "--id", id], { ...flags, namespace: board.namespace });
      if (!canAsk())
        throw new Error(
          `Nothing was approved: with no terminal, that takes --id or --yes. For exactly these, run: ${command}`,
        );
      if (!(await consents(steering, name, isPlan || applies ? "Apply these?" : "Delete these?")))
        throw new Error("Nothing was approved.");
    }
    const [result] = await ask(
      [name],
      isPlan ? { action: "approvePlan", planId: id } : { action: "approve", heldId: id },
    );
    if (result?.outcome === "failed") printNotice(result.view, topic);
  });
}

/** With every item, since an approval covers them all. */
function printNotice(view: SyncView, topic: Topic): void {
  const notices = noticesOf(view).filter((it) => it.topic === topic);
  print(readable(notices, () => undefined).flatMap((it) => noticeLines(it, terminalWidth())));
}

function canAsk(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

/** Ctrl-C and the end of the input mean no. Someone whose yes would be refused is told so instead. */
async function consents({ board, wait }: Steering, name: string, message: string): Promise<boolean> {
  const refusal = await wait((signal) => refusalToSteer(board, name, signal));
  if (refusal) throw new Error(refusal);
  const { default: confirm } = await import("@inquirer/confirm");
  return confirm({ message, default: false }, { output: process.stderr }).catch(() => false);
}
