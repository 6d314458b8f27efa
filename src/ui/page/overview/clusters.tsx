import { useComputed } from "@preact/signals";
import { CircleHelp, Server, Unplug } from "lucide";
import type { VNode } from "preact";
import {
  clustersOf,
  describeSyncs,
  inNameOrder,
  type ClusterLoss,
  type ClusterSummary,
} from "../../../model/deployment.ts";
import { count, listSome } from "../../../model/text.ts";
import { fleet } from "../live.ts";
import { Badge, Notice, type Look } from "../parts/indicators.tsx";
import { Ago } from "../parts/text.tsx";
import { amend, params } from "../route.ts";

const MOST_NOTICES = 2;
const LOOKS: Readonly<Record<ClusterSummary["state"], Look>> = {
  Reachable: { tone: "good", icon: Server },
  Unreachable: { tone: "bad", icon: Unplug },
  Unknown: { tone: "warn", icon: CircleHelp },
};

export function useClusters(): ClusterSummary[] {
  return useComputed(() => clustersOf([...fleet.value.rows.values()])).value;
}

export function ClusterFilter(): VNode | null {
  const names = useClusters().map(({ name }) => name);
  const { cluster = "" } = params.value;
  if (names.length < 2 && cluster === "") return null;
  return (
    <select
      aria-label="Filter by cluster"
      value={cluster}
      onChange={(it) => amend({ cluster: it.currentTarget.value })}
    >
      <option value="">All clusters</option>
      {[...new Set([...names, cluster || []].flat())].toSorted(inNameOrder).map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
}

/** One notice for each cluster that is lost, or one for all if there are many. */
export function Outages(): VNode {
  const { cluster } = params.value;
  const lost = useClusters().flatMap(({ outage, ...it }) =>
    outage && (cluster ?? it.name) === it.name ? { ...it, outage } : [],
  );
  if (lost.length > MOST_NOTICES) {
    const names = lost.map(({ name }) => name);
    return (
      <Notice {...LOOKS.Unreachable} title={`${lost.length} clusters cannot be used`}>
        {listSome(names, 20)}
        <p class="muted">The health of their syncs is unknown. Filter by one of them to see why.</p>
      </Notice>
    );
  }
  return (
    <>
      {lost.map(({ name, syncs, outage }) => (
        <OutageNotice key={name} cluster={name} loss={outage}>
          {`The health of its ${count(syncs, "sync")} is unknown.`}
        </OutageNotice>
      ))}
    </>
  );
}

export function OutageNotice({
  cluster,
  loss,
  children,
}: {
  cluster: string;
  loss: ClusterLoss;
  children: string;
}): VNode {
  return (
    <Notice {...LOOKS.Unreachable} title={`The cluster ${cluster} cannot be used`}>
      {loss.message} <span class="tag bad">{loss.reason}</span>
      <p class="muted">
        It was lost <Ago time={loss.since} />. {children}
      </p>
    </Notice>
  );
}

export function ClusterHeading(cluster: ClusterSummary): VNode {
  return (
    <tbody class="group">
      <tr>
        <td colSpan={7}>
          <span class="wrap">
            <strong class="clip">{cluster.name}</strong>
            <Badge {...LOOKS[cluster.state]}>{cluster.state}</Badge>
            <span class="muted">{describeSyncs(cluster)}</span>
          </span>
        </td>
      </tr>
    </tbody>
  );
}
