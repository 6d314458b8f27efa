// Finds the agent's own settings where they are a ConfigMap: in the cluster, and in the output of a sync.

import { basename, posix } from "node:path";
import { attempt, isEqual, pick } from "es-toolkit";
import { isSameAgent } from "../claims/announced.ts";
import { core, nameOf, type Api } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { messageOf, UsageError } from "../model/errors.ts";
import { NAME, SETTINGS } from "../model/installation.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { LABEL } from "../model/names.ts";
import { tenancyOf } from "../model/tenancy.ts";
import { listSome } from "../model/text.ts";
import { redactor } from "../secrets/redact.ts";
import { parseSettings } from "../settings/file.ts";
import type { Generating } from "../settings/validate.ts";
import { configMapsIn } from "./declarations.ts";
import type { FoundSettings } from "./foreign.ts";
import { outputOf, type Tree } from "./tree.ts";

export interface Installed {
  readonly configMap: string;
  /** The sync that has the ConfigMap as a member, if one does. */
  readonly appliedBy: string | undefined;
  readonly settings: FoundSettings;
}

/** The settings that one sync's output gives the agent. */
export interface Carried {
  readonly sync: string;
  /** Of the ConfigMap. */
  readonly name: string;
  readonly text: string;
  readonly settings: FoundSettings | UsageError;
}

/** Undefined if the namespace has none. Kustomize may have renamed the ConfigMap. */
export async function installedIn(api: Api, namespace: string, call: Call): Promise<Installed | undefined> {
  const own = await api.get(core("configmaps", namespace, NAME), call);
  const holding = (it: JsonObject | undefined): JsonObject[] => (it && textAt(it, "data", SETTINGS.file) ? [it] : []);
  const listed = async (): Promise<JsonObject[]> =>
    (await api.list(core("configmaps", namespace), { ...call, selector: `!${LABEL.sync}` }, holding)).items.flat();
  const found = holding(own).length > 0 ? holding(own) : await listed();
  const [configMap, other] = found;
  if (other)
    throw new UsageError(`Several ConfigMaps hold settings: ${listSome(found.map(nameOf), 5)}. Pass one as --config.`);
  if (!configMap) return undefined;
  const name = nameOf(configMap);
  const settings = parsed(textAt(configMap, "data", SETTINGS.file) ?? "", SETTINGS.file, `${namespace}/${name}`);
  const setId = textAt(configMap, "metadata", "labels", LABEL.partOf);
  const ofSet = { ...call, selector: `${LABEL.setId}=${setId}`, metadataOnly: true };
  const syncOf = (it: JsonObject): string | undefined => textAt(it, "metadata", "labels", LABEL.sync);
  const [appliedBy] = setId ? (await api.list(core("configmaps", namespace), ofSet, syncOf)).items : [];
  return { configMap: name, appliedBy, settings };
}

/** Undefined if no sync that was read applies them. No tenant's sync is taken to. */
export function carriedIn({ settings: written, nodes }: Tree): Carried | undefined {
  const key = basename(written.file ?? SETTINGS.file);
  for (const node of nodes.values()) {
    const [sync, manifests] = [node.settings, outputOf(node)?.rendered.manifests];
    if (!sync || !manifests || (node.origin.type !== "file" && tenancyOf(sync))) continue;
    for (const { name, body } of configMapsIn(manifests, sync, written.namespace)) {
      const file = [key, SETTINGS.file].find((it) => textAt(body, "data", it) !== undefined);
      const text = textAt(body, "data", file ?? "");
      if (file === undefined || text === undefined) continue;
      const [error, settings] = attempt(() => parsed(text, file, `${written.namespace}/${name}`));
      if (settings && (name === NAME || isSameAgent(settings, written)))
        return { sync: sync.name, name, text, settings };
      if (!settings && name.startsWith(NAME))
        return { sync: sync.name, name, text, settings: new UsageError(redactor(manifests)(messageOf(error))) };
    }
  }
  return undefined;
}

/** Whether two settings lead to the same syncs. */
export function declareAlike(one: FoundSettings, other: FoundSettings): boolean {
  const [a, b] = [one, other].map((it) => ({
    ...pick(it, ["syncs", "defaults", "tenants", "allowDefinitions", "clusters", "clusterNamespaces"]),
    generators: it.generators?.map(({ of, template, perCluster }: Generating) => [of, template, perCluster]),
  }));
  return isEqual(a, b);
}

function parsed(text: string, key: string, configMap: string): FoundSettings {
  const file = posix.join(SETTINGS.folder, key);
  return { ...parseSettings(text, file, `ConfigMap ${configMap}, ${key}`), file, isForeign: true };
}
