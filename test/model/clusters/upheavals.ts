import type { ProxiedRequest } from "../../harness/proxy.ts";
import { CUT_OFF } from "../links.ts";
import { comes } from "../outages.ts";
import type { ROAMING } from "./fleet.ts";
import { type FleetWorld, otherThan } from "./world.ts";

/** Comes just before the request, to the cluster of `shop`. */
type Upheaval = (world: FleetWorld, request: ProxiedRequest) => Promise<unknown>;

const addressOf = ({ secrets, aims }: FleetWorld) => secrets.get(aims.shop)!;
const elsewhere = (world: FleetWorld) => world.openAddress(otherThan(world.fleet.shop.to));

const leadElsewhere =
  (cutsWatches: boolean): Upheaval =>
  (world) =>
    world.alone(async () => {
      const address = addressOf(world);
      address.leadsTo = otherThan(address.leadsTo);
      address.link.leadTo({ plane: world.venue[address.leadsTo] });
      world.locate();
      if (cutsWatches) address.link.proxy.cutWatches();
    });

const aim =
  (...syncs: (typeof ROAMING)[number][]): Upheaval =>
  async (world) => {
    const address = await elsewhere(world);
    const name = `edge-${address.link.name}`;
    await world.declare(name, address);
    for (const sync of syncs) world.aims[sync] = name;
    const reloads = () => world.logs().join().split("Reloaded the settings").length;
    const before = reloads();
    world.configure();
    // The file is polled, so the pass would otherwise be over before the agent hears of it.
    await comes(() => reloads() > before, 3000);
  };

export const UPHEAVALS = {
  [CUT_OFF]: (world, request) => addressOf(world).link.cutOffAWhile(request),
  "address leads elsewhere": leadElsewhere(true),
  "address leads elsewhere, with no connection broken": leadElsewhere(false),
  "Secret repointed": async (world) => world.declare(world.aims.shop, await elsewhere(world)),
  async "Secret deleted"(world) {
    const { removed, aims, cluster } = world;
    if (removed.has(aims.shop)) return;
    removed.add(aims.shop);
    await cluster.delete(addressOf(world).link.secret({}, { called: aims.shop }));
  },
  "both syncs aimed elsewhere": aim("shop", "cart"),
  "one sync aimed elsewhere": aim("shop"),
} satisfies Record<string, Upheaval>;

export type UpheavalName = keyof typeof UPHEAVALS;
