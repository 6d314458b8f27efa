import { listAt, textAt, valueAt, type JsonObject } from "../model/json.ts";
import { nameOf, uidOf, versionOf, type Address, type Api, type ApiCall } from "./api.ts";
import type { Call } from "./client.ts";
import { tolerate } from "./errors.ts";

export interface LeaseTerms {
  readonly name: string;
  readonly holder: string;
  readonly seconds: number;
  readonly labels?: Readonly<Record<string, string>>;
}

export interface LeaseState extends LeaseTerms {
  readonly uid: string;
  readonly resourceVersion: string;
  /** By the holder's wall clock. */
  readonly renewTime: string;
  /** By the API server's clock, rounded down to a second. */
  readonly renewedMs: number;
}

export const LEASE_SECONDS = 15;
export const LEASE_TYPE = { apiVersion: "coordination.k8s.io/v1", kind: "Lease" };

/** The Leases of one namespace. */
export class Leases {
  constructor(
    private readonly api: Api,
    private readonly namespace: string,
  ) {}

  async read(name: string, call: Call): Promise<LeaseState | undefined> {
    const lease = await this.api.get(this.address(name), call);
    return lease && leaseStateOf(lease);
  }

  async list(call: ApiCall): Promise<LeaseState[]> {
    return (await this.api.list(this.address(""), call, leaseStateOf)).items;
  }

  /** Takes or renews it. Undefined if it has changed since it was `seen`. */
  async write(terms: LeaseTerms, seen: LeaseState | undefined, call: Call): Promise<LeaseState | undefined> {
    const { name, holder, seconds, labels } = terms;
    const renewTime = new Date().toISOString().replace("Z", "000Z");
    const spec = { holderIdentity: holder, leaseDurationSeconds: seconds, renewTime };
    const writing = seen
      ? this.api.patch(this.address(name), { spec }, seen.resourceVersion, { ...call, mayBeDoubled: true })
      : this.api.create(this.address(name), { ...LEASE_TYPE, metadata: { name, labels }, spec }, call);
    const lease = await writing.catch(seen ? tolerate(404, 409) : tolerate(409));
    return lease && leaseStateOf(lease);
  }

  /** False if it has changed since it was `seen`. */
  async remove(seen: LeaseState, call: Call): Promise<boolean> {
    return (await this.api.delete(this.address(seen.name), seen, call).then(() => true, tolerate(409))) ?? false;
  }

  address(name: string): Address {
    return { apiVersion: LEASE_TYPE.apiVersion, plural: "leases", namespace: this.namespace, name };
  }
}

export function leaseStateOf(lease: JsonObject): LeaseState {
  const seconds = Number(valueAt(lease, "spec", "leaseDurationSeconds") ?? 0);
  const renewTime = textAt(lease, "spec", "renewTime") ?? "";
  // The server stamps a manager's entry whenever that manager changes a field.
  const renewal = listAt(lease, "metadata", "managedFields").find((it) =>
    valueAt(it, "fieldsV1", "f:spec", "f:renewTime"),
  );
  return {
    name: nameOf(lease),
    uid: uidOf(lease),
    resourceVersion: versionOf(lease),
    holder: textAt(lease, "spec", "holderIdentity") ?? "",
    seconds,
    renewTime,
    renewedMs: Date.parse(textAt(renewal, "time") ?? renewTime),
  };
}
