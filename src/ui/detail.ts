// What the page is told of the one sync that it shows.

import { isEqual } from "es-toolkit";
import { withWholeLists } from "../state/long-lists.ts";
import { commandOf, type ClusterFlags } from "../steer/advice.ts";
import type { Board } from "../steer/board.ts";
import { whyDriftIsUnseen } from "../steer/drift.ts";
import { namedAs } from "../steer/names.ts";
import { delayOf } from "../steer/notices/delay.ts";
import type { Notice, Verb } from "../steer/notices/notice.ts";
import { noticesOf, offersOf } from "../steer/notices/notices.ts";
import { describeAgent } from "../steer/notices/standing.ts";
import { readable } from "../steer/readable.ts";
import { timelineOf } from "../steer/timeline.ts";
import type { SyncView } from "../steer/view.ts";
import type { DetailNews } from "./protocol.ts";
import { lookupOn, rowOf } from "./row.ts";

/** The page has no button for these. */
const BY_COMMAND = new Set<Verb>(["findAgent", "pin", "remove"]);

/** Remembers the notices that one page has, since one of them may list thousands of objects. */
export class Details {
  #sent: readonly Notice[] = [];

  constructor(
    private readonly board: Board,
    private readonly flags: ClusterFlags,
  ) {}

  next(view: SyncView): DetailNews {
    const [board, before] = [this.board, this.#sent];
    const find = lookupOn(board);
    const whole = withWholeLists(view.report);
    const notices = (this.#sent = noticesOf({ ...view, report: whole }, () => board.views.map(namedAs)));
    const steps = notices.flatMap((it) => it.steps).filter(({ verb }) => BY_COMMAND.has(verb));
    const { plan, counts } = view.report;
    const { objects = 0, held = 0, leaving = 0, retained = 0 } = counts;
    const report = { ...view.report, drift: whole.drift, rest: undefined, plan: plan && { ...plan, rest: undefined } };
    return {
      row: rowOf(view, board),
      report: readable(report, find),
      timeline: timelineOf(view).map((it) => readable(it, find)),
      whyDriftIsUnseen: whyDriftIsUnseen(view),
      agent: view.agent,
      aboutAgent: describeAgent(view),
      members: objects + held + leaving + retained - whole.held.filter((it) => it.isForgotten).length,
      offers: offersOf(view),
      delay: delayOf(view)?.end,
      commands: readable(Object.fromEntries(steps.map((it) => [it.verb, commandOf(it, this.flags)])), find),
      notices: notices.map((it) => (before.some((old) => isEqual(old, it)) ? it.topic : readable(it, find))),
    };
  }
}
