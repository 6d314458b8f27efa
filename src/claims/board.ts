import { chunk, isEqual, keyBy, mapAsync, memoize, omit } from "es-toolkit";
import { LRUCache } from "lru-cache";
import type { KnownSync, Parents } from "../applyset/parents.ts";
import { reachIn, type Reach } from "../kube/reach.ts";
import { clusterAs } from "../kube/tenant.ts";
import { remoteOf, type ClusterIdentity } from "../model/cluster.ts";
import { keyOf, type ObjectRef } from "../model/identity.ts";
import { isCopy } from "../model/interpreted.ts";
import { PRUNING, statusName } from "../model/names.ts";
import type { SyncOrigin } from "../model/sync-origin.ts";
import { tenancyOf } from "../model/tenancy.ts";
import { setIdOf } from "../objects/hash.ts";
import { joinScopes } from "../objects/placement.ts";
import { followsConfigMaps, type Refused, type Settings, type SyncSettings } from "../settings/schema.ts";
import { isIn } from "../state/move.ts";
import { abortable, rest, withDeadline } from "../time/waits.ts";
import type { WorkQueue } from "../time/work-queue.ts";
import { announcedIn } from "./announced.ts";
import { claimsOn, maySucceed, type Declarers } from "./claims.ts";
import {
  aimOfCopy,
  aimOfDefinition,
  namelessSync,
  unreadDeclaration,
  type Declaration,
  type SyncPast,
} from "./declaration.ts";
import type { ShardExchange } from "./exchange.ts";
import { SETTLING_MS, type Fleet } from "./fleet.ts";
import { Owners, type Ended } from "./owners.ts";
import type { Published, Publisher } from "./publisher.ts";
import type { Asking, Basis, Claim, PruneQuestion, Question } from "./question.ts";
import { Roots, type RootsParts } from "./roots.ts";
import { syncsInCluster, type ClusterView, type ClusterViews } from "./same-cluster.ts";

/** That of a sync which does not run here, with the way to end it and its renders. */
export interface IdlePublisher {
  readonly publisher: Publisher;
  close(): void;
}

export interface BoardParts {
  readonly views: ClusterViews;
  readonly namespace: string;
  readonly parents: Parents;
  readonly queue: WorkQueue;
  readonly fleet: () => Fleet;
  /** Without `hasStatus`, the status of its name is another's. */
  readonly openPublisher: (settings: SyncSettings, hasStatus: boolean) => IdlePublisher;
  readonly repoOf: (sync: string) => Promise<string | undefined>;
  readonly ended: Ended;
  /** Whether the fleet follows changes. */
  readonly watch: boolean;
  readonly signal: AbortSignal;
}

/** A question and its answers have to fit into one ConfigMap. */
const OBJECTS_IN_QUESTION = 1000;
const FOLLOW_UP_MS = 3000;

/**
 * Lets objects move between syncs with no deletion, whichever of the two runs first. Each sync publishes what it
 * declares, each shard answers for its own share, and the asker only waits and reads.
 */
