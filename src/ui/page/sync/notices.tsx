import { Hand, Pin, Trash2, TriangleAlert } from "lucide";
import type { VNode } from "preact";
import { lossOf } from "../../../model/deployment.ts";
import { describeAhead } from "../../../model/revision.ts";
import { shortId } from "../../../model/source.ts";
import { count } from "../../../model/text.ts";
import type { SyncDetail } from "../../protocol.ts";
import { OutageNotice } from "../overview/clusters.tsx";
import { Notice, STATES } from "../parts/indicators.tsx";
import { Ago, Commit, fromNow, ObjectName, Prose, Unlisted } from "../parts/text.tsx";
import { Ask } from "./actions.tsx";
import { PendingPlan } from "./plan.tsx";

const SHOWN_AT_FIRST = 4;

/** What a person must know before anything else, the most urgent first. */
export function Notices(sync: SyncDetail): VNode {
  return (
    <>
      <Standing {...sync} />
      <Errors {...sync} />
      <Ailing {...sync} />
      <PendingPlan {...sync} />
      <Held {...sync} />
      <Withheld {...sync} />
      <Stuck {...sync} />
      <Pinned {...sync} />
      <NotHonoured {...sync} />
    </>
  );
}

function Standing({ row: { phase, reason, message, needsAttention, waiting }, report }: SyncDetail): VNode | null {
  if (phase === "Failed" || phase === "Synced" || (phase === "Syncing" && !report.waiting)) return null;
  if (reason === "ApprovalNeeded") return null;
  const look = needsAttention && STATES[phase].tone === "calm" ? ({ tone: "warn" } as const) : {};
  return (
    <Notice {...STATES[phase]} {...look} title={reason.replaceAll(/(?<=[a-z])[A-Z]/g, (it) => ` ${it.toLowerCase()}`)}>
      {message}
      {waiting?.until && <p class="muted">It ends {fromNow(waiting.until)}.</p>}
    </Notice>
  );
}

function Errors({ row, report: { errors, counts, attemptedRevision } }: SyncDetail): VNode | null {
  const loss = lossOf(row);
  if (loss) {
    return (
      <OutageNotice cluster={row.cluster} loss={loss}>
        Nothing is applied or repaired there until it is back.
      </OutageNotice>
    );
  }
  if (errors.length === 0) return null;
  const total = counts.failed ?? errors.length;
  const at = attemptedRevision ? ` at ${shortId(attemptedRevision)}` : "";
  return (
    <Notice {...STATES.Failed} title={count(total, "error") + at}>
      <Some total={total}>
        {errors.map(({ reason, message }) => (
          <li>
            <Prose text={message} /> <span class="tag bad">{reason}</span>
          </li>
        ))}
      </Some>
    </Notice>
  );
}

/** An ordinary rollout is no news, and a notice for it would only push the page about. */
function Ailing({ row, report: { unhealthy, ailing, counts } }: SyncDetail): VNode | null {
  const [worst] = unhealthy;
  if (!worst || !row.health || (row.health !== "Degraded" && !ailing?.overdue)) return null;
  return (
    <Notice {...STATES[worst.health]} title={`${worst.object} is ${worst.health}`}>
      {worst.why}
      <Unlisted amount={(counts.unhealthy ?? 1) - 1} />
    </Notice>
  );
}

function Held({ report: { held, heldId, counts } }: SyncDetail): VNode | null {
  if (!heldId || held.length === 0) return null;
  const total = counts.held ?? held.length;
  const isApprovable = total > held.length || held.some((it) => it.approvable);
  const review = isApprovable && <Ask verb="approve" icon={Trash2} label="Review" />;
  return (
    <Notice tone="warn" icon={Hand} title={`${count(total, "prune")} held`} action={review}>
      <Some total={total}>{held.map(noteItem)}</Some>
    </Notice>
  );
}

function Withheld({ row: { id }, report: { withheld, counts } }: SyncDetail): VNode | null {
  if (!withheld) return null;
  const advice = withheld.problem ?? `To apply them, run "setpoint approve ${id}".`;
  return (
    <Notice tone="warn" icon={Hand} title="The manifests beside the chart are not applied yet">
      <Prose text={advice} />
      <Some total={counts.withheld ?? 0}>
        {withheld.objects.map((it) => (
          <li>{it}</li>
        ))}
      </Some>
    </Notice>
  );
}

function Stuck({ report }: SyncDetail): VNode | null {
  const stuck = report.leaving.filter((it) => it.stuck);
  if (stuck.length === 0) return null;
  return (
    <Notice tone="warn" icon={TriangleAlert} title={`${count(stuck.length, "deletion")} stuck`}>
      <Some total={stuck.length}>{stuck.map(noteItem)}</Some>
    </Notice>
  );
}

function Pinned({ row: { pin }, report: { ahead }, isPinPassing }: SyncDetail): VNode | null {
  const end = isPinPassing ? "until a revision changes the output" : "and follows no new commit until it is unpinned";
  if (!pin) return null;
  return (
    <Notice tone={ahead ? "warn" : "calm"} icon={Pin} title="Pinned">
      It stays at <Commit id={pin} /> {end}. Drift is still repaired.
      {ahead && (
        <p>
          {describeAhead(ahead)} It fell behind <Ago time={ahead.since} />.
        </p>
      )}
    </Notice>
  );
}

function NotHonoured({ row, report: { unsupported = [] } }: SyncDetail): VNode | null {
  if (unsupported.length === 0) return null;
  return (
    <Notice tone="warn" icon={TriangleAlert} title={`${row.unsupported.toLocaleString()} not honoured`}>
      <Some total={row.unsupported}>
        {unsupported.map(({ object, field, effect }) => (
          <li>
            <ObjectName of={object} /> {field && <code>{field}</code>} <span class="muted">— {effect}</span>
          </li>
        ))}
      </Some>
    </Notice>
  );
}

export function noteItem({ object, reason }: { readonly object: string; readonly reason: string }): VNode {
  return (
    <li>
      <ObjectName of={object} /> <span class="muted">— {reason}</span>
    </li>
  );
}

function Some({ total, children }: { readonly total: number; readonly children: readonly VNode[] }): VNode {
  return (
    <>
      <ul>{children.slice(0, SHOWN_AT_FIRST)}</ul>
      {total > SHOWN_AT_FIRST && (
        <details>
          <summary>{(total - SHOWN_AT_FIRST).toLocaleString()} more</summary>
          <ul>{children.slice(SHOWN_AT_FIRST)}</ul>
          <Unlisted amount={total - children.length} />
        </details>
      )}
    </>
  );
}
