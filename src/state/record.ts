import { sumBy } from "es-toolkit";
import * as z from "zod";
import { STAMP_BYTES } from "../applyset/summary.ts";
import type { DesiredSet } from "../desired/desired.ts";
import type { ClusterIdentity } from "../model/cluster.ts";
import type { Desired, Scope } from "../model/desired.ts";
import { canonicalJson, shortDigest, TAG_BYTES } from "../model/digest.ts";
import type { HookStates } from "../model/hooks.ts";
import { textAt, type Json, type JsonObject } from "../model/json.ts";
import type { Tenancy } from "../model/tenancy.ts";
import type { SecretMembers } from "../secrets/secret-members.ts";
import { renderSettingsHash, type ScopeSettings } from "../settings/digests.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { decodeHooks, encodeHooks, storedHooksSchema } from "./hook-states.ts";

/** What a sync must remember in order to stay cheap and to delete safely. It is saved in the parent. */
export interface SetRecord {
  /** Where all of this holds. Undefined for the agent's own cluster. */
  readonly cluster?: ClusterIdentity | undefined;
  /** The clusters that it deployed to before. Until a person approves, nothing is deleted there or here. */
  readonly left?: readonly LeftCluster[] | undefined;
  readonly scope: Scope;
  readonly ledger: Ledger;
  /** A digest of the drift settings under which the ledger's stamps were accepted. */
  readonly driftRules: string;
  readonly holds: Holds;
  /** Tags of terminating custom resources, and of the members that left Git with them and must outlast them. */
  readonly waiting: ReadonlySet<number>;
  /** The settings that decide what it covers, as they were at the last prune. */
  readonly scopeSettings: ScopeSettings | undefined;
  /** The last commit that was let in, for drift repair after a restart. */
  readonly enforcedCommit: string | undefined;
  /** How many objects the last applied commit had. */
  readonly memberCount: number;
  /** A digest of the files that it skipped. */
  readonly skipped: string;
  /** The API groups that may hold members which `scope` does not show, or `EVERY_GROUP`. */
  readonly unsearched: readonly string[];
  /** For `setpoint remove`, which runs when the settings are gone. */
  readonly protectKinds: readonly string[];
  readonly pruneLimit: string;
  readonly tenancy?: Tenancy | undefined;
  readonly hooks?: HookStates | undefined;
  /** Set while a Secret may hold delete hooks of the sync, so that no other has to look for one. */
  readonly hasDeleteHooks?: true | undefined;
  /** The hash tags of failed Jobs that have a TTL. */
  readonly failedJobs?: number[] | undefined;
  /** For ConfigMaps and Secrets that have left Git, by key: the workloads that used them. Either may be `ANY`. */
  readonly configUsers?: Readonly<Record<string, string[]>> | undefined;
  /** For objects that are being recreated, by key: what they take from their predecessors, encrypted. */
  readonly carried?: Readonly<Record<string, string>> | undefined;
  /** A digest of the rendering settings that were last let in. */
  readonly renderSettings?: string | undefined;
  /** Under `apply: manual`: a digest of the commit that was last let in, and of what its render has fetched. */
  readonly admitted?: string | undefined;
  readonly releases?: Releases | undefined;
  /** The Secrets that described the cluster to the last render that was let in. */
  readonly clusterSecrets?: string[] | undefined;
  readonly secretMembers?: SecretMembers;
  /** The name that it had when its charts were installed, if it has been renamed since. */
  readonly releaseName?: string | undefined;
  /**
   * Set in what 0.1.0 has stored. That read nothing beside an upstream chart, and its `path` may be the whole repository,
   * so what is found there waits for a person.
   */
  readonly withholdsBeside?: true | undefined;
  /** The Namespaces that may have some of its `namespaceMetadata`, each with a digest of what was applied. */
  readonly labelledNamespaces?: Readonly<Record<string, string>> | undefined;
  /** The next save removes this approval, so that it cannot match the same objects when they are held another time. */
  readonly usedApproval?: string | undefined;
}

export interface LeftCluster extends Pick<SetRecord, "cluster" | "scope" | "tenancy"> {
  /** The name that its members there are under, if the sync has been renamed since. */
  readonly sync?: string | undefined;
}

