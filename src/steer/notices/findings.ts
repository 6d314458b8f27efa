// Notices on what the agent has found among a sync's objects and files.

import { compact } from "es-toolkit";
import { lossOf } from "../../model/deployment.ts";
import { formatRef, parseKey } from "../../model/identity.ts";
import { describeUnsupported } from "../../model/originals.ts";
import { phrase, withParts, withTimes, type Phrase } from "../../model/phrase.ts";
import { formatCharts } from "../../model/revision.ts";
import { shortId } from "../../model/source.ts";
import { count } from "../../model/text.ts";
import { describeGates } from "../../state/promotion.ts";
import type { Report } from "../../state/report.ts";
import { describeDrift, isIll } from "../../status/headline.ts";
import { contactOf } from "../deployment.ts";
import { hasAgent } from "../exchange.ts";
import { rollbackTarget } from "../history.ts";
import type { SyncView } from "../view.ts";
import { isResting } from "./delay.ts";
import {
  listOf,
  sizeOf,
  step,
  type Item,
  type List,
  type Notice,
  type Situation,
  type Step,
  type Topic,
} from "./notice.ts";

export function noteItem({ object, reason }: Report["retained"][number]): Item {
  return { object, text: phrase`${{ object }}: ${reason}` };
}

/** The sentence with links to the objects. One that has pods of its own leads to their logs. */
export function linking(sentence: Phrase, objects: readonly string[]): Phrase {
  return withParts(sentence, new Map(objects.map((object) => [object, { object, hasLogs: hasPods(object) }])));
}

function hasPods(object: string): boolean {
  return /^(Pod|Job) /.test(object);
}

/** A sentence that names its object, or else follows it. */
function about(object: string, sentence: string): Phrase {
  return linking([sentence.includes(object) ? sentence : `${object}: ${sentence}`], [object]);
}

export function errorsNotice(view: Situation): Notice | undefined {
  const { name, report, headline } = view;
  const { errors, counts, revision, attemptedRevision } = report;
  if (errors.length === 0 || lossOf({ contact: contactOf(view) })) return undefined;
  const unhealthy = report.unhealthy.map(({ object }) => object);
  const items = errors.map(({ reason: code, message, hook, object = hook && formatRef(parseKey(hook)) }) => ({
    code,
    object,
    text: object === undefined ? linking([message], unhealthy) : about(object, message),
  }));
  const list = listOf(items, counts.failed, "Failed");
  // An error beside a commit that is applied in whole, such as an outage of Git, is not that commit's.
  const isOfCommit = attemptedRevision !== undefined && attemptedRevision !== revision;
  const has = (reason: string): boolean => errors.some((it) => it.reason === reason);
  const mayRetry = headline.phase === "Failed" && !isResting(view);
  const steps = has("RolledBack")
    ? [step("history", [name], "see what failed")]
    : compact([
        ...(has("HookFailed") ? stepsToCause(name, true) : []),
        errors.some(({ object }) => object !== undefined) && stepBack(view),
        mayRetry && step("resync", [name], "try again now, once the cause is fixed"),
      ]);
  return {
    topic: "errors",
    tone: "bad",
    title: count(sizeOf(list), "error") + (isOfCommit ? ` at ${shortId(attemptedRevision)}` : ""),
    paragraphs: has("RolledBack") ? [["The error tells how things stood when the release failed."]] : [],
    list,
    steps,
  };
}

/** An ordinary rollout is no news. */
export function healthNotice(view: Situation): Notice | undefined {
  const { name, report } = view;
  const { unhealthy, counts, ailing } = report;
  const [worst] = unhealthy;
  if (!worst) return undefined;
  const list = listOf(unhealthy.map(ailment), counts.unhealthy);
  const [total, isCurrent, isAiling] = [sizeOf(list), hasAgent(view), isIll(report)];
  const state =
    list.unlisted === 0 && unhealthy.every((it) => it.health === worst.health) ? worst.health : "not healthy";
  const verb = total === 1 ? (isCurrent ? "is" : "was") : isCurrent ? "are" : "were";
  const hasCrashed = unhealthy.some(({ why }) => /keeps crashing|exited with/.test(why));
  const back = stepBack(view) ?? step("history", [name], "see what changed");
  return {
    topic: "health",
    tone: report.health === "Degraded" ? "bad" : isAiling ? "warn" : "busy",
    title: `${count(total, "object")} ${verb} ${state}${isCurrent ? "" : " when last seen"}`,
    paragraphs:
      ailing && isCurrent && report.health !== "Degraded" ? [phrase`That began ${{ time: ailing.since }}.`] : [],
    list,
    steps: isAiling ? [...stepsToCause(name, hasCrashed), back] : [],
    isAside: !isAiling,
  };
}

