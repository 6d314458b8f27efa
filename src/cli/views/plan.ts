import { countBy } from "es-toolkit";
import { describeCommit, formatCharts } from "../../model/revision.ts";
import { printable } from "../../model/text.ts";
import { DELETIONS } from "../../state/plan.ts";
import type { PlanSummary } from "../../state/report.ts";
import type { PinPlan } from "../../steer/moves.ts";
import { paint, type Style } from "../terminal.ts";
import { hang, wrap } from "./layout.ts";

const MOST_ROUTINE_LINES = 20;

export function formatPinPlan(name: string, heading: string, { commit, preview }: PinPlan, width: number): string[] {
  const target = printable(describeCommit(commit, preview?.commit?.subject));
  const title = wrap(`${heading} ${paint("bold", target)}`, width);
  if (!preview) return [title, wrap(`No agent is running ${name}, so what this would prune is not known.`, width)];
  return [title, ...planLines(preview, width)];
}

/** Every deletion that the agent has listed is shown; other changes only up to a screenful. */
function planLines(plan: PlanSummary, width: number): string[] {
  const line = (action: string, text: string): string =>
    hang(`  ${paint(styleOf(action), printable(action).padEnd(9))} `, 12, printable(text), width);
  const shown = plan.objects.filter(({ action }, index) => DELETIONS.includes(action) || index < MOST_ROUTINE_LINES);
  const shownOf = countBy(shown, ({ action }) => action);
  const { unchanged: _, ...changes } = plan.counts;
  const lines = [
    ...shown.map(({ action, object, reason }) => line(action, reason ? `${object}: ${reason}` : object)),
    ...Object.entries(changes).flatMap(([action, total]) => {
      const more = total - (shownOf[action] ?? 0);
      return more > 0 ? line(action, `${more} more`) : [];
    }),
    ...plan.errors.map((error) => line("error", error)),
  ];
  const about = Object.entries({ chart: formatCharts(plan.charts), settings: plan.changedSettings?.join(", ") });
  const facts = about.flatMap(([label, text]) =>
    text ? hang(`  ${paint("dim", label.padEnd(9))} `, 12, printable(text), width) : [],
  );
  return [...facts, ...(lines.length > 0 ? lines : ["  No object changes."])];
}

function styleOf(action: string): Style {
  if ([...DELETIONS, "error", "refuse"].includes(action)) return "red";
  return action === "create" ? "green" : "yellow";
}
