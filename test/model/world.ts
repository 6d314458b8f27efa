import { difference, mapValues, Mutex, uniqBy, zipObject } from "es-toolkit";
import { HOME, manifestOf, NAMES, PROTECT_KINDS, type SyncName, SYNCS, REPO_OF, type RepoName, REPOS } from "./cast.ts";
import { inTurn, openRig, POLL_MS, type Venue } from "./rig.ts";
import type { Moment, Pin, Statuses } from "./rules.ts";
import { changesFor, type Edit, edited, FIRST_TREE, pushOrder, type Tree } from "./tree.ts";

const UNBORN = Object.fromEntries(REPOS.map((name) => [name, { tree: { entries: {}, broken: {} } }])) as Moment;

/** One agent with three syncs, its own two repositories and namespaces, and what the model knows about them. */
export async function openWorld(venue: Venue) {
  const rig = await openRig(venue);
  const { home, cluster, gitServer, setpoint } = rig;
  await cluster.create(manifestOf("annex", home));
  const repos = zipObject(REPOS, await Promise.all(REPOS.map((name) => gitServer.createRepo(name))));
  const names = new Map<SyncName, string>(SYNCS.map((it) => [it, it]));
  const common = { protectKinds: PROTECT_KINDS, onRemoval: "prune" };
  const configure = () =>
    setpoint.configure(
      Array.from(names, ([path, name]) => ({ name, repo: repos[REPO_OF[path]].url, path, ...common })),
      { removalDelay: `${POLL_MS}ms`, ...rig.sharding },
    );
  configure();

  const moments: Moment[] = [];
  let tree: Tree | undefined;
  const pushing = new Mutex();

  const world = {
    ...rig,
    moments,
    /** For each sync, the index of the newest moment that it is known to have seen. */
    seen: mapValues(REPO_OF, () => 0),
    /** The syncs that are suspended or pinned now, each with the commit of its pin. */
    steered: new Map<SyncName, string | undefined>(),
    /** Every pin since the cluster last settled, as a pass may still be at one that has been taken off. */
    pins: [] as Pin[],
    revisions: {} as Partial<Record<SyncName, string>>,
    /** The name that the settings now give each sync. A removed one has none. */
    names,
    /** Those that have left the settings at some time, whose statuses may be deleted. */
    formerNames: new Set<string>(),
    /** By the id of a set, under any of its names. */
    owners: new Map<string, SyncName>(),
    /** By UID: what was last seen alive, and what has been deleted by someone who answers for it. */
    alive: new Map<string, string>(),
    gone: new Set<string>(),
    disowned: new Set<string>(),
    /** The deletions that were judged, as the audit log names them. */
    judged: [] as string[],
    mayHoldAny: false,
    hasSettled: false,
    /** What the repositories say once every push that has begun is in. */
    tree: () => tree!,
    tipOf: (name: SyncName) => moments.at(-1)![REPO_OF[name]].id,
    commit: (edits: Edit[]) =>
      inTurn(pushing, async () => {
        const before = tree;
        const after = (tree = edits.reduce(edited, before ?? FIRST_TREE));
        world.note(`edits ${JSON.stringify(edits)}`);
        for (const name of pushOrder(before, after)) {
          const commit: Moment[RepoName] = { tree: after };
          moments.push({ ...(moments.at(-1) ?? UNBORN), [name]: commit });
          commit.id = await repos[name].commit(changesFor(name, after, home));
          world.note(`push ${moments.length - 1} to ${name}: ${commit.id.slice(0, 7)}`);
        }
      }),
    declare(sync: SyncName, name: string | undefined) {
      const former = names.get(sync);
      if (name === former) return;
      if (former) world.formerNames.add(former);
      if (name) names.set(sync, name);
      else names.delete(sync);
      delete world.revisions[sync];
      configure();
      world.note(`the name of ${sync} is ${name ?? "gone"}`);
    },
    start(fileBlocks?: string) {
      // A shard that runs on may not have polled the last push yet.
      if (rig.isDown())
        for (const name of SYNCS)
          world.seen[name] = moments.findLastIndex((moment) => REPOS.every((it) => moment[it].id));
      rig.start(fileBlocks);
    },
    /** Of the declared syncs. */
    async statuses(): Promise<Statuses> {
      const pairs = Array.from(names, async ([sync, name]) => [sync, await setpoint.status(name)] as const);
      return new Map(await Promise.all(pairs));
    },
    async orphanedStatuses() {
      const gone = difference([...world.formerNames], [...names.values()]);
      return (await Promise.all(gone.map((name) => setpoint.status(name)))).filter((it) => it.resourceVersion);
    },
    async objects() {
      const types = uniqBy(
        NAMES.map((name) => manifestOf(name, home)),
        ({ kind }) => kind,
      );
      const query = { labelSelector: `${HOME}=${home}` };
      const lists = types.map((type) => cluster.list({ ...type, metadata: { namespace: "" } }, query));
      return (await Promise.all(lists)).flat();
    },
  };
  return world;
}

export type World = Awaited<ReturnType<typeof openWorld>>;
