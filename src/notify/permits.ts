import { createHmac } from "node:crypto";
import { noop } from "es-toolkit";
import * as z from "zod";
import { remoteOf } from "../model/cluster.ts";
import { canonicalJson, isSameSecret } from "../model/digest.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { displayUrl } from "../source/git/url.ts";

export const permitSchema = z.object({
  repo: z.string(),
  ref: z.string().optional(),
  cluster: z.string().optional(),
  seal: z.string().optional(),
});
export type Permit = z.infer<typeof permitSchema>;
export type DeclaredSync = Pick<SyncSettings, "name" | "repo" | "ref" | "cluster" | "commitStatuses">;

/**
 * Says on which repository, and for which cluster, a sync may set commit statuses. Others can edit a status ConfigMap, so a repository that it
 * names counts only if the sync's settings name it too, or if the agent has sealed it: an orphan has no settings.
 */
export class Permits {
  readonly #declared = new Map<string, Permit | undefined>();
  readonly #readKey: () => Promise<Uint8Array>;
  #key: Uint8Array | undefined;

  constructor(readKey: () => Promise<Uint8Array>) {
    this.#readKey = readKey;
  }

  declare(sync: DeclaredSync): void {
    const { name, repo, ref, commitStatuses = true } = sync;
    this.#declared.set(name, commitStatuses ? { repo: displayUrl(repo), ref, cluster: remoteOf(sync) } : undefined);
  }

  /** Reads the key ahead of `issue`, which cannot wait. Without it, a permit holds only while the settings agree. */
  prepare(): void {
    if (!this.#key) this.#readKey().then((key) => (this.#key = key), noop);
  }

  issue(sync: string): Permit | undefined {
    const permit = this.#declared.get(sync);
    return permit && { ...permit, seal: this.#key && sealOf(this.#key, sync, permit) };
  }

  async isValid(sync: string, permit: Permit): Promise<boolean> {
    const declared = this.#declared.get(sync);
    if (!declared && this.#declared.has(sync)) return false;
    if (declared?.repo === permit.repo && declared.ref === permit.ref && declared.cluster === permit.cluster)
      return true;
    return isSameSecret(permit.seal ?? "", sealOf(await this.#readKey(), sync, permit));
  }
}

function sealOf(key: Uint8Array, sync: string, { repo, ref, cluster }: Permit): string {
  return createHmac("sha256", key)
    .update(canonicalJson(["commit statuses", sync, repo, ref, ...(cluster === undefined ? [] : [cluster])]))
    .digest("base64url");
}
