import { uniq, groupBy } from "es-toolkit";
import { memberSelector } from "../applyset/members.ts";
import { hasHealth } from "../health/assess.ts";
import type { Address, Api } from "../kube/api.ts";
import { clusterNowMs } from "../kube/clock.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasCode } from "../kube/errors.ts";
import { Feed } from "../kube/feed.ts";
import type { KindInfo, Scope } from "../model/desired.ts";
import { messageOf } from "../model/errors.ts";
import { keyOf, kindId, parseKey, parseKindId, type GroupKind } from "../model/identity.ts";
import type { JsonObject } from "../model/json.ts";
import { setIdOf } from "../objects/hash.ts";
import { joinScopes, scopeOf } from "../objects/placement.ts";
import { recordIn, reportIn } from "../status/document.ts";
import type { TreeNode, TreeState } from "./tree-node.ts";
import { KindFollower, WATCHING, type FollowerOptions } from "./follower.ts";
import { failedHooksOf, goneHook, observeMember, observeOwned, type Observation } from "./observation.ts";

const TICK_MS = 5000;
/** Pods carry no label of ours, so a watch of the whole cluster would bring everyone's. */
const MOST_POD_NAMESPACES = 30;

/** One sync's members and what their controllers made, by watch, until it is closed. */
export class MemberTree {
  readonly #setId: string;
  readonly #parent: Feed<JsonObject>;
  readonly #members = new Map<string, KindFollower<Observation>>();
  readonly #owned = new Map<string, KindFollower<Observation>>();
  readonly #timer = setInterval(() => this.#tick(), TICK_MS);
  #scope: Scope | undefined;
  #failedHooks: readonly string[] = [];

