import type { VNode } from "preact";
import { fleet } from "../live.ts";
import { awaitedBy } from "../overview/filter.ts";
import { HealthOf, PhaseOf } from "../overview/states.tsx";
import { Link } from "../parts/controls.tsx";
import { Attention } from "../parts/indicators.tsx";
import { stepNamed } from "./edges.ts";
import type { Size } from "./layout.ts";
import { causeOf, type SyncGroup } from "./picture.ts";

const BOX = { width: 208, padding: 34, lineHeight: 20 };
const LINE = /.{1,21}$|.{0,20}-|.{21}/g;
const STEP = { width: 104, height: 44 };

/** A name is never cut, since two may differ only at the end. */
export function sizeOf(name: string, group: SyncGroup | undefined): Size {
  if (stepNamed(name)) return STEP;
  const lines = linesIn(labelOf(name, group)) + Number(Boolean(group && causeOf(group[0])));
  return { width: BOX.width, height: BOX.padding + lines * BOX.lineHeight };
}

/** A browser breaks a name after a hyphen where it can. */
function linesIn(label: string): number {
  return label.match(LINE)?.length ?? 1;
}

function labelOf(name: string, group: SyncGroup | undefined): string {
  return group && group.length > 1 ? `${group.length} syncs` : (group?.[0].object?.replace(/.* /, "") ?? name);
}

export function wholeName(name: string): string {
  const step = stepNamed(name);
  return step ? `step ${step.index} of ${step.of}` : (fleet.value.rows.get(name)?.object ?? name);
}

interface BoxProps {
  readonly name: string;
  /** A dependency that has no status has none. */
  readonly group: SyncGroup | undefined;
  readonly point: (at?: string) => void;
}

export function Box({ name, group, point }: BoxProps): VNode {
  const [enter, leave] = [(): void => point(name), (): void => point()];
  const pointing = { onMouseEnter: enter, onFocus: enter, onMouseLeave: leave, onBlur: leave };
  const step = stepNamed(name);
  if (step) {
    return (
      <div class="box step" title={wholeName(name)} {...pointing}>
        <strong>Step {step.index}</strong>
        <span class="muted clip">{step.of}</span>
      </div>
    );
  }
  const row = group?.[0];
  const isMany = group !== undefined && group.length > 1;
  const label = labelOf(name, group);
  const title = [
    isMany ? label : wholeName(name),
    ...clause("after", row ? awaitedBy(row) : []),
    ...clause("now waiting for", row?.heldBy?.syncs ?? []),
  ];
  return (
    <Link
      to={isMany ? { only: group.map(({ id }) => id).join() } : { sync: name }}
      class={["box", isMany && "many", (!row || row.needsAttention) && "urgent"].filter(Boolean).join(" ")}
      title={title.join(", ")}
      data-row
      {...pointing}
    >
      <span>
        <strong>{label}</strong>
        {row && <Attention {...row} />}
      </span>
      <span class="meta wrap">
        {row ? <PhaseOf {...row} /> : "Not found"} {row && <HealthOf {...row} />}
      </span>
      {row && causeOf(row) && <span class="cause muted">{causeOf(row)}</span>}
    </Link>
  );
}

function clause(words: string, names: readonly string[]): string[] {
  return names.length > 0 ? [`${words} ${names.map(wholeName).join(", ")}`] : [];
}
