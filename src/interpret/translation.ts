import type { ClusterListing } from "../model/cluster-facts.ts";
import type { ObjectRef } from "../model/identity.ts";
import type { Copy, Unsupported } from "../model/interpreted.ts";
import type { Json, JsonObject } from "../model/json.ts";
import type { SyncSettings } from "../settings/schema.ts";

/** What a translation may know beside its own object. A tenant's object sees only the agent's and that tenant's. */
export interface Surroundings {
  readonly root: SyncSettings;
  readonly find: (ref: ObjectRef) => Copy | undefined;
  /** `kind` is written as `Kind.group`. */
  readonly all: (kind: string) => readonly Copy[];
  /** Asks about the declared clusters. The object is translated again only when the answer changes. */
  readonly ofClusters: <Answer>(question: (listing: ClusterListing) => Answer) => Answer;
}

export interface Translation {
  /** As a person would write it in `syncs`, less the name. Undefined if it cannot be told, as without its source. */
  readonly entry?: JsonObject | undefined;
  /** Whether it reads the root's repository, with the root's credentials. `entry` then has no `repo`, and may have a `ref`. */
  readonly usesRootSource?: boolean;
  /** Its own, and those of the objects that it refers to. */
  readonly unsupported: readonly Unsupported[];
  /** Sentences on what its own tool would refuse too. */
  readonly mistakes?: readonly string[];
  /** The objects that it refers to, and that nothing has declared yet. */
  readonly missing?: readonly ObjectRef[];
  /** Set if its cluster is not declared: a sentence on that. It can then take no object from any sync. */
  readonly lacksCluster?: string;
  /** What else limits may call the entry's `cluster`. */
  readonly clusterAliases?: readonly string[];
  /** The setting, for when there is no `entry` to have it. */
  readonly onRemoval?: Json | undefined;
}

/** A pure function from an object that declares a sync to that sync's settings. */
export type Translate = (copy: Copy, around: Surroundings) => Translation;
