import { sumBy } from "es-toolkit";
import { FORMAT_VERSION, markedScope, scopeMarks, statusJsonOf } from "../applyset/marks.ts";
import type { ParentContent } from "../applyset/parent-patch.ts";
import { HOME } from "../model/cluster.ts";
import { canonicalJson } from "../model/digest.ts";
import { objectAt, valueAt, type Json, type JsonObject } from "../model/json.ts";
import { ANNOTATION, LABEL } from "../model/names.ts";
import { joinScopes } from "../objects/placement.ts";
import { decodeRecord, emptyRecord, encodeRecord, withoutStaleMembers, type SetRecord } from "../state/record.ts";
import type { WholeState } from "../state/reducer.ts";
import { blankReport, reportSchema, type Report, type SettingsSummary } from "../state/report.ts";
import { headlineOf, needsAttention } from "./headline.ts";

export interface SetName {
  readonly sync: string;
  readonly namespace: string;
  readonly setId: string;
}

/** A ConfigMap holds 1 MiB. The rest is for the answer to a preview. */
const MOST_BYTES = 928 * 1024;
const FEWEST_ENTRIES = 3;

/** The status ConfigMap as a view of the report and the record. To fit, it gives up detail, but no safety. */
export function toContent(
  name: SetName,
  report: Report,
  record: SetRecord,
  extra?: ParentContent["data"],
): ParentContent {
  const contentOf = (shown: Report, kept: SetRecord): ParentContent => {
    const { json, binaryData } = encodeRecord(kept);
    const view = viewOf(name, shown, json, extra);
    const annotations = {
      ...scopeMarks(kept.scope, name.namespace),
      [ANNOTATION.clusterId]: kept.cluster?.id,
      [ANNOTATION.leftClusters]: kept.left?.map((it) => it.cluster?.id ?? HOME).join(),
    };
    return { ...view, labels: { ...shown.labels, ...view.labels }, annotations, binaryData };
  };
  const brief = abridged(report);
  for (const shown of report.rest ? [report, { ...report, rest: undefined }, brief] : [report, brief]) {
    const content = contentOf(shown, record);
    if (fits(content)) return content;
  }
  return contentOf(brief, withoutStaleMembers(record));
}

/** The least change that has the ConfigMap show this report. Its record and its scope stay as they are. */
export function toReportPatch(
  name: SetName,
  report: Report,
  parent: JsonObject | undefined,
  extra?: ParentContent["data"],
): ParentContent {
  const record = valueAt(statusJsonOf(parent), "record");
  return { ...viewOf(name, abridged(report), record, extra), annotations: {}, binaryData: {} };
}

function fits({ data, binaryData }: ParentContent): boolean {
  return bytesOf(data, "utf8") + bytesOf(binaryData, "base64") <= MOST_BYTES;
}

function bytesOf(entries: ParentContent["data"], encoding: BufferEncoding): number {
  return sumBy(Object.values(entries), (text = "") => Buffer.byteLength(text, encoding));
}

function few<T>(entries: T[]): T[] {
  return entries.slice(0, FEWEST_ENTRIES);
}

/** `counts` still has the true numbers. */
function abridged(report: Report): Report {
  return {
    ...report,
    errors: few(report.errors),
    unhealthy: few(report.unhealthy),
    held: few(report.held),
    plan: report.plan && { ...report.plan, objects: few(report.plan.objects), rest: undefined },
    rest: undefined,
    leaving: few(report.leaving),
    retained: few(report.retained),
    ignored: few(report.ignored),
    skipped: few(report.skipped),
    unsupported: report.unsupported && few(report.unsupported),
    journal: report.journal && few(report.journal),
    notes: report.notes && few(report.notes),
    drift: { open: few(report.drift.open), repaired: few(report.drift.repaired) },
  };
}

/** Of a long name, such as an ARN, it is the end that tells it from others. */
function labelValueOf(name: string): string {
  return name
    .replaceAll(/[^-\w.]/g, "_")
    .slice(-63)
    .replaceAll(/^[-_.]+|[-_.]+$/g, "");
}

function viewOf(
  { sync, setId }: SetName,
  report: Report,
  record: Json | undefined,
  extra: ParentContent["data"] | undefined,
): Pick<ParentContent, "labels" | "data"> {
  const { phase, reason, message } = headlineOf(report, sync);
  const ready = {
    type: "Ready",
    status: phase === "Synced" ? "True" : "False",
    reason,
    message,
    lastTransitionTime: report.times.readyChanged,
  };
  const { revision, attemptedRevision, lastResync, lastRefresh, heldId, health } = report;
  return {
    labels: {
      [LABEL.setId]: setId,
      [LABEL.sync]: sync,
      [LABEL.cluster]: report.cluster && labelValueOf(report.cluster),
      [LABEL.phase]: phase,
      [LABEL.health]: health,
      [LABEL.attention]: String(needsAttention(report)),
    },
    data: {
      ...extra,
      phase,
      health,
      reason,
      message,
      revision,
      attemptedRevision,
      lastResync,
      lastRefresh,
      heldId,
      planId: report.plan?.id,
      "status.json": canonicalJson({ formatVersion: FORMAT_VERSION, ...report, conditions: [ready], record }),
    },
  };
}

export function reportIn(parent: JsonObject | undefined): Report | undefined {
  return reportSchema.safeParse(statusJsonOf(parent)).data;
}

/** A missing or damaged record gives one that asks for a search. Edited scope annotations can only widen the scope. */
export function recordIn(parent: JsonObject | undefined): SetRecord {
  const record =
    decodeRecord(valueAt(statusJsonOf(parent), "record"), objectAt(parent, "binaryData")) ?? lostRecord(parent);
  return { ...record, scope: joinScopes(record.scope, markedScope(parent)) };
}

function lostRecord(parent: JsonObject | undefined): SetRecord {
  const { cluster: name, reached } = reportIn(parent) ?? {};
  return { ...emptyRecord(), cluster: name === undefined ? undefined : reached && { name, id: reached.id } };
}

/** The state to carry on from. */
export function stateIn(parent: JsonObject | undefined, summary: SettingsSummary): WholeState {
  return { record: recordIn(parent), progress: reportIn(parent) ?? blankReport(summary, new Date().toISOString()) };
}
