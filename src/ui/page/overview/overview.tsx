import { countBy, uniq } from "es-toolkit";
import { Inbox, SearchX, TriangleAlert, X } from "lucide";
import type { VNode } from "preact";
import { HEALTHS } from "../../../model/health.ts";
import type { SyncRow } from "../../protocol.ts";
import { fleet, cluster } from "../live.ts";
import { Chip, StateChips, SearchBox, Link } from "../parts/controls.tsx";
import { Icon, Empty, Badge } from "../parts/indicators.tsx";
import { amend, params } from "../route.ts";
import { ClusterFilter, Outages, useClusters } from "./clusters.tsx";
import { chosenLabels, filtered, labelsOf, sorted } from "./filter.ts";
import { SyncTable } from "./table.tsx";

const PHASES = ["Synced", "Syncing", "Waiting", "Suspended", "OutOfSync", "Failed", "AgentDead", "Unknown"] as const;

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
      <div class="toolbar wrap">
        <SearchBox label="Search name, path, commit or label" />
        <ClusterFilter />
        <LabelFilter rows={rows} />
        <GroupSwitch />
        {params.value.needs && (
          <Removable label={`Comes after ${params.value.needs}`} remove={() => amend({ needs: "" })} />
        )}
      </div>
      <StateFilters all={all} />
      {rows.length > 0 ? (
        <SyncTable rows={rows} />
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

/** Each number is how many syncs a click would show. */
function StateFilters({ all }: { readonly all: readonly SyncRow[] }): VNode {
  const without = (param: string): SyncRow[] => filtered(all, { ...params.value, [param]: undefined });
  const phases = countBy(without("phase"), (row) => row.phase);
  const healths = countBy(without("health"), (row) => row.health ?? "");
  return (
    <div class="filters wrap">
      <div class="wrap" role="group" aria-label="Attention">
        <Chip param="attention" value="true" amount={without("attention").filter((it) => it.needsAttention).length}>
          <Badge tone="warn" icon={TriangleAlert}>
            Needs attention
          </Badge>
        </Chip>
      </div>
      <div class="wrap" role="group" aria-label="Phase">
        <StateChips param="phase" states={PHASES} amounts={phases} />
      </div>
      <div class="wrap" role="group" aria-label="Health">
        <StateChips param="health" states={HEALTHS} amounts={healths} />
      </div>
    </div>
  );
}

function LabelFilter({ rows }: { readonly rows: readonly SyncRow[] }): VNode {
  const chosen = chosenLabels(params.value);
  const offered = uniq(rows.flatMap(labelsOf)).filter((label) => !chosen.includes(label));
  const choose = (labels: readonly string[]): void => amend({ labels: labels.join() });
  return (
    <>
      {offered.length > 0 && (
        <select aria-label="Filter by label" value="" onChange={(it) => choose([...chosen, it.currentTarget.value])}>
          <option value="">Label</option>
          {offered.toSorted().map((label) => (
            <option key={label}>{label}</option>
          ))}
        </select>
      )}
      {chosen.map((label) => (
        <Removable key={label} label={label} remove={() => choose(chosen.filter((it) => it !== label))} />
      ))}
    </>
  );
}

function Removable({ label, remove }: { readonly label: string; readonly remove: () => void }): VNode {
  return (
    <button type="button" class="chip" aria-pressed onClick={remove}>
      {label}
      <Icon shape={X} />
    </button>
  );
}
