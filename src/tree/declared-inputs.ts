// A sync may read a Secret or ConfigMap that another sync of its tree declares. Until that is applied, only the other's
// output has it.

import { compact, isEqual, mapValues } from "es-toolkit";
import { entryOf } from "../inputs/labelled.ts";
import { InputStore, select, type Reader } from "../inputs/store.ts";
import { remoteOf } from "../model/cluster.ts";
import type { Input, InputRef, LabelledRef } from "../model/inputs.ts";
import { bytesAt, textAt, type JsonObject } from "../model/json.ts";
import type { Manifest } from "../model/manifest.ts";
import { homeOf, type Tenancy } from "../model/tenancy.ts";
import { outputSettings } from "../render/registry.ts";
import type { SyncSettings } from "../settings/schema.ts";

interface Declared {
  readonly manifest: Manifest;
  readonly namespace: string;
  /** That of the sync which declares it. */
  readonly account: string | undefined;
  /** Whether its values may come from a file that could not be decrypted. */
  readonly isMadeUp: boolean;
}

interface Question {
  readonly sync: string;
  readonly find: () => Declared[];
  readonly found: readonly Declared[];
}

const keyOf = (kind: string, namespace: string, name: string): string => `${kind} ${namespace}/${name}`;

/** The Secrets and ConfigMaps in the outputs of one tree. */
export class DeclaredInputs {
  readonly #namespace: string;
  readonly #byKey = new Map<string, Declared>();
  #questions: Question[] = [];

  /** `namespace` is the agent's. */
  constructor(namespace: string) {
    this.#namespace = namespace;
  }

  note(sync: SyncSettings, manifests: readonly Manifest[], hasMadeUp: boolean): void {
    // Inputs are read in the agent's own cluster.
    if (remoteOf(sync) !== undefined) return;
    for (const manifest of manifests) {
      const { apiVersion, kind, name, namespace = sync.targetNamespace, copyOf, hidden } = manifest;
      if (apiVersion !== "v1" || (kind !== "Secret" && kind !== "ConfigMap") || copyOf) continue;
      const isMadeUp = hasMadeUp && hidden !== undefined;
      this.#byKey.set(keyOf(kind, namespace, name), { manifest, namespace, account: sync.serviceAccount, isMadeUp });
    }
  }

  /** The syncs that have asked for something which has since been declared, or declared otherwise. Each is named once. */
  takeOutdated(): Set<string> {
    const bodies = (found: readonly Declared[]): JsonObject[] => found.map(({ manifest }) => manifest.body);
    const changed = this.#questions.filter(({ find, found }) => !isEqual(bodies(found), bodies(find())));
    const names = new Set(changed.map(({ sync }) => sync));
    this.#questions = this.#questions.filter(({ sync }) => !names.has(sync));
    return names;
  }

  /** Undefined if no output has it. A login is never taken from one, since nothing here has proved the right to it. */
  read(sync: SyncSettings, ref: InputRef | LabelledRef): Input | undefined {
    if (!("secret" in ref || "configMap" in ref) || !holds(outputSettings(sync), ref)) return undefined;
    const [kind, name] = "secret" in ref ? ["Secret", ref.secret] : ["ConfigMap", ref.configMap];
    const namespace = ref.namespace ?? homeOf(sync) ?? this.#namespace;
    const [found] = this.#ask(sync, () => compact([this.#byKey.get(keyOf(kind, namespace, name))]));
    // A made-up value does for a variable, and not for a document of values.
    if (!found || (found.isMadeUp && !holds(sync.substitute, ref))) return undefined;
    return select({ ...ref, namespace }, valuesOf(found.manifest));
  }

  /** Takes a selector on one label. Those that only a key opens are left out. */
  readLabelled(sync: SyncSettings, ref: LabelledRef): Input {
    const [label = "", ...values] = ref.secretsLabelled.split(/ in |[=(), ]/).filter(Boolean);
    const isPicked = ({ manifest: { kind, body }, namespace, isMadeUp }: Declared): boolean => {
      const value = textAt(body, "metadata", "labels", label);
      const isMatch = value !== undefined && (values.length === 0 || values.includes(value));
      return isMatch && !isMadeUp && kind === "Secret" && namespace === (ref.namespace ?? this.#namespace);
    };
    const asStored = ({ manifest }: Declared): JsonObject => ({
      ...manifest.body,
      data: mapValues(Object.fromEntries(valuesOf(manifest)), (it) => it.toString("base64")),
    });
    const found = this.#ask(sync, () => [...this.#byKey.values()].filter(isPicked));
    return select(ref, new Map(found.map(asStored).map(entryOf)));
  }

  #ask(sync: SyncSettings, all: () => Declared[]): Declared[] {
    const { name, serviceAccount } = sync;
    // An account is taken to read its own namespace, and what it writes itself.
    const mayRead = ({ account, namespace }: Declared): boolean =>
      serviceAccount === undefined || account === serviceAccount || namespace === homeOf(sync);
    const find = (): Declared[] => all().filter(mayRead);
    const found = find();
    this.#questions.push({ sync: name, find, found });
    return found;
  }
}

/** Reads as `real` does, but an interpreted object's sync gets what its tree declares. */
export class TreeInputs extends InputStore {
  readonly #real: InputStore;
  readonly #declared: DeclaredInputs;

  constructor(real: InputStore, declared: DeclaredInputs) {
    super(real.options);
    this.#real = real;
    this.#declared = declared;
  }

  override reader(onChange: () => void, tenancy?: Tenancy | SyncSettings): Reader {
    const reader = this.#real.reader(onChange, tenancy);
    if (!tenancy || !("lineage" in tenancy) || !tenancy.lineage) return reader;
    return { ...reader, read: async (ref) => this.#declared.read(tenancy, ref) ?? reader.read(ref) };
  }

  override close(): void {
    this.#real.close();
  }
}

export function holds(settings: unknown, ref: InputRef | LabelledRef): boolean {
  if (typeof settings !== "object" || settings === null) return false;
  return isEqual(settings, ref) || Object.values(settings).some((it) => holds(it, ref));
}

function valuesOf({ kind, body }: Manifest): Map<string, Buffer> {
  const [encoded, plain] = kind === "Secret" ? ["data", "stringData"] : ["binaryData", "data"];
  return new Map([...bytesAt(body, encoded), ...bytesAt(body, plain, "utf8")]);
}
