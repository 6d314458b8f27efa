import { Inbox, SearchX } from "lucide";
import type { VNode } from "preact";
import { fleet, cluster } from "../live.ts";
import { Link } from "../parts/controls.tsx";
import { Empty } from "../parts/indicators.tsx";
import { amend, params } from "../route.ts";
import { Outages, useClusters } from "./clusters.tsx";
import { filtered, sorted } from "./filter.ts";
import { Filters } from "./filters.tsx";
import { SyncTable } from "./table.tsx";

export function Overview(): VNode {
  const all = [...fleet.value.rows.values()];
  if (all.length === 0) {
    return (
      <Empty icon={Inbox} title={`No syncs in ${cluster.value?.namespace}`}>
        They appear here as soon as an agent reports. Start one with <code>setpoint run</code>, or pass{" "}
        <code>--namespace</code> if yours keeps its status elsewhere.
      </Empty>
    );
  }
  const rows = sorted(filtered(all, params.value), params.value);
  return (
    <>
      <div class="heading wrap">
        <h1>Syncs</h1>
        <span class="muted" role="status">
          {rows.length < all.length && `${rows.length.toLocaleString()} of `}
          {all.length.toLocaleString()} in {cluster.value?.namespace}
        </span>
      </div>
      <Outages />
      <Filters all={all}>
        <GroupSwitch />
      </Filters>
      {rows.length > 0 ? (
        <SyncTable rows={rows} isFiltered={rows.length < all.length} />
      ) : (
        <Empty icon={SearchX} title="No sync matches">
          <Link to={{}}>Clear the filters</Link>
        </Empty>
      )}
    </>
  );
}

function GroupSwitch(): VNode | null {
  const isOn = !params.value.flat;
  if (useClusters().length < 2) return null;
  return (
    <button type="button" class="chip" aria-pressed={isOn} onClick={() => amend({ flat: isOn ? "true" : "" })}>
      Group by cluster
    </button>
  );
}
