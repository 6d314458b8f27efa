import { pick } from "es-toolkit";
import type { KubeObject } from "../harness/objects.ts";
import { HASH, isLasting, manifestOf, type Name, PART_OF, PEER_KEEP, VALUE } from "./cast.ts";
import { isApplied, title } from "./rules.ts";
import type { World } from "./world.ts";

type Meddle = (world: World, name: Name, live: KubeObject | undefined) => Promise<unknown>;

async function createForeign(world: World, object: KubeObject) {
  const created = await world.cluster.create(object);
  world.alive.set(created.metadata.uid, title(created));
}

async function remove(world: World, name: Name, live: KubeObject | undefined) {
  if (!live || isLasting(name)) return;
  world.gone.add(live.metadata.uid);
  await world.cluster.delete(live);
}

/** What people and other controllers do to the cluster. */
export const MEDDLINGS = {
  edit: async ({ cluster }, _, live) =>
    live && isApplied(live) && cluster.patch(live, { metadata: { annotations: { [VALUE]: "edited" } } }),
  keep: async ({ cluster }, _, live) =>
    live && cluster.patch(live, { metadata: { annotations: { [PEER_KEEP]: "keep" } } }),
  async unlabel({ cluster, disowned }, _, live) {
    if (!live) return;
    disowned.add(live.metadata.uid);
    await cluster.patch(live, { metadata: { labels: { [PART_OF]: null } } });
  },
  delete: remove,
  /** Puts someone else's object under the name. */
  async replace(world, name, live) {
    await remove(world, name, live);
    await createForeign(world, manifestOf(name, world.home));
  },
  /** As a controller does that hands its parent's labels and annotations down. */
  async copy(world, name, live) {
    if (!live || isLasting(name)) return;
    const copy = manifestOf(name, world.home, pick(live.metadata.annotations ?? {}, [HASH]));
    Object.assign(copy.metadata, { name: `copy-of-${name}`, labels: live.metadata.labels });
    await createForeign(world, copy);
  },
} satisfies Record<string, Meddle>;

export type Meddling = keyof typeof MEDDLINGS;

export const meddle = (world: World, how: Meddling, name: Name) =>
  world.alone(async () => {
    const live = await world.cluster.get(manifestOf(name, world.home));
    await MEDDLINGS[how](world, name, live).catch((error) => {
      // The name is taken: by an earlier copy, or by the agent, which was quicker.
      if (error.status !== 409) throw error;
    });
    world.note(`by hand: ${how} ${name}${live ? "" : " (absent)"}`);
  });
