import { ChevronRight } from "lucide";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { HEALTHS } from "../../../model/health.ts";
import { formatRef } from "../../../model/identity.ts";
import { count } from "../../../model/text.ts";
import { isNamed } from "../../panel/family.ts";
import type { TreeNode } from "../../protocol.ts";
import { openPanel } from "../panel/address.ts";
import { useFirstRows } from "../parts/controls.tsx";
import { Icon, State } from "../parts/indicators.tsx";
import { Ago } from "../parts/text.tsx";
import { params } from "../route.ts";
import { linesOf, sizeOf, type Branch } from "./outline.ts";

/** Up to this many lines, everything starts open. Past it, only the way to what ails. */
const MOST_LINES_OPEN = 60;

interface TreeProps {
  readonly branches: readonly Branch[];
  /** A word from the report for some members, by their printed names. */
  readonly marks: ReadonlyMap<string, string>;
  readonly isNarrowed: boolean;
}

export function TreeView({ branches, marks, isNarrowed }: TreeProps): VNode {
  const [chosen, setChosen] = useState<Readonly<Record<string, boolean>>>({});
  const [focused, setFocused] = useState("");
  const isAllOpen = isNarrowed || sizeOf(branches) <= MOST_LINES_OPEN;
  const [lines, more] = useFirstRows(
    linesOf(branches, (it) => chosen[it.id] ?? (isAllOpen || it.worst > 0 || (!it.node && branches.length <= 3))),
  );
  const { object, group } = params.value;
  const isShown = (node: TreeNode): boolean => object !== undefined && isNamed(node, { object, group });
  const tabStop = (lines.find(({ branch }) => branch.id === focused) ?? lines[0])?.branch.id;
  return (
    <div class="card">
      <div class="tree" role="tree" aria-label="Members">
        {lines.map(({ branch, level, isOpen }) => {
          const open = (value: boolean): void => setChosen({ ...chosen, [branch.id]: value });
          const { node } = branch;
          const click = ({ target }: MouseEvent): void => {
            if (getSelection()?.isCollapsed === false) return;
            if (node && !(isOpen !== undefined && target instanceof SVGElement)) openPanel(node);
            else open(!isOpen);
          };
          const press = (event: KeyboardEvent): void => {
            if (node && event.key === "Enter") return openPanel(node);
            const wish = { ArrowRight: true, ArrowLeft: false, Enter: !isOpen, " ": !isOpen }[event.key];
            if (wish === undefined) return;
            event.preventDefault();
            open(wish);
          };
          return (
            <div
              key={branch.id}
              role="treeitem"
              aria-level={level}
              style={{ "--depth": Math.max(0, level - 2) }}
              aria-expanded={isOpen}
              tabIndex={branch.id === tabStop ? 0 : -1}
              aria-selected={node && isShown(node)}
              data-row
              data-object={node && formatRef(node)}
              onFocus={() => setFocused(branch.id)}
              onKeyDown={press}
              onClick={click}
            >
              {node ? <ObjectCells node={node} marks={marks} /> : <NamespaceCells {...branch} />}
            </div>
          );
        })}
      </div>
      {more}
    </div>
  );
}

/** Only members count, as they do for the sync's health. */
function NamespaceCells({ name, children }: Branch): VNode {
  const worst = HEALTHS.findLastIndex((health) => children.some(({ node }) => node?.health === health));
  return (
    <>
      <span class="label">
        <Icon shape={ChevronRight} />
        <span class="clip">{name || "Cluster-wide"}</span>
        <span class="muted">{count(children.length, "member")}</span>
      </span>
      <span>{worst > 0 && <State of={HEALTHS[worst]} />}</span>
    </>
  );
}

function ObjectCells({ node, marks }: { readonly node: TreeNode } & Pick<TreeProps, "marks">): VNode {
  const mark = marks.get(formatRef(node));
  return (
    <>
      <span class="label" title={node.name}>
        <Icon shape={ChevronRight} />
        <span class="muted">{node.kind}</span> <span class="clip">{node.name}</span>
        {node.isHook && <span class="tag">Hook</span>}
        {mark && <span class="tag warn">{mark}</span>}
      </span>
      <span>
        <State of={node.health} />
      </span>
      <span class="summary muted" title={node.summary}>
        {node.summary}
      </span>
      <span class="age muted">
        <Ago time={node.created} suffix="" />
      </span>
    </>
  );
}
