import { countBy } from "es-toolkit";
import { EyeOff, Inbox, SearchX } from "lucide";
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { HEALTHS } from "../../../model/health.ts";
import { count } from "../../../model/text.ts";
import type { Report } from "../../../state/report.ts";
import type { SyncDetail } from "../../protocol.ts";
import { tree } from "../live.ts";
import { StateChips, matchesWords, SearchBox } from "../parts/controls.tsx";
import { Empty, Loading, Hints } from "../parts/indicators.tsx";
import { Unlisted } from "../parts/text.tsx";
import { params } from "../route.ts";
import { noteItem } from "./notices.tsx";
import { branchesOf, narrowed } from "./outline.ts";
import { TreeView } from "./tree.tsx";

export function Members({ report }: SyncDetail): VNode {
  const { nodes, isLoaded, notes, obstacle } = tree.value;
  const { q, health } = params.value;
  const all = useMemo(() => branchesOf([...nodes.values()]), [nodes]);
  const healths = countBy([...nodes.values()], (node) => node.health ?? "");
  const isNarrowed = Boolean(q ?? health);
  const branches = isNarrowed
    ? narrowed(all, (it) => (!health || it.health === health) && matchesWords(q, [it.kind, it.namespace, it.name]))
    : all;
  return (
    <>
      <div class="toolbar wrap">
        <SearchBox label="Search kind, namespace or name" />
        <StateChips param="health" states={HEALTHS} amounts={healths} />
      </div>
      <Hints icon={EyeOff} notes={notes} />
      {branches.length > 0 ? (
        <TreeView branches={branches} marks={marksOf(report)} isNarrowed={isNarrowed} />
      ) : obstacle ? (
        <Empty icon={EyeOff} title="The members cannot be read">
          {obstacle}
        </Empty>
      ) : !isLoaded ? (
        <Loading>Reading the members</Loading>
      ) : isNarrowed ? (
        <Empty icon={SearchX} title="No member matches" />
      ) : (
        <Empty icon={Inbox} title="No members to show" />
      )}
      <LeftOut {...report} />
    </>
  );
}

function marksOf({ held, leaving, retained, ignored, drift, errors }: Report): ReadonlyMap<string, string> {
  const lists = {
    Retained: retained,
    Ignored: ignored,
    Leaving: leaving,
    Drifted: drift.open,
    Held: held,
    Failed: errors,
  };
  return new Map(
    Object.entries(lists).flatMap(([mark, list]) => list.map(({ object = "" }) => [object, mark] as const)),
  );
}

function LeftOut({ skipped, ignored, retained, notes: leftOut = [], counts }: Report): VNode[] {
  const files = skipped.map(({ file, why }) => ({ object: ` ${file}`, reason: why }));
  const groups = [
    { notes: files, total: counts.skipped, noun: "file", fate: "skipped" },
    { notes: ignored, total: counts.ignored, noun: "object", fate: "not applied" },
    { notes: leftOut, total: counts.notes ?? leftOut.length, noun: "object", fate: "left out, with nothing lost" },
    { notes: retained, total: counts.retained, noun: "object", fate: "kept after leaving Git" },
  ];
  const present = groups.filter(({ total }) => total);
  return present.map(({ notes, total = 0, noun, fate }) => (
    <details key={fate} class="left-out">
      <summary>{`${count(total, noun)} ${fate}`}</summary>
      <ul>{notes.map(noteItem)}</ul>
      <Unlisted amount={total - notes.length} />
    </details>
  ));
}