function ailment({ object, health, why, pod }: Report["unhealthy"][number]): Item {
  const namespace = / (.+)\//.exec(object)?.[1];
  const pods = new Map(pod && [[pod.name, { object: `Pod ${namespace}/${pod.name}`, label: pod.name, hasLogs: true }]]);
  return { object, text: phrase`${{ object, hasLogs: hasPods(object) }} is ${health}: ${withParts([why], pods)}` };
}

function stepsToCause(name: string, hasLogs: boolean): Step[] {
  const events = step("events", [name], "see what the cluster says of it");
  return hasLogs ? [step("logs", [name], "see what its pods printed"), events] : [events];
}

function stepBack(view: SyncView): Step | undefined {
  const good = rollbackTarget(view);
  if (!good) return undefined;
  const { attemptedSettings } = view.report;
  const earlier = (good.settings ?? attemptedSettings) === attemptedSettings ? "" : "its earlier settings";
  const what = formatCharts(good.charts) || earlier;
  return step(
    "rollback",
    [view.name],
    `go back to ${shortId(good.revision)}${what && ` with ${what}`}, which was healthy`,
  );
}

export function driftNotice(view: Situation): Notice | undefined {
  const { drift, counts } = view.report;
  if (drift.open.length === 0) return undefined;
  const items = drift.open.map((it) => ({
    object: it.object,
    text: about(it.object, describeDrift(it) + (it.fighting ? ", again and again" : "")),
  }));
  const list = listOf(items, counts.drifted, "Drifted");
  const isFight = drift.open.some(({ fighting }) => fighting);
  const advice = isFight
    ? "Something keeps undoing repairs, so they are slowed. Stop the other writer, or add an ignore rule."
    : `Change Git to match, or ${isResting(view) ? "resume and " : ""}resync to undo it.`;
  return {
    topic: "drift",
    tone: "warn",
    title: `${count(sizeOf(list), "object")} changed in the cluster`,
    paragraphs: [[advice]],
    list,
    steps: isFight || isResting(view) ? [] : [step("resync", [view.name], "undo the drift")],
  };
}

export function leavingNotice({ report: { leaving, counts } }: Situation): Notice | undefined {
  const list = listOf(leaving.map(noteItem), counts.leaving, "Leaving");
  const stuck = leaving.filter((it) => it.stuck).length;
  if (stuck === 0) return aside("leaving", list, "object", "leaving");
  const paragraphs = [
    ["A deletion that takes over a minute waits for a finalizer. Check the controller that owns it."],
  ];
  const title = `${count(stuck, "deletion")} stuck${sizeOf(list) > stuck ? `, and ${sizeOf(list) - stuck} more leaving` : ""}`;
  return { topic: "leaving", tone: "warn", title, paragraphs, list, steps: [] };
}

export function unsupportedNotice({ report: { unsupported = [], counts } }: Situation): Notice | undefined {
  if (unsupported.length === 0) return undefined;
  const items = unsupported.map((it) => ({ text: [describeUnsupported(it)] }));
  const list = listOf(items, counts.unsupported);
  return { topic: "unsupported", tone: "warn", title: `${sizeOf(list)} not honoured`, paragraphs: [], list, steps: [] };
}

export function asides({ report }: Situation): (Notice | undefined)[] {
  const { skipped, ignored, retained, notes = [], counts, history } = report;
  const gates = (history[0]?.passedOver ?? []).map((it) => ({ text: withTimes(describeGates([it])) }));
  const files = skipped.map(({ file, why }) => ({ text: [`${file}: ${why}`] }));
  const leftOut = notes.map(({ object, reason }) => ({ text: [`${object}: ${reason}`] }));
  return [
    aside("passedOver", listOf(gates), "gate", "passed over by its last release"),
    aside("skipped", listOf(files, counts.skipped), "file", "skipped"),
    aside("ignored", listOf(ignored.map(noteItem), counts.ignored, "Ignored"), "object", "not applied"),
    // One note may stand for many objects.
    leftOut.length > 0
      ? { ...ASIDE, topic: "leftOut", title: "Left out, with nothing lost", list: listOf(leftOut) }
      : undefined,
    aside("retained", listOf(retained.map(noteItem), counts.retained, "Retained"), "object", "kept after leaving Git"),
  ];
}

const ASIDE = { tone: "calm", paragraphs: [], steps: [], isAside: true } as const;

function aside(topic: Topic, list: List, noun: string, fate: string): Notice | undefined {
  return list.items.length > 0 ? { ...ASIDE, topic, title: `${count(sizeOf(list), noun)} ${fate}`, list } : undefined;
}
