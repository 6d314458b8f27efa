// What has become of held prunes, once the agent has answered their approval.

import { compact } from "es-toolkit";
import { shortId } from "../model/source.ts";
import { count, listSome } from "../model/text.ts";
import { withWholeLists } from "../state/long-lists.ts";
import type { Report } from "../state/report.ts";
import type { SteeringResult } from "./requests.ts";

const MOST_NAMES = 3;

interface Fates extends Record<"approved" | "staying" | "stillHeld" | "newlyHeld", Report["held"]> {
  readonly leaving: Report["leaving"];
  readonly failed: Report["errors"];
}

/** The prunes that were held `before`, by where they stand `now`. */
function fatesOf(before: Report, now: Report): Fates {
  const [{ held: shown }, { held, leaving, errors }] = [withWholeLists(before), withWholeLists(now)];
  const approved = new Set(shown.filter((it) => it.approvable).map(({ object }) => object));
  const among = <T extends { object?: string | undefined }>(list: T[]): T[] =>
    list.filter(({ object }) => object !== undefined && approved.has(object));
  const seen = new Set(shown.map(({ object }) => object));
  return {
    approved: shown.filter((it) => it.approvable),
    staying: held.filter((it) => !it.approvable && !approved.has(it.object) && seen.has(it.object)),
    stillHeld: among(held),
    newlyHeld: held.filter(({ object }) => !seen.has(object)),
    leaving: among(leaving),
    failed: among(errors),
  };
}

export function areStillLeaving(before: Report, now: Report): boolean {
  return fatesOf(before, now).leaving.length > 0;
}

export function concludeApproval(before: Report, now: Report): Omit<SteeringResult, "view"> {
  const { approved, staying, stillHeld, newlyHeld, leaving, failed } = fatesOf(before, now);
  const forgotten = approved.filter((it) => it.isForgotten).length;
  const unlisted = Math.max(0, (before.counts.held ?? 0) - withWholeLists(before).held.length);
  const left = stillHeld.length + leaving.length + failed.length;
  const gone = approved.length - forgotten - left + (left === 0 ? unlisted : 0);
  // A commit that has come meanwhile may declare them again.
  const mayBeRestored = now.attemptedRevision !== before.attemptedRevision && (now.counts.pruned ?? 0) < gone;
  const names = (list: readonly { object: string }[]): string =>
    listSome(
      list.map(({ object }) => object),
      MOST_NAMES,
    );
  const message = compact([
    gone > 0 &&
      (mayBeRestored
        ? `At ${shortId(now.attemptedRevision)}, it no longer holds ${count(gone, "object")}.`
        : `Pruned ${count(gone, "object")}.`),
    forgotten > 0 && stillHeld.length === 0 && "The sync has let go of its former cluster, and deleted nothing there.",
    leaving[0] &&
      `Not gone yet: ${names(leaving)}, ${leaving.length > 1 ? "of which the first" : "which"} is ${leaving[0].reason}.`,
    failed[0] && failed[0].message + (failed.length > 1 ? ` And ${count(failed.length - 1, "more error")}.` : ""),
    stillHeld.length > 0 && `Still held: ${names(stillHeld)}. Review what is held now.`,
    approved.length === 0 && "Nothing was deleted.",
    staying.length > 0 && `${names(staying)} ${staying.length === 1 ? "stays" : "stay"}, as shown.`,
    newlyHeld.length > 0 && `Held since: ${names(newlyHeld)}.`,
  ]).join(" ");
  if (approved.length === 0 || stillHeld.length + failed.length > 0) return { outcome: "failed", message };
  return { outcome: "done", message: gone > 0 ? message : `Approved. ${message}`, isUnderWay: leaving.length > 0 };
}
