// The one place that words a sync's state, for the page and the commands.

import { compact } from "es-toolkit";
import { isSuspended } from "../../applyset/marks.ts";
import { withWholeLists } from "../../state/long-lists.ts";
import { gistOf as gistOfReport } from "../../status/headline.ts";
import { rollbackTarget } from "../history.ts";
import type { SyncView } from "../view.ts";
import { heldNotice, planNotice, withheldNotice } from "./approvals.ts";
import { isResting } from "./delay.ts";
import { asides, driftNotice, errorsNotice, healthNotice, leavingNotice, unsupportedNotice } from "./findings.ts";
import type { Notice, Situation, Step, Verb } from "./notice.ts";
import { agentNotice, orphanNotice, outageNotice, pinNotice, suspensionNotice, waitNotice } from "./standing.ts";

const MOST_URGENT_FIRST = [
  agentNotice,
  orphanNotice,
  suspensionNotice,
  outageNotice,
  errorsNotice,
  healthNotice,
  waitNotice,
  planNotice,
  heldNotice,
  withheldNotice,
  driftNotice,
  leavingNotice,
  pinNotice,
  unsupportedNotice,
];

/** What a person should know of the sync, the most urgent first. */
export function noticesOf(view: SyncView, known: Situation["known"] = () => []): Notice[] {
  if (view.unreadable)
    return [
      { topic: "errors", tone: "warn", title: "Its status cannot be read", paragraphs: [[view.unreadable]], steps: [] },
    ];
  const situation = { ...view, report: withWholeLists(view.report), known };
  const all = compact([...MOST_URGENT_FIRST.map((it) => it(situation)), ...asides(situation)]);
  const usable = all.map((it) => ({ ...it, steps: it.steps.filter((step) => isOfUse(step, view)) }));
  return usable.toSorted((a, b) => Number(a.isAside ?? false) - Number(b.isAside ?? false));
}

/** These ask the agent for a pass. */
const PASSES = new Set<Verb>(["rollback", "resync", "promote", "pin"]);

/** An orphan refuses a pass, and a dead agent makes none. */
function isOfUse({ verb }: Step, { agent, report }: SyncView): boolean {
  return !PASSES.has(verb) || (report.activity !== "orphaned" && agent.state !== "dead");
}

/** One line on the sync, with none of the advice that its stored message has for those with only kubectl. */
export function gistOf({ headline, report }: SyncView): string {
  return headline.phase === "AgentDead" || headline.phase === "Unknown" ? headline.message : gistOfReport(report);
}

export type Offer = "promote" | "rollback" | "unpin" | "resume" | "suspend" | "resync";

/** The requests that make sense for the sync as it stands. */
export function offersOf(view: SyncView): Offer[] {
  const { report, controls, headline } = view;
  if (view.unreadable) return [];
  const isDeclared = report.activity !== "orphaned";
  const isActive = isDeclared && !isResting(view);
  const isHeldBack = headline.phase === "Waiting" || controls.pin !== undefined;
  return compact([
    isActive && (report.promoteFrom ?? report.step) && isHeldBack && "promote",
    isDeclared && rollbackTarget(view) && "rollback",
    controls.pin !== undefined && "unpin",
    isSuspended(controls) ? "resume" : "suspend",
    isActive && "resync",
  ] as const);
}
