import { randomBytes } from "node:crypto";
import { core, type Api } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { tolerate } from "../kube/errors.ts";
import { textAt } from "../model/json.ts";
import { HASH_KEY_SECRET } from "../model/names.ts";

const KEY_BYTES = 32;

/** The key of Secrets' hashes. A missing or emptied one is made anew, which costs one apply for each Secret. */
export class HashKey {
  readonly #api: Api;
  readonly #namespace: string;
  #key: Promise<Uint8Array> | undefined;

  constructor(api: Api, namespace: string) {
    this.#api = api;
    this.#namespace = namespace;
  }

  get(call: Call): Promise<Uint8Array> {
    this.#key ??= this.#load(call).catch((error: unknown) => {
      this.#key = undefined;
      throw error;
    });
    return this.#key;
  }

  async #load(call: Call): Promise<Uint8Array> {
    const address = core("secrets", this.#namespace, HASH_KEY_SECRET);
    for (;;) {
      const secret = await this.#api.get(address, call);
      const key = Buffer.from(textAt(secret, "data", "key") ?? "", "base64");
      if (key.length >= KEY_BYTES / 2) return key;
      const body = {
        apiVersion: "v1",
        kind: "Secret",
        metadata: { name: address.name },
        data: { key: randomBytes(KEY_BYTES).toString("base64") },
      };
      const version = textAt(secret, "metadata", "resourceVersion");
      await (secret ? this.#api.patch(address, body, version, call) : this.#api.create(address, body, call)).catch(
        tolerate(409),
      );
    }
  }
}
