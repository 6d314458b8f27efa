import { mapValues, noop, omit } from "es-toolkit";
import { core, nameOf, versionOf, type Api } from "../kube/api.ts";
import { hasCode } from "../kube/errors.ts";
import { Feed } from "../kube/feed.ts";
import { apiAs } from "../kube/tenant.ts";
import { canonicalJson } from "../model/digest.ts";
import { messageOf } from "../model/errors.ts";
import { inputError, type Input, type LabelledRef } from "../model/inputs.ts";
import { bytesAt, objectAt, parseJson, type Json, type JsonObject } from "../model/json.ts";
import type { Values, WatchedInput } from "./input-watch.ts";

export interface FullLabelledRef extends LabelledRef {
  readonly namespace: string;
  /** Who reads the content. The watch shows none, and is the agent's. */
  readonly account?: string | undefined;
}

export interface LabelledSecret {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
  readonly data: ReadonlyMap<string, Buffer>;
}

/** kubectl repeats a Secret's values in it. */
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/** What was read for a `LabelledRef`, in order of name. */
export function secretsIn({ values }: Input): LabelledSecret[] {
  return Array.from(values, ([name, bytes]) => ({ name, ...contentOf(bytes) }));
}

const CONTENTS = new WeakMap<Uint8Array, Omit<LabelledSecret, "name">>();

/** One that has not changed keeps the very same content, so that its readers can tell. */
function contentOf(bytes: Uint8Array): Omit<LabelledSecret, "name"> {
  const known = CONTENTS.get(bytes);
  if (known) return known;
  const secret = parseJson(Buffer.from(bytes).toString());
  const texts = (key: string): Record<string, string> =>
    mapValues(objectAt(secret, key), (it) => (typeof it === "string" ? it : ""));
  const content = {
    labels: texts("labels"),
    annotations: texts("annotations"),
    data: new Map(bytesAt(secret, "data")),
  };
  CONTENTS.set(bytes, content);
  return content;
}

export function entryOf(secret: JsonObject): [string, Buffer] {
  const kept: Json = {
    labels: objectAt(secret, "metadata", "labels"),
    annotations: omit(objectAt(secret, "metadata", "annotations"), [LAST_APPLIED]),
    data: objectAt(secret, "data"),
  };
  return [nameOf(secret), Buffer.from(canonicalJson(kept))];
}

/** Listed once, and then followed by watch. An account lists them again after each change, and to prove its right to them. */
export class LabelledInput implements WatchedInput {
  readonly #feed: Feed<string> | undefined;
  #reading: Promise<Values> | undefined;
  #readMs = 0;
  #versions: string | undefined;

  constructor(
    private readonly api: () => Api,
    private readonly ref: FullLabelledRef,
    notify: (() => void) | undefined,
    private readonly signal: AbortSignal,
  ) {
    if (!notify) return;
    const see = (versions: string, next?: Promise<Values>): void => {
      const isChange = this.#versions !== undefined && this.#versions !== versions;
      this.#versions = versions;
      if (!isChange) return;
      this.#reading = next;
      next?.catch(noop);
      notify();
    };
    this.#feed = new Feed(api(), {
      locate: () => Promise.resolve(core("secrets", ref.namespace)),
      selector: ref.secretsLabelled,
      metadataOnly: true,
      wholeEvents: ref.account === undefined,
      keep: versionOf,
      onList: (versions) => see(versions.join()),
      onEvent: (object, isGone) => {
        const amend = (values: Values): Values =>
          new Map([...[...values].filter(([name]) => name !== nameOf(object)), ...(isGone ? [] : [entryOf(object)])]);
        const next = ref.account === undefined ? this.#reading?.then(amend) : undefined;
        see(`${isGone ? "gone" : "now"} ${versionOf(object)}`, next);
      },
    });
    signal.addEventListener("abort", () => this.#feed?.close());
  }

  read(notBeforeMs: number): Promise<Values> {
    const { account } = this.ref;
    if (account && this.#readMs < notBeforeMs) this.#reading = undefined;
    if (!this.#reading) this.#readMs = performance.now();
    return (this.#reading ??= this.#list().catch((error: unknown) => {
      this.#reading = undefined;
      const rights = `Let ${account ? `${account} list them, and ` : ""}Setpoint list and watch them.`;
      const problem = `${messageOf(error).replace(/\.$/, "")}.`;
      throw inputError(this.ref, hasCode(error, 403) ? `${problem} ${rights}` : problem, error);
    }));
  }

  reconnect(): void {
    this.#feed?.reconnect();
  }

  async #list(): Promise<Values> {
    const { account: serviceAccount, namespace, secretsLabelled: selector } = this.ref;
    await this.#feed?.ready();
    const call = { signal: this.signal, priority: "urgent", selector } as const;
    const { items } = await apiAs(this.api(), { serviceAccount }).list(core("secrets", namespace), call, entryOf);
    return new Map(items);
  }
}
