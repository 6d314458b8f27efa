import {
  ChevronsRight,
  GitCommitHorizontal,
  History as HistoryIcon,
  MoveRight,
  Package,
  Pause,
  Pin,
  PinOff,
  Play,
  RefreshCw,
  Repeat,
  SlidersHorizontal,
  Stamp,
  Undo2,
  Wrench,
  type IconNode,
} from "lucide";
import type { VNode } from "preact";
import { formatCounts } from "../../../model/text.ts";
import type { EntryKind, TimelineEntry } from "../../../steer/timeline.ts";
import type { SyncDetail } from "../../protocol.ts";
import { CommitLink } from "../parts/commit-link.tsx";
import { Link } from "../parts/controls.tsx";
import { Badge, Empty, State, type Tone } from "../parts/indicators.tsx";
import { Ago, Release } from "../parts/text.tsx";
import { Words } from "../parts/words.tsx";
import { Ask } from "./actions.tsx";
import { Compare, endOf } from "./compare.tsx";

const ICONS: Readonly<Record<EntryKind, IconNode>> = {
  commit: GitCommitHorizontal,
  settings: SlidersHorizontal,
  chart: Package,
  reapply: Repeat,
  promotion: ChevronsRight,
  pin: Pin,
  rollback: Undo2,
  autoRollback: Undo2,
  unpin: PinOff,
  approval: Stamp,
  resync: RefreshCw,
  repair: Wrench,
  suspension: Pause,
  resume: Play,
  move: MoveRight,
};
const TONES: Readonly<Record<string, Tone>> = { Synced: "good", Syncing: "busy", Failed: "bad", Repaired: "good" };

export function History(sync: SyncDetail): VNode {
  const { row, timeline, report } = sync;
  if (timeline.length === 0) {
    return (
      <Empty icon={HistoryIcon} title="No history yet">
        Commits, settings, chart versions, approvals, rollbacks, resyncs and repairs are listed here.
      </Empty>
    );
  }
  const revisions = timeline.filter(({ isRevision }) => isRevision);
  const current = revisions.find(({ isCurrent }) => isCurrent);
  return (
    <>
      <Compare key={row.id} row={row} revisions={revisions} />
      <ol class="timeline history card" aria-label="History">
        {timeline.map((entry) => {
          const { kind, time, revision, settings, outcome, isRevision } = entry;
          const before = isRevision ? revisions[revisions.indexOf(entry) + 1] : undefined;
          const isElsewhere = !current || endOf(entry) !== endOf(current);
          return (
            <li key={kind + time + revision}>
              <Badge tone={TONES[outcome] ?? "calm"} icon={ICONS[kind] ?? HistoryIcon} />
              <div>
                <Title {...entry} />
                <div class="meta wrap">
                  {revision && <CommitLink id={revision} forges={entry.isLinked ? row.forges : undefined} />}
                  <Details {...entry} />
                  {before && endOf(before) !== endOf(entry) && (
                    <Link to={{ sync: row.id, tab: "history", from: endOf(before), to: endOf(entry) }}>Diff</Link>
                  )}
                </div>
              </div>
              {isRevision && outcome === "Synced" && isElsewhere && report.activity !== "orphaned" && (
                <Ask verb="rollback" to={{ commit: revision, settings }} icon={Undo2} label="Roll back to this" />
              )}
            </li>
          );
        })}
      </ol>
    </>
  );
}

function Title({ label, title, notes, isRevision, isCurrent, outcome }: TimelineEntry): VNode {
  return (
    <>
      <span class="kind">{label}</span> {isRevision ? <strong>{title}</strong> : title}{" "}
      {isCurrent && <span class="tag">{outcome === "Synced" ? "Current" : "Current, in part"}</span>}
      {notes.length > 0 && <p class="note">{notes.join(" ")}</p>}
    </>
  );
}

function Details(entry: TimelineEntry): VNode {
  const { isRevision, outcome, health, healthNow = health, changes, time, until, passedOver = [] } = entry;
  const amounts = formatCounts(changes) || (isRevision && "No changes");
  return (
    <>
      <Release {...entry} />
      {isRevision && <span>{outcome}</span>}
      <State of={healthNow} />
      {amounts && <span>{amounts}</span>}
      {until && (
        <span>
          <Words of={["Until ", { at: until }]} />
        </span>
      )}
      <Ago time={time} />
      {passedOver.map(({ gate, why }) => (
        <span class="tag warn" title={why}>
          Passed over {gate}
        </span>
      ))}
    </>
  );
}
