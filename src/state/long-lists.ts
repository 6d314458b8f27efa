// A status shows the first entries of each list. Those after them are kept in `rest`, as gzipped JSON in base64.

import { gunzipSync, gzipSync } from "node:zlib";
import { mapValues, pickBy } from "es-toolkit";
import { parseJson } from "../model/json.ts";
import { planSummarySchema, reportSchema, type PlanSummary, type Report } from "./report.ts";

/** Whoever approves is to see all that goes. A plan must also fit in the room that is kept for a preview. */
export const MOST_PACKED_CHARS = { held: 600 * 1024, plan: 40 * 1024, other: 16 * 1024 };
const MOST_UNPACKED_BYTES = 64 * 1024 * 1024;

/** By their names in `counts`. */
interface Lists extends Pick<Report, "held" | "leaving" | "retained" | "skipped" | "ignored"> {
  readonly unsupported: NonNullable<Report["unsupported"]>;
  readonly failed: Report["errors"];
  readonly drifted: Report["drift"]["open"];
  readonly withheld: string[];
}

function listsOf(report: Report): Lists {
  const { held, leaving, retained, skipped, ignored, errors, drift, unsupported = [], withheld } = report;
  const renamed = { failed: errors, drifted: drift.open, withheld: withheld?.objects ?? [] };
  return { held, leaving, retained, skipped, ignored, unsupported, ...renamed };
}

/** As many of the entries as fit. Undefined for none. */
export function pack(entries: readonly unknown[], mostChars: number): string | undefined {
  if (entries.length === 0) return undefined;
  const packed = gzipSync(JSON.stringify(entries)).toString("base64");
  if (packed.length <= mostChars) return packed;
  return pack(entries.slice(0, Math.floor((0.95 * entries.length * mostChars) / packed.length)), mostChars);
}

function unpack(packed: string | undefined): unknown[] {
  if (packed === undefined) return [];
  try {
    const json = gunzipSync(Buffer.from(packed, "base64"), { maxOutputLength: MOST_UNPACKED_BYTES });
    const entries = parseJson(json.toString());
    return Array.isArray(entries) ? entries : [];
  } catch {
    return [];
  }
}

/** The report's `rest`, with these entries in the place of what it had of those lists. */
export function restWith({ rest }: Pick<Report, "rest">, entries: Partial<Lists>): Report["rest"] {
  const packed = mapValues(entries, (list = [], name) =>
    pack(list, MOST_PACKED_CHARS[name === "held" ? "held" : "other"]),
  );
  return { ...rest, ...packed };
}

/** A list that has been emptied or shortened takes its rest along. */
export function withoutStaleRest(report: Report): Report {
  if (!report.rest) return report;
  const shown: Partial<Record<string, readonly unknown[]>> = { ...listsOf(report) };
  const rest = pickBy(
    report.rest,
    (it, name) => it !== undefined && (report.counts[name] ?? 0) > (shown[name]?.length ?? 0),
  );
  return { ...report, rest: Object.keys(rest).length > 0 ? rest : undefined };
}

/** With each list as long as the status has had room for. `counts` tells whether that is all. */
export function withWholeLists(report: Report): Report {
  const { rest, withheld, drift } = withoutStaleRest(report);
  const plan = report.plan && withWholePlan(report.plan);
  if (!rest) return { ...report, plan };
  const whole = mapValues(listsOf(report), (shown, name) => [...shown, ...unpack(rest[name])]);
  const { failed: errors, drifted: open, withheld: objects, ...lists } = whole;
  const nested = { errors, drift: { ...drift, open }, withheld: withheld && { ...withheld, objects } };
  return { ...(reportSchema.safeParse({ ...report, ...lists, ...nested }).data ?? report), plan, rest: undefined };
}

export function withWholePlan<Plan extends PlanSummary>(plan: Plan): Plan {
  if (plan.rest === undefined) return plan;
  const more = planSummarySchema.shape.objects.safeParse(unpack(plan.rest)).data ?? [];
  return { ...plan, objects: [...plan.objects, ...more], rest: undefined };
}
