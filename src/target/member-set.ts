import { serves } from "../apply/served.ts";
import type { HashKey } from "../applyset/hash-key.ts";
import type { Members } from "../applyset/members.ts";
import { observeScope, type ListFailures } from "../applyset/observe.ts";
import type { Found, Search } from "../applyset/search.ts";
import type { StaleObject } from "../claims/question.ts";
import { desiredSetInSteps, withHooks, type DesiredSet } from "../desired/desired.ts";
import { staleMembers } from "../guards/guards.ts";
import { isAgentState, ownParts } from "../guards/own-parts.ts";
import { ownedStorage } from "../guards/owned-storage.ts";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { CRDS } from "../kube/discovery.ts";
import { clusterAs } from "../kube/tenant.ts";
import type { Desired, Scope } from "../model/desired.ts";
import { SyncError } from "../model/errors.ts";
import { CRD, formatRef, kindId, SECRET } from "../model/identity.ts";
import { toolOfKind } from "../model/interpreted.ts";
import { objectAt } from "../model/json.ts";
import type { Live } from "../model/live.ts";
import { formatOrigin, type Rendered } from "../model/manifest.ts";
import { LABEL, statusName } from "../model/names.ts";
import { whyForbidden, type SyncLimit } from "../model/sync-limits.ts";
import type { Tenancy } from "../model/tenancy.ts";
import { count } from "../model/text.ts";
import { setIdOf } from "../objects/hash.ts";
import { isEverApplied } from "../objects/hook-markers.ts";
import { definedKind, kindIdOf, locator } from "../objects/placement.ts";
import type { PruneFacts } from "../prune/plan.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { EVERY_GROUP, type SetRecord } from "../state/record.ts";
import { pacer } from "../time/pacer.ts";
import { refuseForeignCopies } from "./copies.ts";

/** What all the syncs of one process share of the cluster where their members live. */
export interface SharedCluster {
  readonly cluster: Cluster;
  /** The agent's own cluster, and its namespace there. */
  readonly home: Cluster;
  readonly namespace: string;
  readonly members: Members;
  readonly search: Search;
  readonly hashKey: HashKey;
  /** Of every sync that this process or the cluster knows. */
  readonly syncNames: () => string[];
  readonly signal: AbortSignal;
}

/** One sync's ApplySet as the cluster has it. It only reads. */
export class MemberSet {
  readonly sync: string;
  readonly setId: string;
  /** It acts as the sync's account. The index of members is shared, and is the agent's. */
  readonly cluster: Cluster;
  readonly members: Members;
  readonly home: Cluster;
  readonly namespace: string;
  readonly #shared: SharedCluster;

  constructor(shared: SharedCluster, sync: string, tenancy: Tenancy) {
    this.sync = sync;
    this.setId = setIdOf(shared.namespace, statusName(sync));
    this.cluster = clusterAs(shared.cluster, tenancy);
    this.members = shared.members;
    this.home = shared.home;
    this.namespace = shared.namespace;
    this.#shared = shared;
  }

  readonly syncNames = (): string[] => this.#shared.syncNames();

  readonly hashKey = (): Promise<Uint8Array> =>
    this.#shared.hashKey.get({ signal: this.#shared.signal, priority: "urgent" });

  /** The members that the record may not show, as after the loss of the status. Undefined if it shows them all. */
  async search(record: SetRecord, extraNamespaces: readonly string[], sinceMs: number): Promise<Found | undefined> {
    const { discovery } = this.cluster;
    const { search, signal } = this.#shared;
    const { unsearched, scope } = record;
    await discovery.refresh();
    if (unsearched.some((group) => discovery.downGroups.has(group)) || scope.kinds.some((id) => !discovery.kind(id)))
      await discovery.refresh(sinceMs);
    if (unsearched.includes(EVERY_GROUP))
      return search.everywhere(this.setId, [...new Set([...extraNamespaces, ...scope.namespaces])], { signal });
    return unsearched.length > 0 ? search.inGroups(this.setId, unsearched, { signal }) : undefined;
  }

  /** Makes the index of members cover the scope. */
  observe(scope: Scope): Promise<ListFailures> {
    return observeScope(this, this.setId, scope);
  }

  /** Anyone can copy a sync's marks onto objects of their own. The scope is saved before any member is written, so what lies outside it is a copy. */
  stale(scope: Scope, declared: { has(key: string): boolean }): Live[] {
    const namespaces = new Set(["", ...scope.namespaces]);
    const members = this.members.index.of(this.setId).filter(({ namespace }) => namespaces.has(namespace));
    return staleMembers(this.setId, members, declared);
  }