export const EVERY_GROUP = "*";
/** Stands in `configUsers` for the keys that were too many to save. */
export const ANY = "*";

const MOST_CHARS = { configUsers: 32 * 1024, text: 2000 };

const strings = z.array(z.string());
const tenancySchema = z.object({ serviceAccount: z.string().optional(), allowedNamespaces: strings.optional() });
const placeSchema = z.object({
  cluster: z.object({ name: z.string(), id: z.string() }).optional(),
  scope: z.object({ kinds: strings, namespaces: strings }),
  tenancy: tenancySchema.optional(),
});
const leftSchema = placeSchema.extend({ sync: z.string().optional() });
const storedSchema = placeSchema.extend({
  left: z.array(leftSchema).optional(),
  driftRules: z.string(),
  heldBecause: z.string(),
  coverage: z.record(z.string(), z.string()).optional(),
  rendered: z.string().optional(),
  memberCount: z.number(),
  skipped: z.string(),
  unsearched: strings,
  protectKinds: strings,
  pruneLimit: z.string(),
  hooks: storedHooksSchema.optional(),
  hasDeleteHooks: z.literal(true).optional(),
  /** Where 0.1.0 kept what is now in `binaryData`. */
  failedJobs: z.array(z.number()).optional(),
  configUsers: z.record(z.string(), strings).optional(),
  carried: z.record(z.string(), z.string()).optional(),
  recipe: z.string().optional(),
  admitted: z.string().optional(),
  releases: z.object({ names: strings, replaced: z.string().optional() }).optional(),
  clusterSecrets: strings.optional(),
  // It becomes an argument of helm.
  releaseName: z
    .string()
    .regex(/^[a-z0-9][a-z0-9-]*$/)
    .optional()
    .catch(undefined),
  labelledNamespaces: z.record(z.string(), z.string()).optional(),
  seal: z.string(),
  // These are outside the seal, which 0.1.0 has to be able to check.
  readsBeside: z.boolean().optional(),
  secretMembers: z.array(z.number()).optional(),
});

export function emptyRecord(): SetRecord {
  return {
    scope: { kinds: [], namespaces: [] },
    ledger: new Map(),
    driftRules: "",
    holds: { tags: new Set(), because: HELD_EARLIER },
    waiting: new Set(),
    scopeSettings: undefined,
    enforcedCommit: undefined,
    memberCount: 0,
    skipped: "",
    unsearched: [EVERY_GROUP],
    protectKinds: [],
    pruneLimit: "0%",
  };
}

export interface EncodedRecord {
  readonly json: JsonObject;
  readonly binaryData: Readonly<Record<"stamps" | "held" | "waiting" | "failedJobs", string | undefined>>;
}

/**
 * For a record with more stale members than can be saved. Whoever opens it searches the cluster and holds all that it
 * finds, as after the loss of the status.
 */
export function withoutStaleMembers(record: SetRecord): SetRecord {
  return { ...record, holds: { ...record.holds, tags: new Set() }, waiting: new Set(), unsearched: [EVERY_GROUP] };
}

export function encodeRecord(record: SetRecord): EncodedRecord {
  const {
    ledger,
    holds,
    waiting,
    failedJobs = [],
    unsearched,
    scopeSettings,
    renderSettings,
    enforcedCommit,
    usedApproval: _,
    scope,
    tenancy,
    withholdsBeside,
    secretMembers,
    ...plain
  } = record;
  const binaryData = {
    stamps: pack([...ledger].flat(), [TAG_BYTES, STAMP_BYTES]),
    held: pack([...holds.tags], [TAG_BYTES]),
    waiting: pack([...waiting], [TAG_BYTES]),
    failedJobs: pack(failedJobs, [TAG_BYTES]),
  };
  const json = {
    ...plain,
    coverage: scopeSettings,
    recipe: renderSettings,
    rendered: enforcedCommit,
    ...placeSchema.parse({ scope, tenancy }),
    left: plain.left?.map((it) => leftSchema.parse(it)),
    unsearched: [...unsearched],
    protectKinds: [...plain.protectKinds],
    hooks: plain.hooks && encodeHooks(plain.hooks),
    configUsers: plain.configUsers && (isFew(plain.configUsers) ? plain.configUsers : { [ANY]: [ANY] }),
    releases: plain.releases && { ...plain.releases },
    heldBecause: holds.because.slice(0, MOST_CHARS.text),
  };
  const unsealed = { ...(!withholdsBeside && { readsBeside: true }), secretMembers: secretMembers?.slice() };
  return { json: { ...json, seal: sealOf(json, binaryData), ...unsealed }, binaryData };
}

