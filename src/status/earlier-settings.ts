import { deflateRawSync, inflateRawSync } from "node:zlib";
import { attempt, isEqual, mapValues, uniq } from "es-toolkit";
import { core, uidOf, versionOf, type Address, type Api } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { tolerate } from "../kube/errors.ts";
import { isObject, objectAt, textAt, type Json, type JsonObject } from "../model/json.ts";
import { historyName, LABEL } from "../model/names.ts";
import { recipeOf, type Recipe } from "../settings/output.ts";

const TYPE = "setpoint.dev/history";
/** Of the 1 MiB that a Secret holds. */
const MOST_BYTES = 1000 * 1024;
const BIGINT = "setpoint.dev/bigint";

/** JSON that keeps the exact integers among a chart's values. */
export function encodeRecipe({ output, resolved }: Recipe): string {
  return JSON.stringify({ output, resolved }, (_, it: Json) => (typeof it === "bigint" ? { [BIGINT]: `${it}` } : it));
}

export function decodeRecipe(text: string | undefined): Recipe | undefined {
  const [, stored] = attempt((): Json =>
    JSON.parse(text ?? "", (_, it: Json) => (textAt(it, BIGINT) ? BigInt(textAt(it, BIGINT) ?? "") : it)),
  );
  const { output, resolved } = objectAt(stored);
  return isObject(output) ? recipeOf(output, isObject(resolved) ? resolved : undefined) : undefined;
}

/** The Secret with the settings that a sync has left behind, by id. It exists once they have changed. */
export class EarlierSettings {
  readonly address: Address;
  readonly #api: Api;
  readonly #sync: string;

  constructor(api: Api, namespace: string, sync: string) {
    this.address = core("secrets", namespace, historyName(sync));
    this.#api = api;
    this.#sync = sync;
  }

  async get(id: string, call: Call): Promise<Recipe | undefined> {
    const packed = Buffer.from(textAt(await this.#api.get(this.address, call), "data", id) ?? "", "base64");
    const recipe = decodeRecipe(attempt(() => inflateRawSync(packed))[1]?.toString());
    return recipe?.id === id ? recipe : undefined;
  }

  /** Keeps these, and as many of the `named` ones as fit, which come newest first. All others go. */
  async add(recipes: readonly Recipe[], named: readonly string[], call: Call): Promise<void> {
    const secret = await this.#api.get(this.address, call);
    const stored = objectAt(secret, "data");
    const added = new Map(recipes.map((it) => [it.id, deflateRawSync(encodeRecipe(it)).toString("base64")]));
    const data: JsonObject = {};
    let room = MOST_BYTES;
    for (const id of uniq([...added.keys(), ...named])) {
      const packed = added.get(id) ?? textAt(stored, id);
      if (packed !== undefined && (room -= Buffer.byteLength(packed, "base64")) >= 0) data[id] = packed;
    }
    if (isEqual(data, stored)) return;
    const options = { ...call, metadataOnly: true };
    const metadata = { name: this.address.name, labels: { [LABEL.sync]: this.#sync } };
    await (secret
      ? this.#api.patch(this.address, { data: { ...mapValues(stored, () => null), ...data } }, undefined, options)
      : this.#api.create(this.address, { apiVersion: "v1", kind: "Secret", type: TYPE, metadata, data }, options));
  }

  async delete(call: Call): Promise<void> {
    const secret = await this.#api.get(this.address, { ...call, metadataOnly: true }).catch(tolerate(403));
    const uid = uidOf(secret);
    if (secret) await this.#api.delete(this.address, { uid, resourceVersion: versionOf(secret) }, call);
  }
}
