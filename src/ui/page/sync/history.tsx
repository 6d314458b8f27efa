import { History as HistoryIcon, Undo2 } from "lucide";
import type { VNode } from "preact";
import type { SyncDetail } from "../../protocol.ts";
import { State, STATES, Empty, Badge } from "../parts/indicators.tsx";
import { Ago, Commit, Release } from "../parts/text.tsx";
import { formatCounts } from "../../../model/text.ts";
import { Ask } from "./actions.tsx";

export function History({ row, report: { history } }: SyncDetail): VNode {
  if (history.length === 0) {
    return (
      <Empty icon={HistoryIcon} title="No history yet">
        Each commit that changes something or fails, and each change of settings, is listed here.
      </Empty>
    );
  }
  const current = history.find(({ outcome }) => outcome === "Synced");
  return (
    <ol class="timeline card" aria-label="History">
      {history.map((entry) => {
        const { revision, settings, subject, time, outcome, changes, health } = entry;
        const isSynced = outcome === "Synced";
        return (
          <li key={time + revision}>
            <Badge {...STATES[isSynced ? "Synced" : "Failed"]} />
            <div>
              <strong>{subject}</strong> {entry === current && <span class="tag">Current</span>}
              <div class="meta wrap">
                <Commit id={revision} />
                <Release {...entry} />
                <span>{outcome}</span>
                <State of={entry === current ? row.health : health} />
                <span>{formatCounts(changes) || "No changes"}</span>
                <Ago time={time} />
                {entry.passedOver?.map(({ gate, why }) => (
                  <span class="tag warn" title={why}>
                    Passed over {gate}
                  </span>
                ))}
              </div>
            </div>
            {isSynced && (revision !== current?.revision || settings !== current.settings) && (
              <Ask verb="rollback" to={{ commit: revision, settings }} icon={Undo2} label="Roll back to this" />
            )}
          </li>
        );
      })}
    </ol>
  );
}
