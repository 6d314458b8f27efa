import ms from "ms";
import type { VNode } from "preact";
import { describeKeys, formatCharts } from "../../../model/revision.ts";
import type { Changes } from "../../protocol.ts";
import { shortId } from "../../../model/source.ts";
import { nowMs } from "../live.ts";

const MINUTE_MS = 60_000;
const FILE_AND_LINE = /((?<![\w./-])[\w./-]+\.(?:ya?ml|json|tpl)(?::\d+){0,2}(?:,? line \d+)?)/;

export function Ago({ time, suffix = " ago" }: { readonly time: string; readonly suffix?: string }): VNode {
  const ageMs = nowMs.value - Date.parse(time);
  if (Number.isNaN(ageMs)) return <time />;
  return (
    <time dateTime={time} title={localTime(time)}>
      {ageMs >= MINUTE_MS ? ms(ageMs) + suffix : suffix ? "just now" : "<1m"}
    </time>
  );
}

/** "in 25m", or "now" once it has passed. */
export function fromNow(time: string): string {
  const leftMs = Date.parse(time) - nowMs.value;
  return leftMs >= MINUTE_MS ? `in ${ms(leftMs)}` : leftMs > 0 ? "within a minute" : "now";
}

function localTime(time: string): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

export function Commit({ id }: { readonly id: string }): VNode {
  return (
    <code class="muted" title={id}>
      {shortId(id)}
    </code>
  );
}

/** Sets off the files and lines that a message names. */
export function Prose({ text }: { readonly text: string }): VNode {
  return <>{text.split(FILE_AND_LINE).map((part, at) => (at % 2 === 1 ? <code class="file">{part}</code> : part))}</>;
}

/** An object as reports name it: `Kind namespace/name`. */
export function ObjectName({ of }: { readonly of: string }): VNode {
  const [kind, ...name] = of.split(" ");
  return (
    <span class="object">
      <span class="muted">{kind}</span> {name.join(" ")}
    </span>
  );
}

export function Unlisted({ amount }: { readonly amount: number }): VNode | null {
  return amount > 0 ? <p class="muted unlisted">And {amount.toLocaleString()} more.</p> : null;
}

/** A revision's charts, and the settings that it changes. */
export function Release({ charts, changedSettings }: Pick<Changes, "charts" | "changedSettings">): VNode {
  return (
    <>
      {charts && <span>Chart {formatCharts(charts)}</span>}
      {changedSettings && <span>Settings changed: {describeKeys(changedSettings)}</span>}
    </>
  );
}
