import { groupBy, uniq } from "es-toolkit";
import { ArrowDownToLine, ChevronDown, ChevronUp, Download, Info, Search } from "lucide";
import type { VNode } from "preact";
import { useCallback, useMemo, useRef, useState } from "preact/hooks";
import { count, listSome } from "../../../model/text.ts";
import { podsOf, worstContainer } from "../../panel/family.ts";
import type { LogRow } from "../../panel/protocol.ts";
import { Hints, Icon } from "../parts/indicators.tsx";
import { amend, params } from "../route.ts";
import { LogLines, patternOf } from "./log-lines.tsx";
import { useLog, type Log } from "./log-store.ts";
import type { PartProps } from "./part.ts";

/** For each run of a container, until more is asked for or a search needs all. */
const FIRST_LINES = 1000;
const MOST_OBSTACLES = 3;
const ALL = "*";
const RUNS = { telling: "Latest run", previous: "Previous run" } as const;

export function Logs({ name, family }: PartProps): VNode {
  const pods = podsOf(family);
  const [worst] = useState(() => worstContainer(family));
  const { find = "", run: asked, ...chosen } = params.value;
  const { pod = worst?.pod ?? ALL, container = (pod === worst?.pod && worst.container) || ALL } = chosen;
  const run = asked === "previous" ? asked : "telling";
  const [wantsAll, setWantsAll] = useState(find !== "");
  const only = (it: string): string | undefined => (it === ALL ? undefined : it);
  const log = useLog({
    ...name,
    run,
    pod: only(pod),
    container: only(container),
    tail: wantsAll ? undefined : FIRST_LINES,
  });
  const isCut = useMemo(() => !wantsAll && log.rows.some((it) => it[3] === "Cut"), [log.rows]);
  if (find && !wantsAll) setWantsAll(true);

  const [view, setView] = useState({ showsTime: false, isWrapped: true, isFiltered: true });
  const search = useSearch(log.rows, find);
  const names = uniq(
    pods
      .filter((it) => it.name === (only(pod) ?? it.name))
      .flatMap(({ containers = [] }) => containers.map((it) => it.name)),
  );
  const isOwn = family.node.containers !== undefined;
  const [hasPods, hasContainers] = [!isOwn && pod === ALL, container === ALL && names.length > 1];
  const labelOf = useCallback(
    (source: string): string => {
      const [ofPod = "", ofContainer = ""] = source.split("/");
      const short = ofPod.startsWith(`${family.node.name}-`) ? ofPod.slice(family.node.name.length + 1) : ofPod;
      const label = [hasPods && short, hasContainers && ofContainer].filter(Boolean).join("/");
      return source && label && `${label} `;
    },
    [hasPods, hasContainers],
  );
  const box = useRef<HTMLDivElement>(null);
  const toggle = (key: keyof typeof view, label: string): VNode => (
    <label class="toggle">
      <input type="checkbox" checked={view[key]} onChange={() => setView({ ...view, [key]: !view[key] })} />
      {label}
    </label>
  );
  const isFiltered = find !== "" && view.isFiltered;
  return (
    <>
      <div class="toolbar wrap">
        {!isOwn && (
          <Choice
            param="pod"
            value={pod}
            options={withAll(
              "pods",
              pod,
              pods.map((it) => it.name),
            )}
          />
        )}
        <Choice param="container" value={container} options={withAll("containers", container, names)} />
        <Choice param="run" value={run} options={Object.entries(RUNS)} />
        <SearchField find={find} step={search.step} />
      </div>
      <div class="toolbar wrap">
        <span class="muted grow" role="status">
          {tallyOf(log, find, search.matches.length)}
        </span>
        {isCut && (
          <button type="button" onClick={() => setWantsAll(true)}>
            Load earlier lines
          </button>
        )}
        {find && toggle("isFiltered", "Only matches")}
        {toggle("showsTime", "Times")}
        {toggle("isWrapped", "Wrap")}
        <IconButton label="Go to the end" icon={ArrowDownToLine} act={() => box.current?.scrollTo(0, 0)} />
        <IconButton label="Download" icon={Download} act={() => download(log.rows, family.node.name)} />
      </div>
      <Hints icon={Info} notes={notesOn(log, pods.length)} />
      <div
        ref={box}
        class={`card log ${view.isWrapped ? "wrapped" : ""}`}
        role="log"
        aria-label="Log"
        aria-live="off"
        tabIndex={0}
      >
        <LogLines
          key={isFiltered}
          rows={isFiltered ? search.matches : log.rows}
          current={search.current}
          {...{ find, labelOf, showsTime: view.showsTime }}
        />
      </div>
    </>
  );
}

