// A person who reads a member in the cluster has no render to tell what in it is secret. So the agent notes which
// members have anything to hide.

import { union } from "es-toolkit";
import type { Desired } from "../model/desired.ts";
import { tagOf } from "../model/digest.ts";
import { keyOf, kindId, SECRET, type ObjectRef } from "../model/identity.ts";
import { isObject, valueAt, type Json } from "../model/json.ts";

/** Tags of the members, other than Secrets, that have had a secret field. Undefined if any may have. */
export type SecretMembers = readonly number[] | undefined;

const MOST = 256;

/** One that has lost its secret field stays, since its old pods and Events have not. */
export function withSecretMembers(before: SecretMembers, declared: Iterable<Desired>): SecretMembers {
  const now = [...declared].filter(hasSecretField).map(({ key }) => tagOf(key));
  return [union(before ?? [], now), now].find(({ length }) => length <= MOST);
}

export function mayHaveSecretField(members: SecretMembers, ref: ObjectRef): boolean {
  return kindId(ref) !== SECRET && (members?.includes(tagOf(keyOf(ref))) ?? true);
}

function hasSecretField(desired: Desired): boolean {
  const { body, hidden } = desired.manifest;
  return hidden !== undefined && kindId(desired) !== SECRET && (hidden.keys.size > 0 || hides(body, hidden.body, ""));
}

/** Most charts put the checksum of their Secret on their pods, which is no reason to hide all of those. */
function hides(value: Json | undefined, shown: Json | undefined, key: string): boolean {
  if (Array.isArray(value)) return value.some((it, at) => hides(it, Array.isArray(shown) ? shown[at] : undefined, ""));
  if (isObject(value)) return Object.entries(value).some(([name, it]) => hides(it, valueAt(shown, name), name));
  return value !== shown && !(key.includes("checksum") && /^[\da-f]{64}$/.test(String(value)));
}
