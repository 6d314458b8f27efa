import type { Cluster } from "../kube/cluster.ts";
import type { Scope } from "../model/desired.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { parseKindId } from "../model/identity.ts";
import type { Members } from "./members.ts";

/** The kinds whose members could not be listed, and why. They are unknown, never empty. */
export type Blind = ReadonlyMap<string, SyncError>;

export async function observeScope(
  { cluster, members }: { cluster: Cluster; members: Members },
  setId: string,
  scope: Scope,
): Promise<Blind> {
  const { discovery } = cluster;
  const blind = new Map<string, SyncError>();
  const observe = async (id: string): Promise<void> => {
    const kind = discovery.kind(id);
    const failure = kind && (await members.observe(setId, kind, scope.namespaces).then(() => undefined, asSyncError));
    if (kind && !failure) return;
    if (!discovery.kind(id) && (await discovery.isGone(id))) return;
    const why =
      failure?.message ?? `discovery of the API group ${parseKindId(id).group} is failing; check its APIService`;
    blind.set(
      id,
      new SyncError(failure?.reason ?? "DiscoveryFailed", `Cannot list ${id}: ${why}`, { retry: true, cause: failure }),
    );
  };
  await Promise.all(scope.kinds.map(observe));
  return blind;
}
