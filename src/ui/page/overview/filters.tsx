// The search and the filters that the list and the revisions share.

import { countBy, groupBy, sortBy, uniq } from "es-toolkit";
import { ClipboardCheck, Tag, TriangleAlert, X } from "lucide";
import type { ComponentChildren, VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { inNameOrder } from "../../../model/deployment.ts";
import { HEALTHS } from "../../../model/health.ts";
import { count } from "../../../model/text.ts";
import type { SyncRow } from "../../protocol.ts";
import { Chip, SearchBox, StateChips } from "../parts/controls.tsx";
import { Badge, Icon } from "../parts/indicators.tsx";
import { amend, params, type Params } from "../route.ts";
import { ClusterFilter } from "./clusters.tsx";
import { filtered, labelsOf, listIn, toggled } from "./filter.ts";

const PHASES = ["Synced", "Syncing", "Waiting", "Suspended", "OutOfSync", "Failed", "AgentDead", "Unknown"] as const;
const MOST_VALUES = 12;

export function Filters({ all, children }: { all: readonly SyncRow[]; children?: ComponentChildren }): VNode {
  const [isChoosing, setChoosing] = useState(false);
  const toolbar = useRef<HTMLDivElement>(null);
  const { labels, needs, only } = params.value;
  const remove = (change: Params): void => {
    // The button is about to go, and would take the keyboard's place with it.
    toolbar.current?.querySelector("input")?.focus();
    amend(change);
  };
  return (
    <>
      <div class="toolbar wrap" ref={toolbar}>
        <SearchBox label="Search name, state, error, commit or label" />
        <ClusterFilter />
        {all.some((row) => labelsOf(row).length > 0) && (
          <button type="button" aria-expanded={isChoosing} onClick={() => setChoosing(!isChoosing)}>
            <Icon shape={Tag} />
            Labels
          </button>
        )}
        {!isChoosing &&
          listIn(labels).map((it) => (
            <Removable key={it} label={it} remove={() => remove({ labels: toggled(labels, it) })} />
          ))}
        {needs && <Removable label={`Comes after ${needs}`} remove={() => remove({ needs: "" })} />}
        {only && <Removable label={count(listIn(only).length, "chosen sync")} remove={() => remove({ only: "" })} />}
        {children}
      </div>
      {isChoosing && <LabelChips all={all} />}
      <StateFilters all={all} />
    </>
  );
}

/** Choosing one moves no other, so that the keyboard keeps its place. */
function LabelChips({ all }: { readonly all: readonly SyncRow[] }): VNode {
  const chosen = listIn(params.value.labels);
  const offered = countBy(filtered(all, { ...params.value, labels: undefined }).flatMap(labelsOf), (it) => it);
  const left = countBy(filtered(all, params.value).flatMap(labelsOf), (it) => it);
  const byKey = groupBy(uniq([...Object.keys(offered), ...chosen]).toSorted(inNameOrder), (it) =>
    it.replace(/=.*/, "="),
  );
  return (
    <div class="card label-chips" role="group" aria-label="Filter by label">
      {Object.entries(byKey).map(([key, labels]) => {
        const commonest = sortBy(
          labels.map((label) => ({ label })),
          [({ label }) => -(offered[label] ?? 0)],
        ).slice(0, MOST_VALUES);
        const shown = labels.filter((it) => chosen.includes(it) || commonest.some(({ label }) => label === it));
        return (
          <div key={key} class="wrap">
            {shown.map((label) => (
              <button
                key={label}
                type="button"
                class="chip"
                aria-pressed={chosen.includes(label)}
                onClick={() => amend({ labels: toggled(params.value.labels, label) })}
              >
                <span class="clip">{label}</span> <span class="amount">{(left[label] ?? 0).toLocaleString()}</span>
              </button>
            ))}
            {shown.length < labels.length && (
              <span class="muted">{`Search for ${key} to find ${labels.length - shown.length} more`}</span>
            )}
          </div>
        );
      })}
    </div>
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
        <Chip param="approval" value="true" amount={without("approval").filter((it) => it.awaitsApproval).length}>
          <Badge tone="busy" icon={ClipboardCheck}>
            Awaits approval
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

function Removable({ label, remove }: { readonly label: string; readonly remove: () => void }): VNode {
  return (
    <button type="button" class="chip" aria-pressed onClick={remove}>
      {label}
      <Icon shape={X} />
    </button>
  );
}
