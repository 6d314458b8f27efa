import { promisify } from "node:util";
import { brotliCompress, brotliDecompress, constants } from "node:zlib";
import { pick } from "es-toolkit";
import { desiredSet } from "../desired/desired.ts";
import { core, ONLY_IF_ABSENT, uidOf, versionOf, type Address, type Api } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { hasCode, tolerate } from "../kube/errors.ts";
import { canonicalJson } from "../model/digest.ts";
import type { SyncPolicy } from "../model/desired.ts";
import { messageOf, SyncError } from "../model/errors.ts";
import type { HealthPolicy } from "../model/health.ts";
import type { Hook } from "../model/hooks.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { LIMITS } from "../model/limits.ts";
import { writtenRef, type Manifest } from "../model/manifest.ts";
import { deleteHooksName, LABEL, statusName } from "../model/names.ts";
import type { Tenancy } from "../model/tenancy.ts";
import { setIdOf, unprunedIdOf } from "../objects/hash.ts";
import type { HookedRelease, Releases } from "./deletion-plan.ts";

/** The settings that delete hooks run under, once the sync's own are gone. */
export interface RunSettings extends SyncPolicy, HealthPolicy, Tenancy {
  readonly timeout: string;
}

export interface SavedDeleteHooks extends Releases {
  readonly settings: RunSettings;
}

type StoredHook = Omit<Manifest, "secrets" | "hidden"> & { readonly secrets: readonly string[] };

interface Stored extends Omit<SavedDeleteHooks, "hooked"> {
  readonly format: number;
  readonly hooked: readonly (Omit<HookedRelease, "hooks"> & { readonly hooks: readonly StoredHook[] })[];
}

interface Known {
  readonly saved: SavedDeleteHooks | undefined;
  readonly text?: string;
  readonly seen?: { readonly uid: string; readonly resourceVersion: string };
}

const FORMAT = 1;
const TYPE = "setpoint.dev/delete-hooks";
const RUN_SETTINGS = [
  "serviceAccount",
  "allowedNamespaces",
  "targetNamespace",
  "timeout",
  "prune",
  "allowEmpty",
  "pruneLimit",
  "protectKinds",
  "adopt",
  "drift",
  "ignore",
  "editors",
  "healthRules",
  "healthIgnore",
] as const;

/**
 * A sync's delete hooks, the account that they run as, and how far they have come. They are in a Secret of their own:
 * they may hold secrets, and whoever may edit the status must have no say in what runs, or as whom.
 */
export class DeleteHookStore {
  readonly #api: Api;
  readonly #address: Address;
  readonly #sync: string;
  #known: Known | undefined;

  /** `api` is the agent's own. */
  constructor(api: Api, namespace: string, sync: string) {
    this.#api = api;
    this.#address = core("secrets", namespace, deleteHooksName(sync));
    this.#sync = sync;
  }

  /** The next `read` asks the cluster. */
  forget(): void {
    this.#known = undefined;
  }

  async read(call: Call): Promise<SavedDeleteHooks | undefined> {
    return (await this.#know(call)).saved;
  }

  /** Makes no request if nothing has changed. With no hooks left, the Secret is deleted. */
  async write(saved: SavedDeleteHooks, call: Call): Promise<void> {
    const known = await this.#know(call);
    const text = saved.hooked.length > 0 ? canonicalJson(toStored(saved)) : undefined;
    if (text === known.text) return;
    if (text === undefined) return this.delete(call);
    this.#known = undefined;
    const bytes = await promisify(brotliCompress)(text, { params: { [constants.BROTLI_PARAM_QUALITY]: 4 } });
    const metadata = { name: this.#address.name, labels: { [LABEL.sync]: this.#sync } };
    const secret = {
      apiVersion: "v1",
      kind: "Secret",
      type: TYPE,
      metadata,
      data: { hooks: bytes.toString("base64") },
    };
    const answer = await this.#api
      .apply(this.#address, secret, known.seen?.resourceVersion ?? ONLY_IF_ABSENT, { ...call, metadataOnly: true })
      .catch((cause: unknown) => {
        if (!hasCode(cause, 403, 409, 413, 422)) throw cause;
        const problem = `Cannot save the delete hooks in ${this.#subject}: ${messageOf(cause)}`;
        throw new SyncError("StatusNotSaved", problem, { retry: true, cause });
      });
    this.#known = { saved: this.#open(text), text, seen: seenIn(answer) };
  }

  /** Also if it is damaged. */
  async delete(call: Call): Promise<void> {
    this.#known = undefined;
    const secret = await this.#api.get(this.#address, call);
    if (secret?.type === TYPE) await this.#api.delete(this.#address, seenIn(secret), call).catch(tolerate(404));
    this.#known = { saved: undefined };
  }

  get #subject(): string {
    return `the Secret ${this.#address.namespace}/${this.#address.name}`;
  }

  async #know(call: Call): Promise<Known> {
    if (this.#known) return this.#known;
    const secret = await this.#api.get(this.#address, call);
    if (secret?.type !== TYPE) return (this.#known = { saved: undefined });
    try {
      const bytes = Buffer.from(textAt(secret, "data", "hooks") ?? "", "base64");
      const text = String(await promisify(brotliDecompress)(bytes, { maxOutputLength: LIMITS.renderBytes }));
      return (this.#known = { saved: this.#open(text), text, seen: seenIn(secret) });
    } catch (cause) {
      const problem = `The delete hooks in ${this.#subject} are damaged, or of a later version. Delete it: those of the releases in Git are then saved again.`;
      throw new SyncError("HookFailed", problem, { retry: true, cause });
    }
  }

  #open(text: string): SavedDeleteHooks {
    const { format, hooked, ...rest }: Stored = JSON.parse(text);
    if (format !== FORMAT) throw new Error(`The format is ${format}.`);
    const setId = unprunedIdOf(setIdOf(this.#address.namespace, statusName(this.#sync)));
    const hooksOf = (stored: readonly StoredHook[]): readonly Hook[] => {
      const manifests = stored.map((it) => ({ ...it, secrets: new Set(it.secrets) }));
      return (
        desiredSet(manifests, (it) => writtenRef(it), { setId, secretKey: undefined }, undefined).deleteHooks ?? []
      );
    };
    return { ...rest, hooked: hooked.map((it) => ({ ...it, hooks: hooksOf(it.hooks) })) };
  }
}

function toStored({ settings, folders, hooked }: SavedDeleteHooks): Stored {
  const stored = ({ manifest, namespace }: Hook): StoredHook => ({
    ...pick(manifest, ["apiVersion", "kind", "name", "body", "origin", "chartPart"]),
    namespace,
    secrets: [...(manifest.secrets ?? [])].toSorted(),
  });
  return {
    format: FORMAT,
    settings: pick(settings, RUN_SETTINGS),
    folders,
    hooked: hooked.map((it) => ({ ...it, hooks: it.hooks.map(stored) })),
  };
}

function seenIn(secret: JsonObject): NonNullable<Known["seen"]> {
  return { uid: uidOf(secret), resourceVersion: versionOf(secret) };
}
