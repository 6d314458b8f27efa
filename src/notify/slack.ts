import { countBy, sortBy, uniqBy } from "es-toolkit";
import { readValue } from "../inputs/value.ts";
import type { InputRef } from "../model/inputs.ts";
import type { JsonObject } from "../model/json.ts";
import { count, printable } from "../model/text.ts";
import type { NoticeKind } from "../settings/on-call.ts";
import type { PendingNotice } from "./backlog.ts";
import type { Channel, ChannelOptions, Delivery } from "./channel.ts";

const WORDING: Record<NoticeKind, { readonly icon: string; readonly verb: string; readonly isBad?: true }> = {
  applied: { icon: "🟢", verb: "applied a commit" },
  failed: { icon: "🔴", verb: "failed", isBad: true },
  recovered: { icon: "🟢", verb: "recovered" },
  degraded: { icon: "🔴", verb: "became unhealthy", isBad: true },
  healthy: { icon: "🟢", verb: "became healthy" },
  blocked: { icon: "🟠", verb: "got blocked", isBad: true },
  held: { icon: "🟠", verb: "held prunes", isBad: true },
  drifted: { icon: "🟠", verb: "drifted", isBad: true },
  repaired: { icon: "🔵", verb: "repaired drift" },
  suspended: { icon: "🔵", verb: "got suspended" },
  resumed: { icon: "🔵", verb: "resumed" },
};
const MOST_LINES = 10;
/** A section holds 3,000 characters, and escaping makes five of one. */
const MOST_MESSAGE_CHARS = 480;

/** Slack takes one message a second. All that waits goes in one, and they thin out for as long as a storm lasts. */
export function slack(url: InputRef, { cluster, inputs }: ChannelOptions): Channel<PendingNotice> {
  return {
    takes: (item) => "kind" in item,
    mostAtOnce: Infinity,
    pauseMs: (sent) => Math.min(1000 * 2 ** Math.max(0, sent - 3), 30_000),
    buildRequest: async (lines) => ({
      url: await readValue(inputs, url),
      headers: {},
      body: JSON.stringify(messageOf(cluster, lines)),
    }),
  };
}

function messageOf(cluster: string, notices: readonly Delivery<PendingNotice>[]): JsonObject {
  // Keeping the newest of each kind keeps the latest state the last that is told.
  const lines = uniqBy(notices.toReversed(), (it) => `${subjectOf(it)} ${it.kind}`).toReversed();
  const rest = lines.length - MOST_LINES;
  const shown =
    rest > 0
      ? sortBy(lines, [({ kind }) => (WORDING[kind].isBad ? 0 : 1), ({ about }) => (about ? 0 : 1)]).slice(
          0,
          MOST_LINES,
        )
      : lines;
  const totals = Object.entries(
    countBy(lines, ({ kind, about }) => `${about ? "clusters " : ""}${WORDING[kind].verb}`),
  );
  const summary =
    rest > 0
      ? totals.map(([verb, amount]) => `${amount} ${amount === 1 ? verb.replace("clusters", "cluster") : verb}`)
      : lines.map((it) => `${subjectOf(it)} ${WORDING[it.kind].verb}`);
  const text = `${cluster}: ${summary.join(", ")}`;
  const blocks = shown.map((it) => {
    const { icon, verb } = WORDING[it.kind];
    return section(`${icon} ${subjectOf(it, cluster)} ${verb}\n${printable(it.facts.message, MOST_MESSAGE_CHARS)}`);
  });
  return {
    text: escape(text),
    blocks: rest > 0 ? [section(text), ...blocks, section(`And ${rest} more. Run "setpoint status".`)] : blocks,
    unfurl_links: false,
  };
}

function subjectOf({ sync, about, cluster, syncs = [] }: Delivery<PendingNotice>, own?: string): string {
  const where = cluster === undefined ? own : printable(cluster, 100);
  if (about) return `cluster ${where} (${count(syncs.length, "sync")})`;
  return where === undefined ? sync : `${sync} on ${where}`;
}

/** Plain text is searched for no mention, link or markup. */
function section(text: string): JsonObject {
  return { type: "section", text: { type: "plain_text", text: escape(text), emoji: false } };
}

function escape(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
