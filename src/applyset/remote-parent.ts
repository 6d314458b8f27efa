// The specification wants an ApplySet's parent in the cluster of its members. In another cluster than the agent's own it
// is a ConfigMap with the name of the status, which holds only the scope and which agent writes the set.

import { core, nameOf, uidOf, versionOf, type Address } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasCode } from "../kube/errors.ts";
import { Feed, isNewer } from "../kube/feed.ts";
import type { Scope } from "../model/desired.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { LABEL, statusName } from "../model/names.ts";
import { printable } from "../model/text.ts";
import { setIdOf } from "../objects/hash.ts";
import { scopeMarks } from "./marks.ts";
import { patchFor } from "./parent-patch.ts";

const MOST_CONFLICTS = 4;

/** The ConfigMaps in the agent's namespace of another cluster, from one listing and one watch. */
export class RemoteParents {
  readonly feed: Feed<JsonObject>;
  readonly #cluster: Cluster;
  readonly #namespace: string;
  readonly #listeners = new Map<string, () => void>();
  #stored = new Map<string, JsonObject>();

  constructor(cluster: Cluster, namespace: string, watch: boolean) {
    this.#cluster = cluster;
    this.#namespace = namespace;
    this.feed = new Feed(cluster.api, {
      locate: () => Promise.resolve(core("configmaps", namespace)),
      metadataOnly: true,
      keep: (item) => item,
      onList: (items) => {
        const before = this.#stored;
        this.#stored = new Map(items.map((it) => [nameOf(it), it]));
        for (const [name, listener] of this.#listeners)
          if (versionOf(before.get(name) ?? {}) !== versionOf(this.#stored.get(name) ?? {})) listener();
      },
      onEvent: watch ? (object, isGone) => this.#hear(object, isGone) : undefined,
    });
  }

  /** Hears when someone else has changed or deleted the sync's parent. Answers with the way to stop. */
  subscribe(sync: string, listener: () => void): () => void {
    const name = statusName(sync);
    this.#listeners.set(name, listener);
    return () => {
      if (this.#listeners.get(name) === listener) this.#listeners.delete(name);
    };
  }

  /** Why the agent whose own cluster has the id `home` must leave the set alone, if it must. */
  refusalOf(sync: string, home: string): SyncError | undefined {
    const stored = this.#stored.get(statusName(sync));
    const writer = textAt(stored, "metadata", "labels", LABEL.home);
    if (!stored || writer === home) return undefined;
    const subject = `ConfigMap ${this.#namespace}/${nameOf(stored)} in the cluster at ${this.#cluster.description}`;
    const takeOver = `kubectl -n ${this.#namespace} label --overwrite configmap ${nameOf(stored)} ${LABEL.home}=${home}`;
    const why =
      writer !== undefined
        ? `says that the agent of another cluster (${printable(writer, 63)}) writes this set. Give this sync another name or, to take over, run there: ${takeOver}`
        : textAt(stored, "metadata", "labels", LABEL.sync) === undefined
          ? "exists and is not Setpoint's. Give this sync another name."
          : `is the status of a sync that runs there. Give this sync another name, or run "setpoint remove ${sync}" there.`;
    return new SyncError("ParentRefused", `${subject} ${why}`, { retry: true });
  }

  shows(sync: string, home: string, scope: Scope): boolean {
    return this.#patchFor(sync, home, scope) === undefined;
  }

  async write(sync: string, home: string, scope: Scope, call: Call): Promise<void> {
    const { api, namespaces } = this.#cluster;
    const [address, options] = [this.#addressOf(sync), { ...call, metadataOnly: true }];
    for (let conflicts = 0; ; conflicts++) {
      const refusal = this.refusalOf(sync, home);
      if (refusal) throw refusal;
      const [stored, body] = [this.#stored.get(address.name), this.#patchFor(sync, home, scope)];
      if (!body) return;
      try {
        const writing = stored
          ? api.patch(address, body, versionOf(stored), options)
          : api.create(address, body, options);
        return void this.#stored.set(address.name, await writing);
      } catch (error) {
        if (!hasCode(error, 404, 409) || conflicts === MOST_CONFLICTS) throw this.#unwritten(address, error, call);
        const found = await api.get(address, options);
        if (found) this.#stored.set(address.name, found);
        else this.#stored.delete(address.name);
        if (!found)
          await namespaces
            .ensure(this.#namespace, call)
            .catch((cause: unknown) => Promise.reject(this.#unwritten(address, cause, call)));
      }
    }
  }

  /** One that is another's stays. */
  async delete(sync: string, home: string, call: Call): Promise<void> {
    const address = this.#addressOf(sync);
    const stored = await this.#cluster.api.get(address, { ...call, metadataOnly: true });
    if (!stored || textAt(stored, "metadata", "labels", LABEL.home) !== home) return;
    await this.#cluster.api.delete(address, { uid: uidOf(stored), resourceVersion: versionOf(stored) }, call);
    this.#stored.delete(address.name);
  }

  #addressOf(sync: string): Address {
    return core("configmaps", this.#namespace, statusName(sync));
  }

  #patchFor(sync: string, home: string, scope: Scope): JsonObject | undefined {
    const name = statusName(sync);
    const labels = { [LABEL.setId]: setIdOf(this.#namespace, name), [LABEL.home]: home };
    const content = { labels, annotations: scopeMarks(scope, this.#namespace), data: {}, binaryData: {} };
    return patchFor(name, content, this.#stored.get(name));
  }

  #unwritten({ namespace, name }: Address, error: unknown, { signal }: Call): SyncError {
    signal.throwIfAborted();
    const { reason, message } = asSyncError(error);
    if (!hasCode(error, 403, 404, 409, 422)) return asSyncError(error);
    const subject = `the ApplySet's parent, ConfigMap ${namespace}/${name}, in the cluster at ${this.#cluster.description}`;
    return new SyncError(reason, `Cannot write ${subject}: ${message}`, { retry: true });
  }

  #hear(object: JsonObject, isGone: boolean): void {
    const name = nameOf(object);
    const known = this.#stored.get(name);
    if (known ? !isNewer(versionOf(object), versionOf(known)) : isGone) return;
    if (isGone) this.#stored.delete(name);
    else this.#stored.set(name, object);
    this.#listeners.get(name)?.();
  }
}
