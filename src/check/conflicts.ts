// What is wrong between syncs that each render.

import { groupBy, uniq } from "es-toolkit";
import { namespacesOf } from "../clusters/declared.ts";
import type { DesiredSet } from "../desired/desired.ts";
import { HOME, remoteOf, secretNamedBy } from "../model/cluster.ts";
import { formatRef, groupOf } from "../model/identity.ts";
import { toolOfKind } from "../model/interpreted.ts";
import { shownRef } from "../model/originals.ts";
import { listSome } from "../model/text.ts";
import { syncsIn } from "../settings/order.ts";
import { isDefinition } from "../secrets/definitions.ts";
import { outputOf, type Tree } from "../tree/tree.ts";

/** Why the sync would wait for ever. While a sync that may declare others has no output, a name may yet turn up. */
export function dependencyErrors(tree: Tree, name: string, isWhole: boolean): string[] {
  const dependenciesOf = (it: string): readonly string[] => {
    const { dependsOn = [], startAfter = [], promoteFrom = [] } = tree.nodes.get(it)?.settings ?? {};
    return [...syncsIn(dependsOn), ...startAfter, ...promoteFrom];
  };
  const reached = new Set(dependenciesOf(name));
  for (const it of reached) for (const next of dependenciesOf(it)) reached.add(next);
  const missing = isWhole ? dependenciesOf(name).filter((it) => !tree.nodes.has(it)) : [];
  return [
    ...missing.map((it) => `It depends on ${it}, which nothing declares.`),
    ...(reached.has(name) ? ["It depends on itself, by way of its `dependsOn`. Break the loop."] : []),
  ];
}

/** The objects of a sync that was read. `sync` is what a person calls it. */
export interface Placed {
  readonly sync: string;
  readonly cluster: string | undefined;
  readonly objects: DesiredSet;
}

export function notesOn(tree: Tree, placed: readonly Placed[]): string[] {
  const { allowDefinitions, namespace: home } = tree.settings;
  const atHome = [...tree.nodes.values()].filter(({ settings }) => remoteOf(settings ?? {}) === undefined);
  const outputs = atHome.flatMap((node) =>
    (outputOf(node)?.rendered.manifests ?? []).map((manifest) => ({ manifest, sync: node.settings })),
  );
  const stray = outputs.find(
    ({ manifest, sync }) =>
      isDefinition(manifest) && (!allowDefinitions || (manifest.namespace ?? sync?.targetNamespace) !== home),
  );
  const why = allowDefinitions ? `the agent's namespace is ${home}` : "the settings lack `allowDefinitions`";
  const tools = outputs.flatMap(
    ({ manifest }) => toolOfKind({ ...manifest, group: groupOf(manifest.apiVersion) }) ?? [],
  );
  return [
    ...(stray ? [`Definitions such as ${stray.manifest.name} are not followed, since ${why}.`] : []),
    ...uniq(tools).map(
      (it) => `Some objects would be applied as they are, and declare syncs only with \`interpret: [${it}]\`.`,
    ),
    ...undeclaredClusters(tree),
    ...sharedObjects(placed),
  ];
}

function undeclaredClusters({ settings, nodes }: Tree): string[] {
  const written = new Set([HOME, ...(settings.clusters ?? []).map(({ name }) => name)]);
  const named = uniq([...nodes.values()].flatMap((it) => it.settings?.cluster ?? []));
  const unknown = named.filter((it) => !written.has(it) && !secretNamedBy(it));
  const places = namespacesOf(settings).join(" or ") || "no namespace";
  const advice = `Only Secrets in ${places} count, so add the namespace of Argo CD's to \`clusterNamespaces\`.`;
  return unknown.length > 0 ? [`It is not known whether a Secret declares ${listSome(unknown, 3)}. ${advice}`] : [];
}

function sharedObjects(placed: readonly Placed[]): string[] {
  const claims = placed.flatMap(({ objects, ...rest }) => [...objects.values()].map((object) => ({ ...rest, object })));
  const shared = Object.values(groupBy(claims, ({ cluster = HOME, object }) => `${cluster} ${object.key}`)).filter(
    ({ length }) => length > 1,
  );
  const bySyncs = groupBy(shared, (all) => listSome(all.map(({ sync }) => sync).toSorted(), 3));
  return Object.entries(bySyncs).map(([syncs, objects]) => {
    const names = objects.flatMap(([first]) => (first ? formatRef(shownRef(first.object)) : []));
    return `Only one sync can own an object, and each of ${syncs} declares ${listSome(names, 3)}.`;
  });
}
