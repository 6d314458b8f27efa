// Which syncs an output declares.

import { holdsCopy } from "../catalog/copies.ts";
import type { Candidate } from "../catalog/provider.ts";
import { nameOf } from "../kube/api.ts";
import type { ObjectRef } from "../model/identity.ts";
import { remoteOf } from "../model/cluster.ts";
import type { JsonObject } from "../model/json.ts";
import type { Manifest } from "../model/manifest.ts";
import type { SyncOrigin } from "../model/sync-origin.ts";
import { signedBy, tenancyOf } from "../model/tenancy.ts";
import { isDefinition } from "../secrets/definitions.ts";
import { parseDefinition } from "../settings/definition.ts";
import type { Settings, SyncSettings } from "../settings/schema.ts";

/** A definition, or the copy of an interpreted object. */
export interface Declaration {
  readonly ref: ObjectRef;
  readonly origin: SyncOrigin;
  readonly body: JsonObject;
  /** The sync that applies the object. Undefined if none is known to. */
  readonly parent: string | undefined;
  /** The secret values that it may have been filled in from. */
  readonly secrets?: ReadonlySet<string> | undefined;
  /** What it asks for, on the terms of these settings. Undefined if they take no notice of it, and for a copy. */
  under(written: Settings): Candidate | undefined;
}

/** `namespace` is the agent's. */
export function declarationsIn(output: readonly Manifest[], parent: SyncSettings, namespace: string): Declaration[] {
  return configMapsIn(output, parent, namespace)
    .filter((it) => isDefinition(it) || it.copyOf)
    .map(({ body, hidden, secrets, copyOf }) => ({
      // The agent marks what a tenant's sync applies, and that mark decides the definition's terms.
      ...definition(tenancyOf(parent) && !copyOf ? signedBy(parent, body) : body, namespace, parent.name),
      secrets: hidden && secrets,
    }));
}

/** Those that go into this namespace of the agent's own cluster. */
export function configMapsIn(output: readonly Manifest[], sync: SyncSettings, namespace: string): Manifest[] {
  if (remoteOf(sync) !== undefined) return [];
  return output.filter(
    (it) => it.kind === "ConfigMap" && it.apiVersion === "v1" && (it.namespace ?? sync.targetNamespace) === namespace,
  );
}

export function definition(configMap: JsonObject, namespace: string, parent: string | undefined): Declaration {
  const name = nameOf(configMap);
  const origin = { type: "definition", name } as const;
  return {
    ref: { group: "", kind: "ConfigMap", namespace, name },
    origin,
    body: configMap,
    parent,
    under: (written) =>
      written.allowDefinitions && !holdsCopy(configMap)
        ? { ...parseDefinition(configMap, written), origin, configMap }
        : undefined,
  };
}
