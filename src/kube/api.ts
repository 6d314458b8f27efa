import { createInterface } from "node:readline";
import { SyncError } from "../model/errors.ts";
import { isObject, listAt, objectAt, textAt, type JsonObject } from "../model/json.ts";
import { FIELD_MANAGER } from "../model/names.ts";
import type { ApiRequest, Call, Client } from "./client.ts";
import { ApiError, hasCode, refusesVersion, tolerate } from "./errors.ts";

/** What can be listed: one resource, in one namespace or in all. */
export interface Collection {
  readonly apiVersion: string;
  readonly plural: string;
  /** Empty for a cluster-scoped kind, and for all namespaces. */
  readonly namespace: string;
  /** Narrows a list or a watch to one object, so that rights on that name suffice. */
  readonly onlyName?: string;
}

/** Where one object is. */
export interface Address extends Collection {
  readonly name: string;
}

export interface ApiCall extends Call {
  readonly metadataOnly?: boolean;
  readonly dryRun?: boolean;
  /** For a write: the field manager, if not the usual one. */
  readonly manager?: string;
  /** For a delete: what the object owns stays. */
  readonly orphan?: boolean;
  readonly selector?: string | undefined;
  readonly fieldSelector?: string;
  readonly pageSize?: number;
  /** For a watch: when the server is to end it. */
  readonly watchSeconds?: number;
}

/** The client itself, or one that acts for a tenant. */
export type Sender = Pick<Client, "send" | "open" | "throttle" | "watchSeconds" | "noteSilence">;

interface ListResult<T> {
  readonly items: T[];
  readonly version: string;
}

interface WatchEvent {
  readonly type: string;
  readonly object: JsonObject;
}

const PAGE_SIZE = 1000;
const METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/** No object has this version, so an apply that demands it creates the object or answers 409. */
// Guard: a creation never overwrites an object that has appeared meanwhile.
export const ONLY_IF_ABSENT = "1";

/** A watch from this version begins with each object as it is. */
export const FROM_THE_START = "0";

export function versionOf(object: JsonObject): string {
  return textAt(object, "metadata", "resourceVersion") ?? "";
}

export function uidOf(object: JsonObject | undefined): string {
  return textAt(object, "metadata", "uid") ?? "";
}

export function nameOf(object: JsonObject): string {
  return textAt(object, "metadata", "name") ?? "";
}

export function core(plural: string, namespace: string, name = ""): Address {
  return { apiVersion: "v1", plural, namespace, name };
}

/** The API server's verbs. Each write to an existing object demands the version that its caller saw. */
export class Api {
  constructor(readonly client: Sender) {}

  through(client: Sender): Api {
    return new Api(client);
  }

  get(address: Address, call: ApiCall): Promise<JsonObject | undefined> {
    return this.client
      .send({ method: "GET", path: objectPath(address), accept: acceptHeader(call) }, call)
      .catch(tolerate(404));
  }

