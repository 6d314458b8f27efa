import didYouMean from "didyoumean2";
import { SearchX } from "lucide";
import type { VNode } from "preact";
import { listSome } from "../../../model/text.ts";
import { cluster, fleet } from "../live.ts";
import { Link } from "../parts/controls.tsx";
import { Empty } from "../parts/indicators.tsx";

export function NoSuchSync({ name }: { readonly name: string }): VNode {
  const { rows } = fleet.value;
  const near = didYouMean(name, [...rows.keys()]);
  const naming = [...rows.values()].filter((it) => it.dependsOn.includes(name) || it.promoteFrom.includes(name));
  const labels = naming.map(({ id, object }) => object ?? id);
  return (
    <Empty icon={SearchX} title={`There is no sync “${name}” in ${cluster.value?.namespace}`}>
      {labels.length > 0 && `The settings of ${listSome(labels, 3)} name it. `}
      {near && (
        <>
          Did you mean <Link to={{ sync: near }}>{rows.get(near)?.object ?? near}</Link>?{" "}
        </>
      )}
      <Link to={{}}>See all syncs</Link>
    </Empty>
  );
}
