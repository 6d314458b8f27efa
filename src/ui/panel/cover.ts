// The only way from an object of the cluster, or a message about it, to the page.

import { omit, pick } from "es-toolkit";
import { copyIn } from "../../catalog/copies.ts";
import { mask, type Secrecy, type Side } from "../../diff/mask.ts";
import type { Output } from "../../diff/one-object.ts";
import { withoutUnknownQuotes } from "../../diff/present.ts";
import { sealed } from "../../diff/seal.ts";
import type { Hiding } from "../../inspect/hiding.ts";
import type { Desired } from "../../model/desired.ts";
import { canonicalJson, shortDigest } from "../../model/digest.ts";
import { keyOf, type ObjectRef } from "../../model/identity.ts";
import { isObject, listAt, objectAt, textAt, type Json, type JsonObject } from "../../model/json.ts";
import { ANNOTATION } from "../../model/names.ts";
import { replacesOriginal } from "../../model/originals.ts";
import { printable } from "../../model/text.ts";
import { declaredBy } from "../../objects/body.ts";
import { toYaml } from "../../render/yaml/print.ts";
import { HIDDEN, redactor } from "../../secrets/redact.ts";
import type { Family } from "./family.ts";
import type { Hidden, LiveObject } from "./protocol.ts";

export interface Cover {
  readonly hidden: Hidden;
  readonly secrecy: Secrecy;
  /** On the old side of a diff, a line that no manifest has counts as a secret that has since been rotated. */
  readonly side: Side;
  readonly message: (text: string) => string;
  /** For any other text of a status, which may repeat a field. */
  readonly echo: (text: string) => string;
}

const NO_SECRECY: Secrecy = { sources: [], isUnaccounted: false, hide: String };
/** A Secret stays hidden even under this. */
export const UNCOVERED: Cover = { hidden: "none", secrecy: NO_SECRECY, side: "new", message: String, echo: String };
const BLIND: Cover = {
  hidden: "all",
  secrecy: { ...NO_SECRECY, isUnaccounted: true },
  side: "old",
  message: (text) => text && HIDDEN,
  echo: (text) => text && HIDDEN,
};

const SET_BY_SERVER = [
  "generateName",
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "deletionTimestamp",
  "ownerReferences",
];
/** Any other key of a status may repeat a value. */
const FIELD_NAME = /^[a-zA-Z]+$/;
/** In a status these hold a time, a count, a pod's address, the name of a list's item or one of a few fixed words. */
const PLAIN_KEYS =
  /^(\[\]name|(\[\])?(type|status|reason|phase|qosClass|podIP|hostIP|exitCode|.*(Time|At|Count|Generation|[rR]eplicas)))$/;

/** For `live`, which is the object of that family. `render` gives the sync's output, if that can be had. */
export function coverFor(
  { node, above, below }: Family,
  live: JsonObject | undefined,
  hiding: Hiding,
  render: () => Output | undefined,
): Cover {
  const member = above[0] ?? node;
  if (!hiding.hasSecretField(member)) return { ...UNCOVERED, message: hiding.hide };
  const output = render();
  const desired = output?.objects.get(keyOf(member));
  if (!output || !desired || output.seal) return BLIND;
  const { rendered, past } = output;
  const hide = redactor([...rendered.manifests, ...past.manifests]);
  const isCurrent = node === member && textAt(live, "metadata", "annotations", ANNOTATION.hash) === desired.hash;
  const sources = [desired.manifest, past.manifestOf(member) ?? []].flat();
  const known = [toYaml(sources.map(({ body }) => body)), ...below.map(({ name }) => name)].join("\n");
  return {
    hidden: "fields",
    secrecy: { sources, isUnaccounted: !isCurrent, hide },
    side: isCurrent ? "new" : "old",
    message: (text) => hiding.hide(hide(withoutUnknownQuotes(text, known))),
    echo: (text) => (isCurrent || known.includes(text) ? hide(text) : HIDDEN),
  };
}

export function shownLive(ref: ObjectRef, live: JsonObject, cover: Cover): LiveObject {
  const { status, ...rest } = (replacesOriginal(ref) && copyIn(live)?.object) || live;
  const given = objectAt(rest, "metadata");
  const annotations = given.annotations && omit(objectAt(given, "annotations"), [ANNOTATION.lastApplied]);
  const metadata = { ...omit(given, ["managedFields", ...SET_BY_SERVER]), annotations };
  const masked = mask({ ...rest, metadata }, undefined, cover.side, cover.secrecy);
  const shown = {
    ...pick(masked, ["apiVersion", "kind"]),
    ...masked,
    metadata: { ...objectAt(masked, "metadata"), ...pick(given, SET_BY_SERVER) },
    status: shownStatus(status, "status", cover),
  };
  const text = (it: Json, ...keys: string[]): string =>
    printable(keys.map((key) => textAt(it, key)).find(Boolean) ?? "", 4000);
  const containers = ["initContainers", "containers", "ephemeralContainers"].flatMap((it) => listAt(shown, "spec", it));
  return {
    yaml: toYaml([shown]),
    stamp: shortDigest(canonicalJson([given.generation ?? given.resourceVersion, masked.metadata])),
    conditions: listAt(shown, "status", "conditions").map((it) => ({
      type: text(it, "type"),
      status: text(it, "status"),
      reason: text(it, "reason"),
      message: shownMessage(textAt(it, "message") ?? ""),
      since: text(it, "lastTransitionTime", "lastUpdateTime"),
    })),
    images: Object.fromEntries(containers.map((it) => [text(it, "name"), text(it, "image")])),
  };
}

export function shownMessage(text: string): string {
  return text
    .slice(0, 4000)
    .split(/\r?\n/)
    .map((line) => printable(line, Infinity))
    .join("\n");
}

export function shownDeclared({ manifest, namespace }: Desired, seal: Output["seal"]): string {
  const body = declaredBy(manifest, namespace);
  const original = manifest.copyOf && copyIn(body)?.object;
  const sources = [sealed(original ? { ...manifest, body: original } : manifest, seal)];
  return toYaml([original && !seal ? original : mask(original || body, undefined, "new", { ...NO_SECRECY, sources })]);
}

/** `key` leads to the value. That of a list item's field starts with `[]`. */
function shownStatus(value: Json | undefined, key: string, cover: Cover): Json | undefined {
  const { hide } = cover.secrecy;
  if (Array.isArray(value)) return value.map((it) => shownStatus(it, "[]", cover) ?? null);
  if (isObject(value)) {
    const lead = key === "[]" ? key : "";
    const fields = Object.entries(value).map(([name, it], at) => {
      const shown = FIELD_NAME.test(name) ? hide(name) : cover.echo(name);
      // The number keeps hidden keys apart.
      return [shown === name ? name : `${shown} ${at + 1}`, shownStatus(it, lead + name, cover)] as const;
    });
    return Object.fromEntries(fields);
  }
  if (typeof value === "boolean" || value === undefined || value === null) return value;
  const show = PLAIN_KEYS.test(key) ? hide : /^(\[\])?message$/.test(key) ? cover.message : cover.echo;
  const shown = show(String(value));
  return shown === String(value) ? value : shown;
}
