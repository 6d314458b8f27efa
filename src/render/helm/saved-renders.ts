import { core, nameOf, ONLY_IF_ABSENT, uidOf, versionOf, type Api } from "../../kube/api.ts";
import type { Call } from "../../kube/client.ts";
import { hasCode, tolerate } from "../../kube/errors.ts";
import { digest } from "../../model/digest.ts";
import { textAt, type JsonObject } from "../../model/json.ts";
import type { SavedRender } from "../../model/manifest.ts";
import { ANNOTATION, LABEL } from "../../model/names.ts";

interface Stored {
  readonly uid: string;
  readonly resourceVersion: string;
  readonly bytes: Uint8Array;
  readonly releaseName: string | undefined;
}

const TYPE = "setpoint.dev/chart-render";

function stored(secret: JsonObject, bytes: Uint8Array): Stored {
  const releaseName = textAt(secret, "metadata", "annotations", ANNOTATION.releaseName);
  return { uid: uidOf(secret), resourceVersion: versionOf(secret), bytes, releaseName };
}

/** Hears of an output that is about to be replaced or deleted. False keeps it from being deleted. */
type BeforeLoss = (saved: Uint8Array, next: Uint8Array | undefined, call: Call) => Promise<boolean>;

export function renderSecret(metadata: JsonObject, bytes: Uint8Array): JsonObject {
  const data = { render: Buffer.from(bytes).toString("base64") };
  return { apiVersion: "v1", kind: "Secret", type: TYPE, metadata, data };
}

export function renderIn(secret: JsonObject): Uint8Array {
  return Buffer.from(textAt(secret, "data", "render") ?? "", "base64");
}

/** What a sync's charts last rendered to, a Secret for each. Without it, a restart would draw new random values. */
export class SavedRenders {
  readonly #api: Api;
  readonly #namespace: string;
  readonly #sync: string;
  readonly #beforeLoss: BeforeLoss;
  #listing: Promise<Map<string, Stored>> | undefined;

  constructor(api: Api, namespace: string, sync: string, beforeLoss: BeforeLoss = () => Promise.resolve(true)) {
    this.#beforeLoss = beforeLoss;
    this.#api = api;
    this.#namespace = namespace;
    this.#sync = sync;
  }

  async get(chart: string, fresh: boolean, call: Call): Promise<Uint8Array | undefined> {
    if (fresh) this.#listing = undefined;
    return (await this.#list(call)).get(this.#nameOf(chart))?.bytes;
  }

  /** Each names it, so that it outlasts the loss of the sync's status. */
  async releaseName(call: Call): Promise<string | undefined> {
    return [...(await this.#list(call)).values()].find((it) => it.releaseName)?.releaseName;
  }

  forget(): void {
    this.#listing = undefined;
  }

  /** Whether it has had reason to look for any. */
  get isInUse(): boolean {
    return this.#listing !== undefined;
  }

  /** Makes these the only ones. False if another process has saved since we looked, so that we must render again. */
  async save(renders: readonly SavedRender[], call: Call, releaseName?: string): Promise<boolean> {
    const all = await this.#list(call);
    const wanted = new Map(renders.map(({ file, save }) => [this.#nameOf(file), save]));
    try {
      for (const [name, bytes] of wanted)
        all.set(name, await this.#write(name, { bytes, releaseName }, all.get(name), call));
      for (const [name, seen] of all) {
        if (wanted.has(name) || !(await this.#beforeLoss(seen.bytes, undefined, call))) continue;
        await this.#api.delete(core("secrets", this.#namespace, name), seen, call);
        all.delete(name);
      }
      return true;
    } catch (error) {
      this.#listing = undefined;
      if (hasCode(error, 409)) return false;
      throw error;
    }
  }

  /** Tells of the loss of each ahead of it. False if one has to stay. */
  async prepareLoss(call: Call): Promise<boolean> {
    let mayGo = true;
    for (const { bytes } of (await this.#list(call).catch(tolerate(403)))?.values() ?? [])
      mayGo = (await this.#beforeLoss(bytes, undefined, call)) && mayGo;
    return mayGo;
  }

  async clear(call: Call): Promise<void> {
    if (await this.#list(call).catch(tolerate(403))) await this.save([], call);
  }

  async #write(
    name: string,
    { bytes, releaseName }: Pick<Stored, "bytes" | "releaseName">,
    seen: Stored | undefined,
    call: Call,
  ): Promise<Stored> {
    if (seen && Buffer.compare(seen.bytes, bytes) === 0 && seen.releaseName === releaseName) return seen;
    if (seen) await this.#beforeLoss(seen.bytes, bytes, call);
    const labels = { [LABEL.sync]: this.#sync, [LABEL.chartRender]: "true" };
    const metadata = { name, labels, annotations: releaseName && { [ANNOTATION.releaseName]: releaseName } };
    const answer = await this.#api.apply(
      core("secrets", this.#namespace, name),
      renderSecret(metadata, bytes),
      seen?.resourceVersion ?? ONLY_IF_ABSENT,
      { ...call, metadataOnly: true },
    );
    return stored(answer, bytes);
  }

  #list(call: Call): Promise<Map<string, Stored>> {
    const selector = `${LABEL.sync}=${this.#sync},${LABEL.chartRender}`;
    return (this.#listing ??= this.#api
      .list(core("secrets", this.#namespace), { ...call, selector }, (it): [string, Stored] => [
        nameOf(it),
        stored(it, renderIn(it)),
      ])
      .then(({ items }) => new Map(items))
      .catch((error: unknown) => {
        this.#listing = undefined;
        throw error;
      }));
  }

  #nameOf(chart: string): string {
    return `${this.#sync}-chart-${digest(chart).toString("hex", 0, 5)}`;
  }
}