  /** Gives the manifests their identity in this cluster, and their hashes. What is the same as `before` is not hashed again. */
  async place(settings: SyncSettings, rendered: Rendered, before?: DesiredSet, sinceMs = 0): Promise<DesiredSet> {
    refuseEmpty(rendered, settings);
    const { manifests } = rendered;
    const { discovery } = this.cluster;
    await refuseForeignCopies(manifests, this.cluster, { signal: this.#shared.signal });
    const hasSecret = manifests.some(({ kind }) => kind === SECRET);
    const [secretKey] = await Promise.all([hasSecret ? this.hashKey() : undefined, discovery.refresh()]);
    if (!manifests.every((manifest) => serves(discovery.kind(kindIdOf(manifest)), { manifest })))
      await discovery.refresh(sinceMs);

    const locate = locator(manifests, discovery.kind, settings.targetNamespace);
    const marks = { setId: this.setId, secretKey, restart: settings.restartOnConfigChange };
    const [steps, pause] = [desiredSetInSteps(manifests, locate, marks, before), pacer()];
    let step = steps.next();
    for (; !step.done; step = steps.next()) await pause();

    if (settings.limits?.length) refuseForbidden(withHooks(step.value).values(), settings.limits);
    const own = [...withHooks(step.value).values()].find((it) =>
      isAgentState(it, this.namespace, this.#shared.syncNames),
    );
    if (!own) return step.value;
    const problem = `${formatOrigin(own.manifest.origin)}: ${formatRef(own)} is Setpoint's own state. Remove it from Git.`;
    throw new SyncError("InvalidManifest", problem);
  }

  /** The stale members as other syncs are to be asked about them. */
  describe(stale: readonly Live[], call: Call): Promise<StaleObject[]> {
    const describe = async (live: Live): Promise<StaleObject> => {
      const { group, kind, namespace, name } = live;
      if (kindId(live) !== CRD) return { group, kind, namespace, name };
      const body = (await this.cluster.api.get({ ...CRDS, name }, call)) ?? {};
      return { group, kind, namespace, name, defines: definedKind({ body }) };
    };
    return Promise.all(stale.map(describe));
  }

  /** What the guards need to know of the stale members, apart from what other syncs say. */
  async inspect(stale: readonly Live[], call: Call): Promise<Pick<PruneFacts, "ownsStorage" | "ownPart">> {
    const [ownsStorage, ownPart] = await Promise.all([
      ownedStorage(stale, this.cluster, call),
      ownParts(stale, this, stale.length > 0 ? [this.sync, ...this.#shared.syncNames()] : [], call),
    ]);
    return { ownsStorage, ownPart };
  }
}

function refuseForbidden(objects: Iterable<Desired>, limits: readonly SyncLimit[]): void {
  for (const it of objects) {
    const { copyOf, body, origin } = it.manifest;
    // Its sync would be free of the limits.
    const isDefinition = !copyOf && it.kind === "ConfigMap" && LABEL.definition in objectAt(body, "metadata", "labels");
    const problem = isDefinition
      ? `${formatRef(it)} is a definition, which a sync with limits cannot apply.`
      : whyForbidden(limits, copyOf ?? it);
    if (problem) throw new SyncError("InvalidManifest", `${formatOrigin(origin)}: ${problem}`);
  }
}

export function refuseEmpty(rendered: Rendered, settings: SyncSettings, hasMembers = false): void {
  const { manifests, skipped, leftOut = [] } = rendered;
  const { path, jsonnet, lineage } = settings;
  // Under Flux a folder may wait for its first object, and other syncs may depend on it meanwhile.
  const isPlaceholder = !hasMembers && lineage && toolOfKind(lineage.ref) === "flux";
  const allowEmpty = settings.allowEmpty || isPlaceholder || leftOut.length > 0;
  // Guard: an empty render is refused unless allowEmpty is set.
  if (manifests.some(isEverApplied) || allowEmpty) return;
  const aside = skipped.length > 0 ? ` (${count(skipped.length, "file")} skipped, such as ${skipped[0]?.file})` : "";
  const remedy = path.endsWith(".jsonnet") && !jsonnet ? 'Set "jsonnet: {}" to evaluate it' : 'Check "path"';
  throw new SyncError(
    "EmptyRender",
    `The path "${path}" holds no objects${aside}. ${remedy} or, if that is meant, set "allowEmpty: true".`,
  );
}
