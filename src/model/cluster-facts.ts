/** A declared cluster, with nothing of its credentials. */
export interface ClusterFacts {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
  /** Whether it is the one that the agent runs in. */
  readonly isOwn: boolean;
  /** What Argo CD's objects call it, and the project that it belongs to. */
  readonly server?: string | undefined;
  readonly project?: string | undefined;
  /** The namespace of the Secret that declares another cluster. */
  readonly foundIn?: string | undefined;
  /** Set if Argo CD's Secret opens only a part of it. */
  readonly only?: { readonly namespaces: readonly string[]; readonly clusterResources: boolean } | undefined;
}

export interface ClusterListing {
  readonly all: readonly ClusterFacts[];
  /** Why the Secrets could not be listed. There may then be more. */
  readonly unread?: string | undefined;
  /** Set by a review that goes on regardless, and takes any cluster that an object names to be declared. */
  readonly assumesRest?: boolean | undefined;
}

/** In these, tools repeat the whole Secret that they have applied. */
const REPEATS_SECRET = /last-applied|\/(original|applied)$/;

export function harmlessAnnotations(all: Readonly<Record<string, string>>): Record<string, string> {
  return Object.fromEntries(Object.entries(all).filter(([key]) => !REPEATS_SECRET.test(key)));
}
