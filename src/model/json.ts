/** JSON as the API server reads it. An integer that a double cannot hold exactly is a bigint. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;

export interface JsonObject {
  [key: string]: Json | undefined;
}

/** Undefined for text that is not JSON. */
export function parseJson(text: string): Json | undefined {
  try {
    const value: Json = JSON.parse(text);
    return value;
  } catch {
    return undefined;
  }
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function valueAt(root: Json | undefined, ...path: string[]): Json | undefined {
  let value = root;
  for (const key of path) value = isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  return value;
}

export function textAt(root: Json | undefined, ...path: string[]): string | undefined {
  const value = valueAt(root, ...path);
  return typeof value === "string" ? value : undefined;
}

export function objectAt(root: Json | undefined, ...path: string[]): JsonObject {
  const value = valueAt(root, ...path);
  return isObject(value) ? value : {};
}

export function listAt(root: Json | undefined, ...path: string[]): Json[] {
  const value = valueAt(root, ...path);
  return Array.isArray(value) ? value : [];
}

/** The entries of a map of texts, such as a Secret's `data`, decoded. */
export function bytesAt(root: Json | undefined, key: string, encoding: BufferEncoding = "base64"): [string, Buffer][] {
  const entries = Object.entries(objectAt(root, key));
  return entries.map(([name, value]) => [name, Buffer.from(typeof value === "string" ? value : "", encoding)]);
}