/** A step back is to an older match, and the first one is to the newest. */
function useSearch(
  rows: readonly LogRow[],
  find: string,
): { matches: readonly LogRow[]; current: LogRow | undefined; step: (by: number) => void } {
  const matches = useMemo(() => {
    const pattern = patternOf(find);
    return find ? rows.filter((it) => !it[3] && pattern.test(it[2])) : [];
  }, [rows, find]);
  const [chosen, setChosen] = useState<LogRow>();
  const at = chosen ? matches.lastIndexOf(chosen) : -1;
  const step = (by: number): void => setChosen(matches.at(at < 0 ? -1 : (at + by) % matches.length));
  return { matches, current: at < 0 ? undefined : chosen, step };
}

function SearchField({ find, step }: { readonly find: string; readonly step: (by: number) => void }): VNode {
  return (
    <span class="finder">
      <label class="search">
        <Icon shape={Search} />
        <input
          type="search"
          aria-label="Search the log"
          placeholder="Search the log"
          spellcheck={false}
          value={find}
          onInput={({ currentTarget }) => amend({ find: currentTarget.value })}
          onKeyDown={({ key, shiftKey }) => key === "Enter" && step(shiftKey ? 1 : -1)}
        />
        <kbd aria-hidden="true">/</kbd>
      </label>
      {find && <IconButton label="Earlier match" icon={ChevronUp} act={() => step(-1)} />}
      {find && <IconButton label="Later match" icon={ChevronDown} act={() => step(1)} />}
    </span>
  );
}

type Option = readonly [value: string, label: string];

/** One that is chosen stays on the list after it has gone. */
function withAll(plural: string, chosen: string, names: readonly string[]): Option[] {
  return uniq([ALL, ...names, chosen]).map((it) => [it, it === ALL ? `All ${plural}` : it]);
}

function Choice({ param, value, options }: { param: string; value: string; options: readonly Option[] }): VNode {
  return (
    <select aria-label={`Which ${param}`} value={value} onChange={(it) => amend({ [param]: it.currentTarget.value })}>
      {options.map(([id, label]) => (
        <option key={id} value={id}>
          {label}
        </option>
      ))}
    </select>
  );
}

function IconButton({ label, icon, act }: { label: string; icon: typeof Search; act: () => void }): VNode {
  return (
    <button type="button" class="quiet" aria-label={label} title={label} onClick={act}>
      <Icon shape={icon} />
    </button>
  );
}

function tallyOf({ rows, isLoaded, error }: Log, find: string, matches: number): string {
  const total = rows.reduce((sum, it) => sum + (it[3] ? 0 : 1), 0);
  const lines = `${total.toLocaleString()} ${total === 1 ? "line" : "lines"}`;
  return `${find ? `${matches.toLocaleString()} of ` : ""}${lines}${isLoaded || error ? "" : " so far…"}`;
}

/** A notice among the lines scrolls away, and a search leaves it out. So what is still in the way stands here too. */
function notesOn({ dropped, error, rows, obstacles }: Log, pods: number): string[] {
  const alike = Object.entries(groupBy([...obstacles.keys()], (source) => obstacles.get(source) ?? ""));
  const more = alike.length - MOST_OBSTACLES;
  return [
    ...alike
      .slice(0, MOST_OBSTACLES)
      .map(([text, sources]) => (sources[0] ? `${listSome(sources, 2)}: ${text}` : text)),
    more > 0 && `${count(more, "more log")} cannot be read.`,
    error && `It is no longer followed. ${error}`,
    dropped > 0 && `The oldest ${count(dropped, "line")} no longer fit. setpoint logs prints them all.`,
    pods + rows.length === 0 && "It has no pods now.",
  ].filter((it) => typeof it === "string");
}

function download(rows: readonly LogRow[], name: string): void {
  const lines = rows.flatMap(([time, source, text, notice]) => (notice ? [] : `${time} ${source} ${text}\n`));
  const href = URL.createObjectURL(new Blob(lines, { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: `${name}.log` }).click();
  URL.revokeObjectURL(href);
}
