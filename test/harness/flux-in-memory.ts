import { candidatesOfCopies } from "../../src/catalog/copies.ts";
import { parseSettings } from "../../src/settings/file.ts";
import { inMemory } from "./in-memory.ts";

/** Renders a root in memory whose folder holds the objects, and translates those. */
export async function interpreted(
  objects: (object | string)[],
  root: object = {},
  held: Record<string, string> = {},
  top: object = {},
  clusters: object[] = [],
) {
  const entry = { name: "app", repo: "https://git.example/app", path: "root", interpret: ["flux"], ...root };
  const file = parseSettings(JSON.stringify({ syncs: [entry], ...top }), "/setpoint.yaml");
  const files = Object.fromEntries(objects.map((it, at) => [`root/${at}.yaml`, it]));
  const rendered = await inMemory(entry, {}, held).render(files);
  const copies = rendered.manifests.filter(({ copyOf }) => copyOf).map(({ body }) => body);
  const syncs: any[] = candidatesOfCopies(copies, () => file.syncs[0], file, undefined, { all: clusters as never });
  return { ...rendered, copies, syncs };
}

/** The settings of the first sync that the objects declare. */
export async function settingsOf(...args: Parameters<typeof interpreted>) {
  const [{ settings, error }] = (await interpreted(...args)).syncs;
  if (error) throw error;
  return settings;
}
