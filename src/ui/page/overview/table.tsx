import { ArrowDown, Pin } from "lucide";
import type { VNode } from "preact";
import { memo } from "preact/compat";
import { lastPartOf } from "../../../model/app-revisions.ts";
import type { Branch } from "../../../model/branches.ts";
import { byCluster, healthOf, lossOf, type ClusterSummary } from "../../../model/deployment.ts";
import type { SyncRow } from "../../protocol.ts";
import { useFirstRows, Link } from "../parts/controls.tsx";
import { Icon, Attention, State } from "../parts/indicators.tsx";
import { Ago, Commit, ObjectName, Prose } from "../parts/text.tsx";
import { amend, params } from "../route.ts";
import { ClusterHeading, useClusters } from "./clusters.tsx";
import { nested } from "./filter.ts";

export function SyncTable({ rows }: { readonly rows: readonly SyncRow[] }): VNode {
  const clusters = useClusters();
  const isGrouped = clusters.length > 1 && !params.value.flat;
  const inCluster = byCluster(rows);
  const groups = clusters.filter(({ name }) => inCluster.has(name));
  const lines = isGrouped
    ? groups.flatMap((it) => [it, ...nested(inCluster.get(it.name) ?? [], params.value)])
    : nested(rows, params.value);
  const [first, more] = useFirstRows<ClusterSummary | Branch<SyncRow>>(lines);
  const hasCluster = clusters.length > 1 && !isGrouped;
  return (
    <div class="card">
      <table class={rows.some(({ object }) => object) ? "syncs nested" : "syncs"} aria-label="Syncs">
        <thead>
          <tr>
            <SortHeader by="name" label="Name" />
            <th class="phase">Phase</th>
            <th class="health">Health</th>
            <th class="revision">Commit</th>
            <th class="source">{hasCluster ? "Cluster" : "Source"}</th>
            <th class="objects">Objects</th>
            <SortHeader by="changed" label="Changed" />
          </tr>
        </thead>
        {first.map((it) =>
          "item" in it ? (
            <Row key={it.item.id} row={it.item} depth={it.depth} hasCluster={hasCluster} />
          ) : (
            <ClusterHeading key={`/${it.name}`} {...it} />
          ),
        )}
      </table>
      {more}
    </div>
  );
}

function SortHeader({ by, label }: { readonly by: string; readonly label: string }): VNode {
  const isOn = params.value.sort === by;
  return (
    <th class={by} aria-sort={isOn ? "other" : undefined}>
      <button type="button" class="plain" onClick={() => amend({ sort: isOn ? "" : by })}>
        {label}
        {isOn && <Icon shape={ArrowDown} />}
      </button>
    </th>
  );
}

const Row = memo(({ row, depth, hasCluster }: { row: SyncRow; depth: number; hasCluster: boolean }): VNode => {
  const { repo, ref, path } = row.source;
  const repoName = lastPartOf(repo);
  return (
    <tbody>
      <tr>
        <th scope="row" class="name" style={{ "--depth": depth }}>
          <Link to={{ sync: row.id }} class="clip" title={row.object ?? row.id} data-row>
            {row.object ? <ObjectName of={row.object} /> : row.id}
          </Link>
          <Attention {...row} />
        </th>
        <td class="phase">
          <State of={row.phase} />
        </td>
        <td class="health">
          <State of={healthOf(row)} />
        </td>
        <td class="revision">
          {row.revision && <Commit id={row.revision} />}
          {row.pin && (
            <span class="tag">
              <Icon shape={Pin} />
              Pinned
            </span>
          )}
          {row.subject}
        </td>
        <td class="source muted" title={[repo, ref, path].filter(Boolean).join(" · ")}>
          {hasCluster ? row.cluster : path === "." || repo === "" ? repoName : `${repoName}/${path}`}
        </td>
        <td class="objects muted">{row.objects.toLocaleString()}</td>
        <td class="changed muted">
          <Ago time={row.changed} />
        </td>
      </tr>
      <Why {...row} />
    </tbody>
  );
});

function Why(row: SyncRow): VNode | null {
  const { needsAttention, phase, reason, message, unsupported } = row;
  // An outage is told once, above the table.
  const isQuiet = lossOf(row) !== undefined || (!needsAttention && (phase === "Synced" || reason === "Applying"));
  if (isQuiet && unsupported === 0) return null;
  return (
    <tr class="why">
      <td />
      <td colSpan={6}>
        {unsupported > 0 && <span class="tag warn">{unsupported} not honoured</span>}{" "}
        {/* The columns above already say that much. */}
        {!isQuiet && <Prose text={message.replace(/^(Applied \w+: \d+ objects?\.|Suspended:) /, "")} />}
      </td>
    </tr>
  );
}
