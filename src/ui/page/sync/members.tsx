import { countBy } from "es-toolkit";
import { EyeOff, Inbox, SearchX } from "lucide";
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { HEALTHS } from "../../../model/health.ts";
import { formatRef } from "../../../model/identity.ts";
import type { SyncDetail } from "../../protocol.ts";
import { tree } from "../live.ts";
import { StateChips, matchesWords, SearchBox } from "../parts/controls.tsx";
import { Empty, Loading, Hints } from "../parts/indicators.tsx";
import { params } from "../route.ts";
import { Asides } from "./notices.tsx";
import { branchesOf, narrowed } from "./outline.ts";
import { TreeView } from "./tree.tsx";

export function Members(sync: SyncDetail): VNode {
  const { nodes, isLoaded, notes, obstacle } = tree.value;
  const { q, health } = params.value;
  const all = useMemo(() => branchesOf([...nodes.values()]), [nodes]);
  const marks = useMemo(() => marksOf(sync.notices), [sync.notices]);
  const healths = countBy([...nodes.values()], (node) => node.health ?? "");
  const isNarrowed = Boolean(q ?? health);
  const branches = isNarrowed
    ? narrowed(
        all,
        (it) =>
          (!health || it.health === health) &&
          matchesWords(q, [it.kind, it.namespace, it.name, marks.get(formatRef(it))]),
      )
    : all;
  return (
    <>
      <div class="toolbar wrap">
        <SearchBox label="Search kind, namespace or name" />
        <StateChips param="health" states={HEALTHS} amounts={healths} />
      </div>
      <Hints icon={EyeOff} notes={notes} />
      {branches.length > 0 ? (
        <TreeView branches={branches} marks={marks} isNarrowed={isNarrowed} />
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
      <Asides {...sync} />
    </>
  );
}

/** The more urgent notice has the last word. */
function marksOf(notices: SyncDetail["notices"]): ReadonlyMap<string, string> {
  const marks = notices
    .toReversed()
    .flatMap(({ list: { items = [], mark } = {} }) =>
      items.flatMap(({ object }) => (object && mark ? [[object, mark] as const] : [])),
    );
  return new Map(marks);
}
