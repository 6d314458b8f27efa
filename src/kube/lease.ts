import { textAt, valueAt, type JsonObject } from "../model/json.ts";
import { versionOf, type Address, type Api } from "./api.ts";
import type { Call } from "./client.ts";
import { tolerate } from "./errors.ts";

export const LEASE_SECONDS = 15;

export interface LeaseState {
  readonly uid: string;
  readonly resourceVersion: string;
  readonly holder: string;
  readonly expiresMs: number;
}

/** The Leases of one namespace. */
export class Leases {
  readonly #api: Api;
  readonly #namespace: string;

  constructor(api: Api, namespace: string) {
    this.#api = api;
    this.#namespace = namespace;
  }

  async read(name: string, call: Call): Promise<LeaseState | undefined> {
    const lease = await this.#api.get(this.#address(name), call);
    return lease && stateOf(lease);
  }

  /** Takes or renews it. Undefined if it has changed since it was `seen`. */
  async write(name: string, holder: string, seen: LeaseState | undefined, call: Call): Promise<LeaseState | undefined> {
    const renewTime = new Date().toISOString().replace("Z", "000Z");
    const spec = { holderIdentity: holder, leaseDurationSeconds: LEASE_SECONDS, renewTime };
    const address = this.#address(name);
    const writing = seen
      ? this.#api.patch(address, { spec }, seen.resourceVersion, call)
      : this.#api.create(address, { apiVersion: address.apiVersion, kind: "Lease", metadata: { name }, spec }, call);
    const lease = await writing.catch(seen ? tolerate(404, 409) : tolerate(409));
    return lease && stateOf(lease);
  }

  async remove(name: string, seen: LeaseState, call: Call): Promise<void> {
    await this.#api.delete(this.#address(name), seen, call).catch(tolerate(409));
  }

  #address(name: string): Address {
    return { apiVersion: "coordination.k8s.io/v1", plural: "leases", namespace: this.#namespace, name };
  }
}

function stateOf(lease: JsonObject): LeaseState {
  const seconds = Number(valueAt(lease, "spec", "leaseDurationSeconds") ?? 0);
  return {
    uid: textAt(lease, "metadata", "uid") ?? "",
    resourceVersion: versionOf(lease),
    holder: textAt(lease, "spec", "holderIdentity") ?? "",
    expiresMs: Date.parse(textAt(lease, "spec", "renewTime") ?? "0") + seconds * 1000,
  };
}
