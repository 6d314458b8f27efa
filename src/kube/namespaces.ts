import { LRUCache } from "lru-cache";
import { core, type Api } from "./api.ts";
import type { Call } from "./client.ts";
import { hasCode, tolerate } from "./errors.ts";

/** Creates the namespaces that settings name. They are not members, so they are never pruned. */
export class Namespaces {
  readonly #api: Api;
  readonly #recent = new LRUCache<string, Promise<void>>({ max: 1000, ttl: 2000 });

  constructor(api: Api) {
    this.#api = api;
  }

  ensure(name: string, call: Call): Promise<void> {
    const ensured = this.#recent.get(name) ?? this.#ensure(name, call);
    this.#recent.set(name, ensured, { noUpdateTTL: true });
    return ensured;
  }

  async #ensure(name: string, call: Call): Promise<void> {
    const address = core("namespaces", "", name);
    try {
      if (await this.#api.get(address, { ...call, metadataOnly: true })) return;
    } catch (error) {
      // An account with rights in this namespace only cannot look, and has no need to.
      if (hasCode(error, 403)) return;
      throw error;
    }
    await this.#api
      .create(address, { apiVersion: "v1", kind: "Namespace", metadata: { name } }, call)
      .catch(tolerate(409));
  }
}