export class ClaimBoard {
  readonly askOwner: Owners["ask"];
  readonly roots: Roots;
  readonly goalOf: RootsParts["goalOf"];
  readonly #parts: BoardParts;
  readonly #running = new Map<string, Publisher>();
  readonly #idle = new LRUCache<SyncSettings, IdlePublisher>({
    ttl: 5 * 60_000,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    dispose: (it) => it.close(),
  });
  readonly #bySetId = memoize(
    ({ syncs }: Settings) => new Map(syncs.map((it) => [setIdOf(this.#parts.namespace, statusName(it.name)), it])),
    { cache: new LRUCache<Settings, Map<string, SyncSettings>>({ max: 1 }) },
  );
  #exchange: ShardExchange | undefined;

  constructor(parts: BoardParts) {
    this.#parts = parts;
    const syncWith = (setId: string): SyncSettings | undefined => this.#bySetId(parts.fleet().settings).get(setId);
    this.askOwner = new Owners({ ...parts, syncWith, ask: (question, asking) => this.#ask(question, asking) }).ask;
    const goalOf = async (sync: SyncSettings, sinceMs: number, signal: AbortSignal): Promise<Declaration> => {
      // No poll here tells of the commits of another shard's sync.
      const notBeforeMs = sinceMs || (this.#isOurs(sync.name) ? 0 : performance.now());
      return (await this.#published(sync, true, undefined, { freshness: { notBeforeMs, heardMs: 0 }, signal })).goal;
    };
    this.goalOf = goalOf;
    this.roots = new Roots({ fleet: parts.fleet, configMap: this.#configMap, syncWith, goalOf });
    parts.views.onSpent(() => this.#idle.clear());
    parts.signal.addEventListener("abort", () => this.#idle.clear());
  }

  /** For a sync that runs here. Answers with the way to take it off. */
  add(publisher: Publisher): () => void {
    const { name } = publisher.settings;
    this.#running.set(name, publisher);
    return () => {
      if (this.#running.get(name) === publisher) this.#running.delete(name);
      publisher.close();
    };
  }

  /** From now on it answers only for this shard's share, and passes questions on to the others. */
  joinShards(exchange: ShardExchange): void {
    this.#exchange = exchange;
  }

  async claimsOn(question: PruneQuestion, asking: Asking): Promise<Claim[]> {
    const parts = this.#exchange ? chunk(question.objects, OBJECTS_IN_QUESTION) : [question.objects];
    const claims: Claim[][] = [];
    for (const objects of parts)
      claims.push(await this.#parts.queue.makeWay(this.#ask({ ...question, objects }, asking)));
    return claims.flat();
  }

  /** The name of a sync that cannot be read, and may be this one under a new name. */
  async possibleSuccessorOf(asker: string, asking: Asking): Promise<string | undefined> {
    return (await this.#ask({ type: "retire", asker }, asking))[0]?.sync;
  }

  /** A sync whose Git still declares this definition, or may. */
  async keeperOfDefinition(name: string, asker: string, asking: Asking): Promise<string | undefined> {
    const claims = await this.#ask({ type: "prune", asker, objects: [this.#configMap(name)], repo: "" }, asking);
    return claims.find(({ code }) => code === "Declares" || code === "MayDeclare")?.sync;
  }

  /** What the syncs of this process's share say. */
  async answer(question: Question, asking: Asking): Promise<Claim[]> {
    if (question.type === "prune") return this.#answerOnceSettled(question, asking);
    if (question.type === "retire") {
      const id = this.#parts.parents.get(question.asker)?.clusterId;
      const { others } = await this.#declarations({ ...question, cluster: id ? { name: "", id } : undefined }, asking);
      return others.filter(maySucceed).map(({ sync }) => ({ key: "", sync, code: "MaySucceed" }));
    }
    const { owner: sync } = question;
    const settings = this.#parts.fleet().settings.syncs.find(({ name }) => name === sync);
    if (!settings || !this.#isOurs(sync)) return [];
    const { newest } = await this.#published(settings, true, undefined, asking);
    if (!newest.isRendered || newest.isSuspended) return [];
    this.#running.get(sync)?.giveUpAllBut(newest);
    const declared = Array.from(newest.objects.keys(), (key) => ({ key, sync, code: "Declares" }) as const);
    return [{ key: "", sync, code: "LetsGo" }, ...declared];
  }

  #ask(question: Question, asking: Asking): Promise<Claim[]> {
    const isLocal = question.type === "take" && this.#isOurs(question.owner);
    return this.#exchange && !isLocal ? this.#exchange.ask(question, asking) : this.answer(question, asking);
  }

  #isOurs(sync: string): boolean {
    return this.#exchange?.shards.has(sync) ?? true;
  }

  /** A doubt that is over in a moment would otherwise be reported as a hold. */
  async #answerOnceSettled(question: PruneQuestion, asking: Asking): Promise<Claim[]> {
    const { fleet, watch } = this.#parts;
    for (const endMs = performance.now() + SETTLING_MS.longest; ;) {
      const { settings } = fleet();
      const claims = await this.#answerPrune(question, asking);
      const maySettle = watch && followsConfigMaps(settings) && claims.some(({ code }) => code === "MayDeclare");
      if (!maySettle || question.isFollowUp) return claims;
      while (fleet().settings === settings)
        if (performance.now() > endMs || !(await rest(SETTLING_MS.step, asking.signal))) return claims;
    }
  }

  async #answerPrune(question: PruneQuestion, asking: Asking): Promise<Claim[]> {
    const { views, parents, ended } = this.#parts;
    const { own, signal } = asking;
    const { settings, others: all, view } = await this.#declarations(question, asking);
    const { cluster, members } = view ?? views.own;
    // A shard that is not connected to the cluster only has guesses to judge, and takes each to reach everything.
    const reaches: Reach = view ? reachIn(clusterAs(cluster, question), { signal }) : () => Promise.resolve(true);
    const definitions = (question.cluster ? [] : question.objects).filter(
      (it) => keyOf(it) === keyOf(this.#configMap(it.name)),
    );
    const dropped = new Set(definitions.flatMap(({ name }) => settings.definitions?.get(name)?.sync ?? []));
    // Its folder may well have gone with its definition, and it will never be read again.
    const others = all.map((it): Declaration => (dropped.has(it.sync) ? omit(it, ["unread"]) : it));
    const isRemoved = (it: KnownSync): boolean =>
      (it.onRemoval === "prune" || it.onRemoval === PRUNING) && (dropped.has(it.name) || ended.has(it));
    const removed = new Set(parents.known.filter(isRemoved).map(({ name }) => name));
    const byName = keyBy(settings.syncs, ({ name }) => name);
    const known = own ? parents.known.filter(({ name }) => name !== question.asker) : [];
    const id = question.cluster?.id;
    const leftBy = async (it: KnownSync): Promise<Declarers["statuses"]> => {
      const { left = [] } = (await ended.read(it, { signal }))?.record ?? {};
      return left
        .filter((place) => isIn(place, question.cluster))
        .map(({ scope, tenancy }) => ({ name: it.name, scope, tenancy }));
    };
    const statuses = [
      ...known.filter((it) => it.clusterId === id).map((it) => ({ ...it, tenancy: tenancyOf(byName[it.name] ?? {}) })),
      // Guard: a Namespace or CRD outlasts the members that a sync has left behind in it.
      ...(
        await mapAsync(
          known.filter((it) => it.leftClusterIds.includes(id)),
          leftBy,
        )
      ).flat(),
    ];
    const claims = await claimsOn(
      question,
      { own, others, statuses, removed },
      { cluster, members, reaches },
      { signal },
    );

    const unread = new Set(others.flatMap((it) => (it.unread ? [it.sync] : [])));
    const doubted = definitions.filter(({ name }) => unread.has(namelessSync({ type: "definition", name })));
    // A new name waits for the former one to end, so the syncs that it is yet to declare must not keep that one's definition.
    const isHeirs = ({ key, sync, code }: Claim): boolean => {
      const former = code === "MayDeclare" && definitions.find((it) => keyOf(it) === key);
      const name = former && settings.definitions?.get(former.name)?.sync;
      const heir = name && others.find((it) => it.sync === sync)?.announcer;
      if (!name || !heir || heir === own) return false;
      const theirs = members.index.of(setIdOf(this.#parts.namespace, statusName(name)));
      return theirs.some((it) => heir.objects.has(keyOf(it)));
    };
    return [
      ...claims.filter((it) => !isHeirs(it)),
      ...doubted.map((it) => ({ key: keyOf(it), sync: question.asker, code: "IsDefinedBy" }) as const),
    ];
  }

  /** Of this process's share of the cluster's syncs but for the asker, and of all that do not run anywhere yet. */
  async #declarations(
    { asker, cluster, basis, serviceAccount, isFollowUp }: Partial<Omit<PruneQuestion, "type">>,
    asking: Asking,
  ): Promise<{ settings: Settings; others: Declaration[]; view: ClusterView | undefined }> {
    const { own, freshness, signal } = asking;
    const { settings, unlisted } = await abortable(this.#parts.fleet().peek(basis, freshness), signal);
    const share = settings.syncs.filter(({ name }) => name !== asker && this.#isOurs(name));
    const there = new Set(await syncsInCluster(cluster, share, this.#parts, signal));
    // One in the agent's own cluster may declare new syncs for any.
    const asked = share.filter((it) => there.has(it) || remoteOf(it) === undefined);
    const publish = (stop: AbortSignal): Promise<PromiseSettledResult<Published & { isThere: boolean }>[]> =>
      Promise.allSettled(
        asked.map(async (it) => ({
          ...(await this.#published(it, true, basis, { ...asking, signal: stop })),
          isThere: there.has(it),
        })),
      );
    const results = await (isFollowUp ? withDeadline({ signal, timeoutMs: FOLLOW_UP_MS }, publish) : publish(signal));
    const failed = results.find((it) => it.status === "rejected");
    if (failed && !isFollowUp) throw failed.reason;
    const published = results.flatMap((it) => (it.status === "fulfilled" ? [it.value] : []));

    const { views } = this.#parts;
    const reaches = reachIn(clusterAs(views.own.cluster, { serviceAccount }), { signal });
    const around = { settings, reaches, configMap: this.#configMap, pastOf: this.#pastOf };
    // A sync that only an earlier commit announces will never come, and a pinned sync would wait for it for ever.
    const announcers = [...(own ? [own] : []), ...published.map(({ newest }) => newest)];
    const announcedBy = async (announcer: Declaration): Promise<Declaration[]> =>
      (await announcedIn(announcer, around)).map((it) => ({ ...it, announcer }));
    const others = [
      ...published.flatMap(({ sinceBasis, isThere }) => (isThere ? sinceBasis : [])),
      ...unlisted,
      // Guard: a refused folder or definition may declare a stale member.
      ...(await Promise.all((settings.refused ?? []).map((it) => this.#refused(it, cluster, asking)))).flat(),
      ...(await mapAsync(announcers, announcedBy)).flat(),
    ];
    const view = [{ cluster: cluster?.name }, ...there].map((it) => views.peek(it)).find(Boolean);
    return { settings, others, view };
  }

  readonly #configMap = (name: string): ObjectRef => ({
    group: "",
    kind: "ConfigMap",
    namespace: this.#parts.namespace,
    name,
  });

  async #refused(
    { origin, name, text = "", settings, tenancies }: Refused,
    cluster: ClusterIdentity | undefined,
    asking: Asking,
  ): Promise<Declaration[]> {
    const sync = namelessSync(origin);
    const isInterpreted = origin.type === "definition" && isCopy(this.#configMap(origin.name));
    if (settings && (await syncsInCluster(cluster, [settings], this.#parts, asking.signal)).length === 0) return [];
    if (settings)
      return [
        {
          ...(await this.#published(settings, false, undefined, asking)).newest,
          sync,
          isRendered: false,
          isInterpreted,
        },
      ];
    const [past, { defaults }] = [await this.#pastOf(origin, name), this.#parts.fleet().settings];
    if (past.scope.kinds.length > 0 && past.clusterId !== cluster?.id) return [];
    return tenancies.map((it) => ({
      ...unreadDeclaration(
        sync,
        { ...(isInterpreted ? aimOfCopy(text, past) : aimOfDefinition(text, past, defaults, it)), why: "Refused" },
        it,
      ),
      isInterpreted,
      hasMembers: past.scope.kinds.length > 0,
    }));
  }

  /** A sync that only `setpoint sync` has run has no origin in its status, and is found by its name. */
  readonly #pastOf = async (origin: SyncOrigin, name: string | undefined): Promise<SyncPast> => {
    const { parents, repoOf } = this.#parts;
    await parents.feed.ready().catch(() => undefined);
    const status =
      parents.known.find(({ declaredBy }) => isEqual(declaredBy, origin)) ??
      parents.known.find((it) => it.name === name && !it.declaredBy);
    const { scope = joinScopes(), clusterId } = status ?? {};
    return { repo: status && (await repoOf(status.name)), scope, clusterId };
  };

  async #published(
    settings: SyncSettings,
    hasStatus: boolean,
    basis: Basis | undefined,
    asking: Asking,
  ): Promise<Published> {
    const { freshness, pending, signal } = asking;
    const words = `the sync ${settings.name}`;
    pending?.add(words);
    for (;;) {
      signal.throwIfAborted();
      this.#parts.signal.throwIfAborted();
      const published = await this.#publisherOf(settings, hasStatus).published(basis, freshness, signal);
      if (!published) continue;
      pending?.delete(words);
      return published;
    }
  }

  #publisherOf(settings: SyncSettings, hasStatus: boolean): Publisher {
    const running = this.#running.get(settings.name);
    if (hasStatus && running && isEqual(running.settings, settings)) return running;
    const idle = this.#idle.get(settings) ?? this.#parts.openPublisher(settings, hasStatus);
    this.#idle.set(settings, idle);
    return idle.publisher;
  }
}
