import { mapValues, omit, once, pick } from "es-toolkit";
import { connectCluster } from "../../harness/cluster.ts";
import { configMap, type KubeObject, namespace, serviceAccount } from "../../harness/objects.ts";
import type { ProxiedRequest } from "../../harness/proxy.ts";
import { statusRef } from "../../harness/status.ts";
import { SET_ID, VALUE } from "../cast.ts";
import { type Link, openLink } from "../links.ts";
import { type FleetVenue, openRig } from "../rig.ts";
import { setOf, title, Violation } from "../rules.ts";
import { isLease } from "../witness.ts";
import {
  type Fleet,
  type Layout,
  manifestOf,
  namesOf,
  type Place,
  ROAMING,
  type SyncName,
  SYNCS,
  whyNotDelete,
} from "./fleet.ts";

export type Remote = Exclude<Place, "home">;
export const otherThan = (place: Place): Remote => (place === "east" ? "west" : "east");

export interface Address {
  link: Link;
  leadsTo: Remote;
}

/** One agent with two syncs that begin in `east`, and one at home. `pass` gets each request once it is witnessed. */
export async function openFleet(venue: FleetVenue, pass: (request: ProxiedRequest) => unknown) {
  const rig = await openRig(venue);
  const { home, setpoint } = rig;
  const repo = await rig.gitServer.createRepo("fleet");
  const clusters = { home: rig.cluster, ...mapValues(pick(venue, ["east", "west"]), (it) => connectCluster(it, home)) };
  const idOf = async (place: Place) => (await clusters[place].get(namespace("kube-system")))!.metadata.uid;
  const ids = { home: undefined, east: await idOf("east"), west: await idOf("west") };
  const owners = new Map<string, SyncName>();
  const fleet: Fleet = {
    shop: { from: "east", to: "east" },
    cart: { from: "east", to: "east" },
    local: { from: "home", to: "home" },
  };
  /** The `cluster` of each sync, and the address in the Secret of each such name. */
  const [aims, secrets] = [{ shop: "edge", cart: "edge" }, new Map<string, Address>()];
  const removed = new Set<string>();

  function readStatusWrite({ body }: ProxiedRequest) {
    const { metadata, data } = JSON.parse(body || "{}");
    const sync = SYNCS.find((it) => metadata?.name === `${it}-status`);
    if (sync && metadata.labels?.[SET_ID]) owners.set(metadata.labels[SET_ID], sync);
    if (!sync || sync === "local" || !data?.["status.json"]) return;
    const { reached } = JSON.parse(data["status.json"]);
    if (reached && reached.id !== ids[fleet[sync].from]) fleet[sync].knows ??= "moved";
    if (data.reason === "ClusterNotFound" && removed.has(aims[sync])) fleet[sync].knows = "removed";
    if (data.reason) rig.note(`${sync} is ${data.reason}`);
  }

  async function forwardDelete(request: ProxiedRequest, place: Place) {
    const { body: live } = await clusters[place].api.send("GET", request.path);
    const code = await request.forward();
    if (code >= 300) return code;
    const owner = owners.get(setOf(live));
    const left = ROAMING.find((it) => live.metadata.name === `${it}-status` && fleet[it].to !== place);
    const why = left && fleet[left].isApproved ? undefined : whyNotDelete(live, place, owner, fleet, world.layout);
    if (why) rig.violations.push(new Violation("wrong deletion", `${title(live)} of ${owner} in ${place}: ${why}`));
    return code;
  }

  const witness = (placeNow: () => Place) => (request: ProxiedRequest) => {
    if (!request.isWrite || isLease(request)) return pass(request);
    if (placeNow() === "home") readStatusWrite(request);
    const forward = once(async () => {
      const { method, path } = request;
      const code = await (method === "DELETE"
        ? rig.alone(() => forwardDelete(request, placeNow()))
        : request.forward());
      if (!path.includes("/events")) rig.note(`${placeNow()}: ${method} ${path.split("/").at(-1)} ${code}`);
      return code;
    });
    return pass({ ...request, forward, loseAnswer: () => forward().then(request.drop) });
  };

  async function membersIn(place: Place) {
    const lists = await Promise.all([configMap(""), serviceAccount("")].map((it) => clusters[place].list(it)));
    return lists.flat().filter(({ metadata }) => metadata.annotations?.[VALUE]);
  }
  async function setsIn(place: Place) {
    const parents = await Promise.all(ROAMING.map((it) => clusters[place].get(statusRef(setpoint.namespace, it))));
    return [...parents.flatMap((it) => it ?? []), ...(await membersIn(place))];
  }
  const restored = (live: KubeObject) => ({
    ...live,
    metadata: omit(live.metadata, ["uid", "resourceVersion", "creationTimestamp"]) as KubeObject["metadata"],
  });

  const world = {
    ...rig,
    fleet,
    aims,
    secrets,
    removed,
    ids,
    layout: { version: 0, owners: {} } as Layout,
    tip: "",
    membersIn,
    ownerOf: (live: KubeObject) => owners.get(setOf(live)),
    async openAddress(leadsTo: Remote) {
      const rule = witness(() => address.leadsTo);
      const address: Address = { leadsTo, link: await openLink(rig, `${rig.proxies.length}`, venue[leadsTo], rule) };
      return address;
    },
    async declare(called: string, address: Address) {
      secrets.set(called, address);
      removed.delete(called);
      world.locate();
      await rig.cluster.apply(address.link.secret({}, { called }));
    },
    /** To be called before the agent can learn of a change. */
    locate() {
      for (const sync of ROAMING) {
        const it = fleet[sync];
        it.to = secrets.get(aims[sync])!.leadsTo;
        it.hasStrayed ||= it.to !== it.from;
        if (it.knows === "removed" && !removed.has(aims[sync])) it.knows = undefined;
      }
    },
    configure() {
      world.locate();
      setpoint.configure(
        SYNCS.map((name) => ({ name, repo: repo.url, path: name, cluster: aims[name] })),
        rig.sharding,
      );
    },
    async commit(layout: Layout["owners"]) {
      const { version } = (world.layout = { version: world.layout.version + 1, owners: layout });
      const folder = (sync: SyncName) => namesOf(sync, world.layout).map((it) => manifestOf(it, version));
      world.tip = await repo.commit(Object.fromEntries(SYNCS.map((it) => [`${it}/all.yaml`, folder(it)])));
      rig.note(`push ${version}: ${JSON.stringify(layout)}`);
    },
    /** Empties the cluster that no sync is in. With `isCopy`, it then gets the other's sets, as from a backup. */
    async rebuildSpare(isCopy: boolean) {
      const [used, spare] = [fleet.shop.to, otherThan(fleet.shop.to)];
      if (fleet.cart.to === spare) return;
      for (const live of await setsIn(spare)) await clusters[spare].delete(live);
      for (const live of isCopy ? await setsIn(used) : []) await clusters[spare].create(restored(live));
      rig.note(`${spare} is ${isCopy ? `a copy of ${used}` : "empty"}`);
    },
    /** A restored copy may have members of a sync that has never been there. That is another set's, for a person to remove. */
    async removeStrangers(sync: SyncName) {
      const place = fleet[sync].to;
      for (const live of await membersIn(place)) {
        const owner = owners.get(setOf(live));
        if (!owner || fleet[owner].to === place || !namesOf(sync, world.layout).includes(live.metadata.name)) continue;
        const { record } = (await setpoint.status(owner)).detail;
        if (record.left || record.cluster.id === ids[place]) continue;
        await rig.alone(() => clusters[place].delete(live));
        rig.note(`by hand: delete ${title(live)} of ${owner} in ${place}`);
      }
    },
    close: () => [clusters.east, clusters.west].forEach((it) => it.close()),
  };
  rig.proxy.intercept(witness(() => "home"));
  await world.declare(aims.shop, await world.openAddress("east"));
  world.configure();
  return world;
}

export type FleetWorld = Awaited<ReturnType<typeof openFleet>>;
