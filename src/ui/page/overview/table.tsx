import { ArrowDown } from "lucide";
import type { VNode } from "preact";
import { byCluster, type ClusterSummary } from "../../../model/deployment.ts";
import type { SyncRow } from "../../protocol.ts";
import { useFirstRows } from "../parts/controls.tsx";
import { Icon } from "../parts/indicators.tsx";
import { amend, params } from "../route.ts";
import { ClusterHeading, useClusters } from "./clusters.tsx";
import { listIn, nested } from "./filter.ts";
import { linesOf, withFolds, type Fold, type Line } from "./lines.ts";
import { FoldRow, Row } from "./row.tsx";

export function SyncTable({ rows, isFiltered }: { rows: readonly SyncRow[]; isFiltered: boolean }): VNode {
  const clusters = useClusters();
  const isGrouped = clusters.length > 1 && !params.value.flat;
  const inCluster = byCluster(rows);
  const groups = clusters.filter(({ name }) => inCluster.has(name));
  // No closed branch hides what a search has found.
  const closed = new Set(isFiltered ? [] : listIn(params.value.closed));
  const tree = (some: readonly SyncRow[] = []): (Line | Fold)[] => {
    const all = linesOf(nested(some, params.value), closed);
    return isFiltered || params.value.sort ? all : withFolds(all, new Set(listIn(params.value.open)));
  };
  const lines = isGrouped ? groups.flatMap((it) => [it, ...tree(inCluster.get(it.name))]) : tree(rows);
  const [first, more] = useFirstRows<ClusterSummary | Line | Fold>(lines);
  const hasCluster = clusters.length > 1 && !isGrouped;
  const shape = { hasCluster, canClose: !isFiltered, hasWholePlan: Boolean(params.value.approval) };
  return (
    <div class="card">
      <table class={rows.some(({ object, parent }) => object ?? parent) ? "syncs nested" : "syncs"} aria-label="Syncs">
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
        {first.map((it) => {
          if ("row" in it) return <Row key={it.row.id} {...it} {...shape} />;
          return "parent" in it ? (
            <FoldRow key={`+${it.parent}`} {...it} />
          ) : (
            <ClusterHeading key={`/${it.name}`} {...it} />
          );
        })}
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