function isFew(configUsers: NonNullable<SetRecord["configUsers"]>): boolean {
  return sumBy(Object.entries(configUsers).flat(2), (key) => key.length) <= MOST_CHARS.configUsers;
}

/** Undefined if any part is missing or was edited. */
export function decodeRecord(json: Json | undefined, binary: JsonObject): SetRecord | undefined {
  const stored = storedSchema.safeParse(json);
  if (!stored.success) return undefined;
  const { seal, readsBeside, secretMembers, ...sealed } = stored.data;
  const binaryData = {
    stamps: textAt(binary, "stamps"),
    held: textAt(binary, "held"),
    waiting: textAt(binary, "waiting"),
    failedJobs: textAt(binary, "failedJobs"),
  };
  if (seal !== sealOf(sealed, binaryData)) return undefined;
  const { heldBecause, coverage, recipe, rendered, ...plain } = sealed;
  return {
    ...plain,
    ...(!readsBeside && { withholdsBeside: true }),
    secretMembers,
    scopeSettings: coverage,
    renderSettings: recipe,
    enforcedCommit: rendered,
    hooks: plain.hooks && decodeHooks(plain.hooks),
    failedJobs: plain.failedJobs ?? unpack(binaryData.failedJobs, TAG_BYTES, readTag),
    ledger: new Map(
      unpack(binaryData.stamps, TAG_BYTES + STAMP_BYTES, (row) => [
        readTag(row),
        row.readUIntBE(TAG_BYTES, STAMP_BYTES),
      ]),
    ),
    holds: { tags: new Set(unpack(binaryData.held, TAG_BYTES, readTag)), because: heldBecause },
    waiting: new Set(unpack(binaryData.waiting, TAG_BYTES, readTag)),
  };
}

function sealOf(json: object, binaryData: EncodedRecord["binaryData"]): string {
  return shortDigest(canonicalJson([json, binaryData]));
}

function pack(numbers: readonly number[], widths: readonly number[]): string | undefined {
  const bytes = Buffer.alloc(numbers.length * TAG_BYTES);
  const end = numbers.reduce(
    (offset, it, index) => bytes.writeUIntBE(it, offset, widths[index % widths.length] ?? 0),
    0,
  );
  return bytes.toString("base64", 0, end) || undefined;
}

function unpack<T>(text: string | undefined, width: number, read: (row: Buffer) => T): T[] {
  const bytes = Buffer.from(text ?? "", "base64");
  return Array.from({ length: bytes.length / width }, (_, index) => read(bytes.subarray(index * width)));
}

function readTag(row: Buffer): number {
  return row.readUIntBE(0, TAG_BYTES);
}

/** For each desired hash that has been applied, the stamp of the object when it was last known to match. */
export type Ledger = Map<number, number>;

export interface Holds {
  /** Tags of the stale members that need approval, whatever later commits do. */
  readonly tags: ReadonlySet<number>;
  /** The last reason that held a whole commit's prunes. */
  readonly because: string;
}

export const HELD_EARLIER = "it was held earlier, and has not been approved";

/** The names of a commit's Helm releases. */
export interface Releases {
  readonly names: string[];
  /** A reason for suspicion that no prune has yet turned into holds. */
  readonly replaced?: string | undefined;
}

/** Forgets every version of an object but the one that is desired, and the one that is kept up until its turn. */
export function trimLedger(ledger: Ledger, desired: DesiredSet, kept: ReadonlyMap<string, Desired | undefined>): void {
  const hashTags = new Set([...desired.values(), ...kept.values()].map((it) => it?.hashTag));
  for (const tag of ledger.keys()) if (!hashTags.has(tag)) ledger.delete(tag);
}

/** A new chart version or new values in the settings are as much a release as a commit is. */
export function hasNewRenderSettings(settings: SyncSettings, { renderSettings }: SetRecord): boolean {
  return renderSettings !== undefined && renderSettings !== renderSettingsHash(settings);
}
