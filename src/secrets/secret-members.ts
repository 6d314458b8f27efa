// A person who reads a member in the cluster has no render to tell what in it is secret. So the agent notes which
// members have anything to hide.

import { union } from "es-toolkit";
import type { Desired } from "../model/desired.ts";
import { tagOf } from "../model/digest.ts";
import { keyOf, kindId, SECRET, type ObjectRef } from "../model/identity.ts";
import { isObject, valueAt, type Json } from "../model/json.ts";

/** Tags of the members that have had a secret field, other than a Secret's values. Undefined if any may have. */
export type SecretMembers = readonly number[] | undefined;

const MOST = 256;

/**
 * One that has lost its secret field stays while there is room, since its old pods and Events have not. Nothing tells
 * of a `stale` member that left Git before the list was begun, so that counts too.
 */
export function withSecretMembers(
  before: SecretMembers,
  declared: Iterable<Desired>,
  stale: () => readonly ObjectRef[],
): SecretMembers {
  const now = [...declared].filter(hasSecretField).map(({ key }) => tagOf(key));
  const all = before && union(before, now);
  if (all && all.length <= MOST) return all;
  const left = stale().filter((it) => mayHaveSecretField(before, it));
  const needed = union(
    now,
    left.map((it) => tagOf(keyOf(it))),
  );
  return needed.length <= MOST ? needed : undefined;
}

export function mayHaveSecretField(members: SecretMembers, ref: ObjectRef): boolean {
  return members?.includes(tagOf(keyOf(ref))) ?? true;
}

function hasSecretField(desired: Desired): boolean {
  const { body, hidden } = desired.manifest;
  if (!hidden) return false;
  const [own, shown] = [body, hidden.body].map((it) => (kindId(desired) === SECRET ? valueAt(it, "metadata") : it));
  return hidden.keys.size > 0 || hides(own, shown, "");
}

/** Most charts put the checksum of their Secret on their pods, which is no reason to hide all of those. */
function hides(value: Json | undefined, shown: Json | undefined, key: string): boolean {
  if (Array.isArray(value)) return value.some((it, at) => hides(it, Array.isArray(shown) ? shown[at] : undefined, ""));
  if (isObject(value)) return Object.entries(value).some(([name, it]) => hides(it, valueAt(shown, name), name));
  return value !== shown && !(key.includes("checksum") && /^[\da-f]{64}$/.test(String(value)));
}
