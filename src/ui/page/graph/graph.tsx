import { SearchX, Workflow } from "lucide";
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { healthOf } from "../../../model/deployment.ts";
import { count } from "../../../model/text.ts";
import { fleet } from "../live.ts";
import { awaitedBy, filtered, sorted } from "../overview/filter.ts";
import { SearchBox, Link } from "../parts/controls.tsx";
import { Empty, Attention, State } from "../parts/indicators.tsx";
import { params } from "../route.ts";
import { fold, around, namesIn, BOX, draw, type SyncGroup, type Edge } from "./layout.ts";

/** More than this can be neither read nor laid out quickly. */
const MOST_EDGES = 300;

export function Graph(): VNode {
  const rows = sorted([...fleet.value.rows.values()], { sort: "name" });
  const all = rows.flatMap((row) =>
    awaitedBy(row)
      .filter((from) => from !== row.id)
      .map((from) => ({ from, to: row.id })),
  );
  if (all.length === 0) {
    return (
      <Empty icon={Workflow} title="No sync depends on another">
        Give a sync <code>dependsOn</code> to make it wait until others are synced and healthy, or{" "}
        <code>promoteFrom</code> to have it take only what has soaked in them.
      </Empty>
    );
  }
  const sought = filtered(rows, params.value).map(({ id }) => id);
  const near = around(all, sought);
  const [linked, shown] = [namesIn(all), namesIn(near)];
  const alone = rows.filter(({ id }) => !linked.has(id)).length;
  const groups = fold(rows.filter(({ id }) => shown.has(id)));
  const edges = near.filter(({ to }) => groups.has(to));
  return (
    <>
      <div class="heading wrap">
        <h1>Dependencies</h1>
        <span class="muted">
          Each sync waits for those that point to it.
          {rows.some(({ promoteFrom }) => promoteFrom.length > 0) && " A thick line is a promotion."}
          {alone > 0 && ` Not drawn: ${count(alone, "sync")} with none.`}
        </span>
      </div>
      <div class="toolbar wrap">
        <SearchBox label="Show only what leads to or from a sync" />
        {edges.length > MOST_EDGES && (
          <span class="muted">{`The first ${MOST_EDGES} of ${edges.length} lines. Search to see the others.`}</span>
        )}
      </div>
      {edges.length > 0 ? (
        <Canvas edges={edges.slice(0, MOST_EDGES)} groups={groups} />
      ) : (
        <Empty icon={SearchX} title="No sync matches" />
      )}
    </>
  );
}

function Canvas({ edges, groups }: { edges: Edge[]; groups: Map<string, SyncGroup> }): VNode {
  const { width, height, boxes, curves } = useMemo(() => draw(edges), [JSON.stringify(edges)]);
  const [pointed, setPointed] = useState<string>();
  const lit = new Set(around(edges, pointed ? [pointed] : []).map(({ from, to }) => `${from} ${to}`));
  return (
    <div class="card graph">
      <svg width={width} height={height} role="group" aria-label="Dependencies between syncs">
        <marker
          id="arrow"
          viewBox="0 0 8 8"
          refX="8"
          refY="4"
          markerUnits="userSpaceOnUse"
          markerWidth="8"
          markerHeight="8"
          orient="auto"
        >
          <path d="M0 0L8 4L0 8z" />
        </marker>
        {curves.map(({ from, to, path }) => {
          const { phase, health = "Healthy" } = groups.get(from)?.[0] ?? {};
          const later = groups.get(to)?.[0];
          const isPromotion = later?.promoteFrom.includes(from);
          const isUnready = later?.dependsOn.includes(from) && (phase !== "Synced" || health !== "Healthy");
          const isBlocking = later?.phase === "Waiting" && (isUnready || later.waiting?.sync === from);
          const classes = [
            "edge",
            isPromotion && "promotion",
            isBlocking && "blocking",
            lit.has(`${from} ${to}`) && "lit",
          ];
          return <path d={path} class={classes.filter(Boolean).join(" ")} marker-end="url(#arrow)" />;
        })}
        {boxes.map(({ name, x, y }) => (
          <foreignObject key={name} x={x} y={y} {...BOX}>
            <Box name={name} group={groups.get(name)} point={setPointed} />
          </foreignObject>
        ))}
      </svg>
    </div>
  );
}

/** A dependency that has no status has no `group`. */
function Box({
  name,
  group,
  point,
}: {
  name: string;
  group: SyncGroup | undefined;
  point: (at?: string) => void;
}): VNode {
  const row = group?.[0];
  const isMany = group !== undefined && group.length > 1;
  const label = isMany ? `${group.length} syncs` : (row?.object?.replace(/.*\//, "") ?? name);
  const whole = (id: string): string => fleet.value.rows.get(id)?.object ?? id;
  const title = isMany ? label : whole(name);
  const awaited = row ? awaitedBy(row) : [];
  const [enter, leave] = [(): void => point(name), (): void => point()];
  return (
    <Link
      to={isMany ? { needs: awaited.join(), phase: row?.phase, health: row?.health } : { sync: name }}
      class={isMany ? "box many" : row && !row.needsAttention ? "box" : "box urgent"}
      title={awaited.length > 0 ? `${title}, after ${awaited.map(whole).join(", ")}` : title}
      data-row
      {...{ onMouseEnter: enter, onFocus: enter, onMouseLeave: leave, onBlur: leave }}
    >
      <span>
        <strong class="clip">{label}</strong>
        {row && <Attention {...row} />}
      </span>
      <span class="meta wrap">
        {row ? <State of={row.phase} /> : "Not found"} <State of={row && healthOf(row)} />
      </span>
    </Link>
  );
}
