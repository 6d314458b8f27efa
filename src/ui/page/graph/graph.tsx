import { SearchX, Workflow } from "lucide";
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { count } from "../../../model/text.ts";
import { fleet } from "../live.ts";
import { filtered, sorted } from "../overview/filter.ts";
import { SearchBox } from "../parts/controls.tsx";
import { Empty } from "../parts/indicators.tsx";
import { params } from "../route.ts";
import { Box, sizeOf, wholeName } from "./box.tsx";
import { around, edgesOf, namesIn, type Edge } from "./edges.ts";
import { draw } from "./layout.ts";
import { pictureOf, type Picture } from "./picture.ts";

const LEGEND = [
  { kind: "dependency", words: "Depends on" },
  { kind: "promotion", words: "Promoted from" },
  { kind: "step", words: "Steps of a rollout" },
  { kind: "blocking", words: "Waits for it now" },
] as const;

export function Graph(): VNode {
  const rows = sorted([...fleet.value.rows.values()], { sort: "name" });
  const all = edgesOf(rows);
  if (all.length === 0) {
    return (
      <Empty icon={Workflow} title="No sync depends on another">
        Give a sync <code>dependsOn</code> to make it wait until others are synced and healthy, or{" "}
        <code>promoteFrom</code> to have it take only what has soaked in them.
      </Empty>
    );
  }
  const sought = filtered(rows, params.value).map(({ id }) => id);
  const linked = namesIn(all);
  const alone = rows.filter(({ id }) => !linked.has(id)).length;
  const { groups, islands, leftOut } = pictureOf(rows, around(all, sought));
  return (
    <>
      <div class="heading wrap">
        <h1>Dependencies</h1>
        <span class="muted">
          Each sync comes after those that point to it.
          {alone > 0 && ` Not drawn: ${count(alone, "sync")} with none.`}
        </span>
      </div>
      <div class="toolbar wrap">
        <SearchBox label="Show only what leads to or from a sync" />
        <Legend />
      </div>
      {leftOut > 0 && (
        <p class="hint" role="note">
          {`Every wait and every sync in trouble is drawn. Search to see what is left out: ${count(leftOut, "other line")}.`}
        </p>
      )}
      {islands.length > 0 ? (
        <div class="card graph" role="group" aria-label="Dependencies between syncs">
          <Arrowheads />
          {islands.map((edges) => (
            <Island key={`${edges[0]?.from} ${edges[0]?.to}`} edges={edges} groups={groups} />
          ))}
        </div>
      ) : (
        <Empty icon={SearchX} title="No sync matches" />
      )}
    </>
  );
}

function Legend(): VNode {
  return (
    <ul class="legend wrap muted" aria-label="Legend">
      {LEGEND.map(({ kind, words }) => (
        <li key={kind}>
          <svg width="28" height="8" aria-hidden="true">
            <path d="M0 4H28" class={kind} />
          </svg>
          {words}
        </li>
      ))}
    </ul>
  );
}

function Arrowheads(): VNode {
  return (
    <svg class="arrowheads" aria-hidden="true">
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
    </svg>
  );
}

/** It is laid out anew only when its own boxes or lines change. */
function Island({ edges, groups }: { edges: Edge[]; groups: Picture["groups"] }): VNode {
  const sizes = [...namesIn(edges)].map((name) => [name, sizeOf(name, groups.get(name))] as const);
  const ends = edges.map(({ from, to }) => [from, to] as const);
  const { width, height, boxes, paths } = useMemo(() => draw(sizes, ends), [JSON.stringify([sizes, ends])]);
  const [pointed, setPointed] = useState<string>();
  const lit = new Set(around(edges, pointed ? [pointed] : []));
  return (
    <div class="island">
      <svg width={width} height={height}>
        {edges.map((edge, at) => {
          const { from, to, kind, isBlocking } = edge;
          const classes = ["edge", kind, isBlocking && "blocking", lit.has(edge) && "lit"];
          return (
            <path d={paths[at]} class={classes.filter(Boolean).join(" ")} marker-end="url(#arrow)">
              <title>{`${wholeName(to)} ${isBlocking ? "waits for" : "comes after"} ${wholeName(from)}`}</title>
            </path>
          );
        })}
        {boxes.map(({ name, ...place }) => (
          <foreignObject key={name} {...place}>
            <Box name={name} group={groups.get(name)} point={setPointed} />
          </foreignObject>
        ))}
      </svg>
    </div>
  );
}