  /** Keeps what `keep` makes of each item, so that only one page is ever in memory. */
  list<T>(collection: Collection, call: ApiCall, keep: (item: JsonObject) => T): Promise<ListResult<T>> {
    return this.#pages(collection, call, keep).catch((error: unknown) => {
      // etcd was compacted between two pages. The token that this answer offers would mix two states in one list.
      if (hasCode(error, 410)) return this.#pages(collection, call, keep);
      throw error;
    });
  }

  async #pages<T>(collection: Collection, call: ApiCall, keep: (item: JsonObject) => T): Promise<ListResult<T>> {
    const items: T[] = [];
    let page: JsonObject = {};
    do {
      const query = {
        limit: String(call.pageSize ?? PAGE_SIZE),
        ...selectors(collection, call),
        continue: textAt(page, "metadata", "continue"),
      };
      const accept = call.metadataOnly ? METADATA_LIST : undefined;
      page = await this.client.send(
        { method: "GET", path: collectionPath(collection) + queryString(query), accept },
        call,
      );
      items.push(...listAt(page, "items").filter(isObject).map(keep));
    } while (textAt(page, "metadata", "continue"));
    return { items, version: versionOf(page) };
  }

  /** It ends when the server ends it, and throws the error that the server sends as an event. */
  async watch(
    collection: Collection,
    resourceVersion: string,
    call: ApiCall,
    onEvent: (event: WatchEvent) => void,
  ): Promise<void> {
    const query = {
      watch: "true",
      // With both, a server on etcd 3.4 answers 500.
      allowWatchBookmarks: resourceVersion === FROM_THE_START ? undefined : "true",
      resourceVersion,
      timeoutSeconds: call.watchSeconds?.toString(),
      ...selectors(collection, call),
    };
    const response = await this.client.open(
      { method: "GET", path: collectionPath(collection) + queryString(query), accept: acceptHeader(call) },
      call,
    );
    try {
      for await (const line of createInterface({ input: response })) {
        const event: WatchEvent = JSON.parse(line);
        if (event.type === "ERROR")
          throw new ApiError(Number(event.object.code), textAt(event.object, "message") ?? "");
        onEvent(event);
      }
    } finally {
      response.destroy();
    }
  }

  create(collection: Collection, body: JsonObject, call: ApiCall): Promise<JsonObject> {
    return this.#write({ method: "POST", path: collectionPath(collection) + writeQuery(call), body }, call);
  }

  async apply(address: Address, body: JsonObject, version: string, call: ApiCall): Promise<JsonObject> {
    const path = `${objectPath(address)}${writeQuery(call)}&force=true`;
    const contentType = "application/apply-patch+yaml";
    try {
      return await this.#write({ method: "PATCH", path, contentType, body: withResourceVersion(body, version) }, call);
    } catch (error) {
      // A create, too, answers 409 if someone else has made the object meanwhile.
      if (version === ONLY_IF_ABSENT && refusesVersion(error)) return this.create(address, body, call);
      throw error;
    }
  }

  patch(address: Address, body: JsonObject, version: string | undefined, call: ApiCall): Promise<JsonObject> {
    const path = objectPath(address) + writeQuery(call);
    const contentType = "application/merge-patch+json";
    return this.#write({ method: "PATCH", path, contentType, body: withResourceVersion(body, version) }, call);
  }

  /** Answers with the object if it is still terminating. */
  async delete(
    address: Address,
    seen: { uid: string; resourceVersion: string },
    call: ApiCall,
  ): Promise<JsonObject | undefined> {
    const preconditions = {
      uid: seen.uid,
      // Guard: a delete fails if the object has changed, as by gaining a keep marker.
      resourceVersion: seen.resourceVersion,
    };
    const propagationPolicy = call.orphan ? "Orphan" : "Background";
    const body = {
      apiVersion: "v1",
      kind: "DeleteOptions",
      propagationPolicy,
      // Guard: a delete hits only the object that the caller saw, not one recreated since.
      preconditions,
    };
    const left = await this.client
      .send({ method: "DELETE", path: objectPath(address), body }, call)
      .catch(tolerate(404));
    return isTerminating(objectAt(left, "metadata")) ? left : undefined;
  }

  #write(request: ApiRequest, call: ApiCall): Promise<JsonObject> {
    return this.client.send({ ...request, accept: acceptHeader(call) }, call);
  }
}

/** The answer for a Pod that had nothing to stop has a deletion time too, though it is gone. */
function isTerminating(metadata: JsonObject): boolean {
  const isAwaited = metadata.deletionGracePeriodSeconds !== 0 || listAt(metadata, "finalizers").length > 0;
  return textAt(metadata, "deletionTimestamp") !== undefined && isAwaited;
}

function withResourceVersion(body: JsonObject, resourceVersion: string | undefined): JsonObject {
  return { ...body, metadata: { ...objectAt(body, "metadata"), resourceVersion } };
}

function acceptHeader({ metadataOnly }: ApiCall): string | undefined {
  return metadataOnly ? METADATA : undefined;
}

function writeQuery({ dryRun, manager = FIELD_MANAGER }: ApiCall): string {
  return `?fieldManager=${encodeURIComponent(manager)}${dryRun ? "&dryRun=All" : ""}`;
}

function selectors({ onlyName }: Collection, { selector, fieldSelector }: ApiCall): Record<string, string | undefined> {
  const byName = onlyName && `metadata.name=${onlyName.replaceAll(/[\\,=]/g, "\\$&")}`;
  return { labelSelector: selector, fieldSelector: byName || fieldSelector };
}

export function queryString(query: Record<string, string | undefined>): string {
  const given = Object.entries(query).filter((pair): pair is [string, string] => pair[1] !== undefined);
  return `?${new URLSearchParams(given).toString()}`;
}

function collectionPath({ apiVersion, plural, namespace }: Collection): string {
  const root = apiVersion.includes("/") ? "/apis" : "/api";
  return `${root}/${apiVersion}${namespace === "" ? "" : `/namespaces/${segment(namespace)}`}/${plural}`;
}

export function objectPath(address: Address): string {
  return `${collectionPath(address)}/${segment(address.name)}`;
}

function segment(name: string): string {
  if (/^\.{0,2}$|[/%]/.test(name))
    throw new SyncError("ObjectRefused", 'a name cannot be "." or "..", or hold "/" or "%"');
  return encodeURIComponent(name);
}
