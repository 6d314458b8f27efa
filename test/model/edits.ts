import { isEqual, isPlainObject, mapValues } from "es-toolkit";
import type { KubeObject } from "../harness/objects.ts";

type Step = string | { name: string } | number;
export type Pick = <T>(items: readonly T[]) => T;

/** The paths of all values, but for those that name the object. */
function pathsOf(value: any, path: Step[] = []): Step[][] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries<any>(value).flatMap(([key, child]) => {
    const inList = child?.name ? { name: child.name } : Number(key);
    const here = [...path, Array.isArray(value) ? inList : key];
    const isIdentity = /^(apiVersion|kind|metadata|metadata,name)$/.test(here.map(String).join());
    return [...(isIdentity ? [] : [here]), ...pathsOf(child, here)];
  });
}

const keyIn = (holder: any, step: Step) =>
  typeof step === "object" ? holder.findIndex?.((it) => it?.name === step.name) : step;
const at = (root: any, path: Step[]) => path.reduce((value, step) => value && value[keyIn(value, step)], root);

function emptied(value: unknown) {
  if (Array.isArray(value)) return [];
  return isPlainObject(value) ? {} : typeof value === "string" ? "" : null;
}

/** Takes one field from one of the object's versions, or removes it, or makes it null or empty. */
function editField(object: KubeObject, versions: KubeObject[], pick: Pick) {
  const version = pick(versions);
  const path = pick(pathsOf(version));
  const [holder, taken] = [at(object, path.slice(0, -1)), structuredClone(at(version, path))];
  if (!isEqual(emptied(holder), emptied(at(version, path.slice(0, -1))))) return;
  const key = keyIn(holder, path.at(-1)!);
  const value = pick([taken, taken, undefined, null, emptied(taken)]);
  if (!Array.isArray(holder)) {
    if (value === undefined) delete holder[key];
    else holder[key] = value;
  } else if (key < 0) holder.push(taken);
  else holder.splice(key, 1, ...(value == null ? [] : [value]));
}

/** A few random edits of the object, or now and then of another of its versions. The result may be invalid. */
export function edited(object: KubeObject, versions: KubeObject[], pick: Pick): KubeObject {
  const result = structuredClone(pick([object, object, object, pick(versions)]));
  for (let left = pick([1, 2, 3, 5]); left > 0; left--) editField(result, versions, pick);
  return result;
}

/** Spells out where the manual reads a null otherwise than kubectl: as an empty string, or as no item at all. */
export function spelledOut(value: any, field = ""): any {
  const isNone = (item: any) => (field === "secrets" ? !item.name : field === "imagePullSecrets" && item.name === null);
  if (Array.isArray(value)) return value.filter((item) => !isNone(item)).map((item) => spelledOut(item));
  if (!isPlainObject(value)) return value;
  const holdsTexts = /^(labels|annotations|matchLabels|selector|nodeSelector|data|binaryData|stringData)$/.test(field);
  return mapValues(value, (child, key) =>
    child === null && holdsTexts && key !== "matchLabels" ? "" : spelledOut(child, String(key)),
  );
}
