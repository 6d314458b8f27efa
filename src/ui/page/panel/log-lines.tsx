import { chunk, escapeRegExp } from "es-toolkit";
import { Component, type VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { LogRow } from "../../panel/protocol.ts";
import { BLOCK_ROWS } from "./log-store.ts";

interface Style {
  readonly find: string;
  /** For each source, what stands before its lines. */
  readonly labelOf: (source: string) => string;
  readonly showsTime: boolean;
}

interface BlockProps extends Style {
  readonly rows: readonly LogRow[];
  /** Set if it is in this block. */
  readonly current: LogRow | undefined;
  readonly isLast: boolean;
}

const ids = new WeakMap<LogRow, number>();
let lastId = 0;

export function patternOf(find: string): RegExp {
  return new RegExp(`(${escapeRegExp(find)})`, "i");
}

/** It starts at the end and stays there as lines come, since its flow is reversed. */
export function LogLines({ rows, current, ...style }: Style & Pick<BlockProps, "rows" | "current">): VNode {
  const blocks = chunk(rows, BLOCK_ROWS);
  const at = current ? Math.floor(rows.lastIndexOf(current) / BLOCK_ROWS) : -1;
  return (
    <div class="lines">
      {blocks.map((block, index) => (
        <Block
          {...style}
          key={idOf(block[0])}
          rows={block}
          current={index === at ? current : undefined}
          isLast={index >= blocks.length - 2}
        />
      ))}
    </div>
  );
}

function idOf(row: LogRow | undefined): number | undefined {
  if (row && !ids.has(row)) ids.set(row, ++lastId);
  return row && ids.get(row);
}

class Block extends Component<BlockProps> {
  override shouldComponentUpdate({ rows, ...rest }: BlockProps): boolean {
    const { rows: before, ...others } = this.props;
    const had = new Map<string, unknown>(Object.entries(others));
    const isSame = rows.length === before.length && rows.every((it, at) => it === before[at]);
    return !isSame || Object.entries(rest).some(([key, value]) => had.get(key) !== value);
  }

  override render(): VNode {
    return <BlockBody {...this.props} />;
  }
}

/** Out of sight it is one piece of text, which the browser does not lay out, and can still find and copy. */
function BlockBody({ rows, current, isLast, ...style }: BlockProps): VNode {
  const block = useRef<HTMLPreElement>(null);
  const [isNear, setIsNear] = useState(false);
  useLayoutEffect(() => {
    block.current?.addEventListener("contentvisibilityautostatechange", (event) => {
      if ("skipped" in event && !event.skipped) setIsNear(true);
    });
  }, []);
  useLayoutEffect(() => block.current?.querySelector(".current")?.scrollIntoView({ block: "center" }), [current]);
  const isRich = isNear || isLast || current !== undefined;
  return (
    <pre ref={block} style={{ "--rows": rows.length }}>
      {isRich
        ? rows.map((row) => richLine(row, row === current, style))
        : rows.map((row) => `${leadOf(row, style)}${row[2]}\n`).join("")}
    </pre>
  );
}

function richLine(row: LogRow, isCurrent: boolean, style: Style): VNode {
  const [, , text, notice] = row;
  const parts = style.find && !notice ? text.split(patternOf(style.find)) : [text];
  return (
    <span class={notice ? "said" : isCurrent ? "current" : undefined} role={notice && "note"}>
      <span class="muted">{leadOf(row, style)}</span>
      {parts.map((part, at) => (at % 2 === 1 ? <mark>{part}</mark> : part))}
      {"\n"}
    </span>
  );
}

function leadOf([time, source, , notice]: LogRow, { labelOf, showsTime }: Style): string {
  return (showsTime && !notice ? `${time.slice(5, 10)} ${time.slice(11, 23)}Z ` : "") + labelOf(source);
}
