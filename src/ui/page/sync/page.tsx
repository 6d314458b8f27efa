import { useComputed } from "@preact/signals";
import type { VNode } from "preact";
import { healthOf } from "../../../model/deployment.ts";
import { detail, fleet } from "../live.ts";
import { ObjectPanel } from "../panel/panel.tsx";
import { Link } from "../parts/controls.tsx";
import { Loading, State } from "../parts/indicators.tsx";
import { ObjectName } from "../parts/text.tsx";
import { lastList, params } from "../route.ts";
import { ActionBar, LastAnswer } from "./actions.tsx";
import { ActionDialog } from "./dialog.tsx";
import { DriftFeed } from "./drift.tsx";
import { Facts } from "./facts.tsx";
import { History } from "./history.tsx";
import { Members } from "./members.tsx";
import { NoSuchSync } from "./no-such-sync.tsx";
import { Notices } from "./notices.tsx";
import { Pending } from "./pending.tsx";

export function SyncPage({ name }: { readonly name: string }): VNode {
  const exists = useComputed(() => fleet.value.rows.has(name)).value;
  const sync = detail.value;
  if (!exists) return <NoSuchSync name={name} />;
  if (sync?.row.id !== name) return <Loading>{`Reading ${name}`}</Loading>;
  const { counts, drift } = sync.report;
  const tabs = [
    { id: undefined, label: "Members", amount: sync.members, Panel: Members },
    { id: "pending", label: "Pending", amount: 0, Panel: Pending },
    { id: "history", label: "History", amount: sync.timeline.length, Panel: History },
    { id: "drift", label: "Drift", amount: (counts.drifted ?? 0) + drift.repaired.length, Panel: DriftFeed },
  ] as const;
  const tab = tabs.find(({ id }) => id === params.value.tab) ?? tabs[0];
  return (
    <>
      <div class="heading wrap">
        <h1>
          <Link to={lastList()}>Syncs</Link>
          <span class="slash">/</span>
          {sync.row.object ? <ObjectName of={sync.row.object} /> : name}
        </h1>
        <span class="badges" role="status">
          <State of={sync.row.phase} />
          <State of={healthOf(sync.row)} />
        </span>
        <ActionBar {...sync} />
      </div>
      <LastAnswer sync={name} />
      <Notices {...sync} />
      <div class="columns">
        <div>
          <nav class="tabs" aria-label="About this sync">
            {tabs.map(({ id, label, amount }) => (
              <Link key={label} to={{ sync: name, tab: id }} aria-current={id === tab.id ? "page" : undefined}>
                {label} {amount > 0 && <span class="amount">{amount.toLocaleString()}</span>}
              </Link>
            ))}
          </nav>
          <tab.Panel {...sync} />
        </div>
        <Facts {...sync} />
      </div>
      <ObjectPanel {...sync} />
      <ActionDialog {...sync} />
    </>
  );
}
