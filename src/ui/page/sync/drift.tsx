import { EyeOff, GitCompareArrows, ShieldCheck, Swords, Wrench } from "lucide";
import type { VNode } from "preact";
import type { DriftEntry } from "../../../state/report.ts";
import type { SyncDetail } from "../../protocol.ts";
import { Link, useFirstRows } from "../parts/controls.tsx";
import { Empty, Badge, Notice, type Look } from "../parts/indicators.tsx";
import { Ago, ObjectName, Unlisted } from "../parts/text.tsx";

type Fate = Look & { readonly label: string };

const FIGHTING: Fate = { label: "Changed again and again, so repairs are slowed", tone: "bad", icon: Swords };
const LEFT: Fate = { label: "Left in place", tone: "warn", icon: GitCompareArrows };
const LAST_SEEN: Fate = { ...LEFT, label: "Left in place when last seen" };
const REPAIRED: Fate = { label: "Repaired", tone: "good", icon: Wrench };

export function DriftFeed({ row, report: { drift, counts }, whyDriftIsUnseen, agent }: SyncDetail): VNode {
  const [open, more] = useFirstRows(drift.open);
  const isEmpty = drift.open.length + drift.repaired.length === 0;
  if (isEmpty && whyDriftIsUnseen === undefined) {
    return (
      <Empty icon={ShieldCheck} title={agent.state === "unknown" ? "No drift is on record" : "No drift"}>
        When someone changes or deletes a member behind Git’s back, it shows here: who, and which fields.
      </Empty>
    );
  }
  const left = whyDriftIsUnseen === undefined ? LEFT : LAST_SEEN;
  return (
    <>
      {whyDriftIsUnseen && (
        <Notice tone="warn" icon={EyeOff} title="Drift is not followed">
          <p>
            {whyDriftIsUnseen} <Link to={{ sync: row.id, tab: "pending" }}>Compare Git with the cluster now</Link>
          </p>
        </Notice>
      )}
      {!isEmpty && (
        <ol class="timeline card" aria-label="Drift">
          {open.map((entry) => item(entry, entry.fighting ? FIGHTING : left))}
          {more && <li>{more}</li>}
          {drift.repaired.map((entry) => item(entry, REPAIRED, entry.time))}
        </ol>
      )}
      <Unlisted amount={(counts.drifted ?? 0) - drift.open.length} />
    </>
  );
}

function item({ object, change, fields, managers }: DriftEntry, { label, ...look }: Fate, time?: string): VNode {
  return (
    <li>
      <Badge {...look} />
      <div>
        <ObjectName of={object} /> was {change}
        {managers.length > 0 && ` by ${managers.join(", ")}`}
        <div class="meta wrap">
          <span>{label}</span>
          {fields.map((field) => (
            <code class="file">{field}</code>
          ))}
          {time && <Ago time={time} />}
        </div>
      </div>
    </li>
  );
}