  /** The members are in `cluster`, and the status, `parent`, is at `home`. Only the kinds that it `wants` are listed. */
  constructor(
    readonly cluster: Cluster,
    home: Api,
    parent: Address,
    private readonly onChange: () => void,
    private readonly wants: (kind: GroupKind) => boolean = () => true,
  ) {
    this.#setId = setIdOf(parent.namespace, parent.name);
    this.#parent = new Feed(home, {
      locate: () => Promise.resolve({ ...parent, onlyName: parent.name }),
      metadataOnly: false,
      wholeEvents: true,
      call: WATCHING,
      keep: (item) => item,
      onList: ([item]) => void this.#readScope(item),
      onEvent: (item) => void this.#readScope(item),
    });
    this.#tick();
  }

  /** Also starts and stops watches, to fit the members that there now are. */
  snapshot(): TreeState & { readonly nodes: readonly TreeNode[] } {
    const { kinds = [], namespaces = [] } = this.#scope ?? {};
    const selector = (): string => memberSelector([this.#setId]);
    const wanted = kinds.filter((id) => this.wants(parseKindId(id)));
    const members = this.#follow(this.#members, new Map(wanted.map((id) => [id, namespaces])), (kind) => ({
      kind,
      selector,
      mostNamespaces: 1,
      read: (object) => observeMember(object, kind, this.#setId),
    }));
    const owned = this.#follow(this.#owned, namespacesByChildKind(members), (kind) => ({
      kind,
      mostNamespaces: MOST_POD_NAMESPACES,
      read: (object) => observeOwned(object, kind),
    }));
    const isKnown = this.#scope !== undefined && this.cluster.discovery.kinds.length > 0;
    const isLoaded = isKnown && [...this.#members.values()].every((it) => it.isLoaded);
    return {
      nodes: [...members, ...this.#goneHooks(members), ...descendants(members, owned)],
      isLoaded,
      isComplete: isLoaded && [...this.#owned.values()].every((it) => it.isLoaded),
      notes: notesOn([...this.#members, ...this.#owned]),
    };
  }

  close(): void {
    clearInterval(this.#timer);
    this.#parent.close();
    for (const follower of [...this.#members.values(), ...this.#owned.values()]) follower.close();
  }

  #goneHooks(members: readonly TreeNode[]): TreeNode[] {
    const isGone = (key: string): boolean => {
      const follower = this.#members.get(kindId(parseKey(key)));
      return follower?.isLoaded === true && follower.failures.length === 0 && !members.some((it) => keyOf(it) === key);
    };
    return this.#failedHooks.filter(isGone).map(goneHook);
  }

  #follow(
    followers: Map<string, KindFollower<Observation>>,
    wanted: ReadonlyMap<string, Iterable<string>>,
    optionsOf: (kind: KindInfo) => Omit<FollowerOptions<Observation>, "call">,
  ): TreeNode[] {
    for (const [id, follower] of followers) if (!wanted.has(id) && followers.delete(id)) follower.close();
    for (const [id, namespaces] of wanted) {
      const kind = this.cluster.discovery.kind(id);
      if (kind && !followers.has(id)) {
        // Only a kind with a status to judge is read whole, and so never a Secret.
        const options = { ...optionsOf(kind), call: { metadataOnly: !hasHealth(kind) } };
        followers.set(id, new KindFollower(this.cluster, options, this.onChange));
      }
      followers.get(id)?.cover([...namespaces]);
    }
    const observations = [...followers.values()].flatMap((it) => it.values());
    return observations.map(({ node, later }) => (later && later.atMs <= clusterNowMs() ? later.node : node));
  }

  async #readScope(parent: JsonObject | undefined): Promise<void> {
    this.#failedHooks = failedHooksOf(reportIn(parent));
    const record = recordIn(parent);
    // No prune covers a delete hook, so it may be outside the scope.
    const running = { kinds: record.hasDeleteHooks ? ["Job.batch", "Pod"] : [], namespaces: [] };
    const scope = joinScopes(record.scope, running, scopeOf(this.#failedHooks.map(parseKey)));
    const { discovery } = this.cluster;
    this.#scope = scope;
    if (!scope.kinds.every(discovery.kind)) await discovery.refresh(performance.now()).catch(() => undefined);
    this.onChange();
  }

  /** Makes up for a first listing that failed, and shows verdicts that turn with time alone. */
  #tick(): void {
    Promise.all([this.#parent.ready(), this.cluster.discovery.refresh()]).then(this.onChange, () => undefined);
  }
}

function notesOn(followers: readonly [string, KindFollower<Observation>][]): string[] {
  const failures = followers.flatMap(([id, it]) => it.failures.map((error) => ({ ...parseKindId(id), error })));
  const forbidden = uniq(failures.filter(({ error }) => hasCode(error, 403)).map(({ kind }) => kind));
  const others = failures.filter(({ error }) => !hasCode(error, 403));
  return [
    ...(forbidden.length > 0 ? [`Not shown where you may not list them: ${forbidden.toSorted().join(", ")}.`] : []),
    ...uniq(others.map(({ kind, error }) => `${kind} cannot be listed: ${messageOf(error)}`)),
  ];
}

const CHILD_KINDS: Readonly<Record<string, readonly string[]>> = {
  "Deployment.apps": ["ReplicaSet.apps", "Pod"],
  "CronJob.batch": ["Job.batch", "Pod"],
  "ReplicaSet.apps": ["Pod"],
  "StatefulSet.apps": ["Pod"],
  "DaemonSet.apps": ["Pod"],
  "Job.batch": ["Pod"],
  ReplicationController: ["Pod"],
};

/** An operator may make any workload for its custom resource. */
const ANY_WORKLOAD = [...Object.keys(CHILD_KINDS).filter((id) => id.includes(".")), "Pod"];

function childKindsOf(kind: GroupKind): readonly string[] {
  const isCustom = kind.group.includes(".") && !kind.group.endsWith(".k8s.io");
  return CHILD_KINDS[kindId(kind)] ?? (isCustom ? ANY_WORKLOAD : []);
}

export function mayHavePods(kind: GroupKind): boolean {
  return kindId(kind) === "Pod" || childKindsOf(kind).length > 0;
}

/** For each kind that the members' controllers may make, the namespaces to look in. */
function namespacesByChildKind(members: readonly TreeNode[]): Map<string, Set<string>> {
  const namespaces = new Map<string, Set<string>>();
  for (const member of members.filter(({ namespace }) => namespace !== "")) {
    for (const id of childKindsOf(member))
      namespaces.set(id, (namespaces.get(id) ?? new Set<string>()).add(member.namespace));
  }
  return namespaces;
}

/** Of `others`, those that descend from a member. */
function descendants(members: readonly TreeNode[], others: readonly TreeNode[]): TreeNode[] {
  const byParent = groupBy(others, ({ parent = "" }) => parent);
  const found = new Set(members);
  for (const { id } of found) for (const child of byParent[id] ?? []) found.add(child);
  return [...found].slice(members.length);
}
