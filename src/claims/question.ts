import { z } from "zod";
import type { ConfigNeed, Doubt } from "../model/hold.ts";
import { keyOf, type ObjectRef } from "../model/identity.ts";
import type { PruneFacts } from "../prune/plan.ts";
import { isSameRepository } from "../source/git/repo-name.ts";
import type { SourceSettings } from "../source/source.ts";
import type { Declaration } from "./declaration.ts";

const objectRef = z.object({ group: z.string(), kind: z.string(), namespace: z.string(), name: z.string() });
/** A CRD comes with the kind that it `defines`. */
const staleObject = objectRef.extend({ defines: z.string().optional() });
/** The commit that a pass works from. */
const basisSchema = z.object({ repo: z.string(), ref: z.string().optional(), commitId: z.string() });

/** What one sync needs to know of the others. Shards pass it on as JSON. */
export const questionSchema = z.union([
  /** Does any have a claim on these stale members? */
  z.object({
    type: z.literal("prune"),
    asker: z.string(),
    objects: z.array(staleObject).readonly(),
    /** Where they are, if not in the agent's own cluster. */
    cluster: z.object({ name: z.string(), id: z.string() }).optional(),
    basis: basisSchema.optional(),
    /** The asker's repository, and the account that it acts as. */
    repo: z.string(),
    serviceAccount: z.string().optional(),
    /** Set when an earlier answer is only brought up to date, which does not wait for syncs that are slow to render. */
    isFollowUp: z.boolean().optional(),
  }),
  /** Might one that cannot be read be this sync under a new name? */
  z.object({ type: z.literal("retire"), asker: z.string() }),
  /** Which of its members does this one still want? */
  z.object({ type: z.literal("take"), owner: z.string() }),
]);

const claimOn = z.object({ key: z.string(), sync: z.string() });

/** What a sync says of the object with this key. */
export const claimSchema = z.union([
  claimOn.extend({ code: z.literal("Declares") }),
  claimOn.extend({ code: z.literal("MayDeclare"), why: z.custom<Doubt>((it) => typeof it === "string") }),
  /** It is the definition of a sync that cannot be read. */
  claimOn.extend({ code: z.literal("IsDefinedBy") }),
  /** It is a Namespace or CRD, and would take this object along, or some member, of a sync that stays or is being removed. */
  claimOn.extend({ code: z.enum(["Uses", "UsesUntilRemoved"]), object: objectRef.optional() }),
  /** It is a ConfigMap or Secret, which this workload needs or this custom resource makes. */
  claimOn.extend({ code: z.enum(["Needs", "Makes"]), object: objectRef }),
  /** With no key: others may take the members that it does not declare, or it may be the sync that is retired. */
  claimOn.extend({ code: z.enum(["LetsGo", "MaySucceed"]) }),
]);

export type Question = z.infer<typeof questionSchema>;
export type PruneQuestion = Extract<Question, { type: "prune" }>;
export type StaleObject = z.infer<typeof staleObject>;
export type Basis = z.infer<typeof basisSchema>;
export type Claim = z.infer<typeof claimSchema>;

/** How old the listings of Git may be that an answer rests on, by `performance.now()`. */
export interface Freshness {
  readonly notBeforeMs: number;
  /** When the basis became known. Any other ref may have gained the object just before. */
  readonly heardMs: number;
}

/** The claims as the guards take them. Of two on one object, the first counts. */
export function factsOf(
  claims: readonly Claim[],
  objects: readonly StaleObject[],
  asker: string,
): Pick<PruneFacts, "declaredBy" | "inDoubt" | "usedBy" | "usedUntilRemoved" | "needs" | "defines"> {
  const byKey = <T>(valueOf: (claim: Claim) => T | false): Map<string, T> =>
    new Map(
      claims.toReversed().flatMap((claim) => {
        const value = valueOf(claim);
        return value === false ? [] : [[claim.key, value] as const];
      }),
    );
  // Dropping such a definition ends the doubt, which would otherwise keep it from being dropped.
  const doubted = byKey((it) => it.code === "IsDefinedBy");
  const makers = byKey((it) => it.code === "Makes" && it.object);
  const needOf = (key: string, sync: string, user: ObjectRef): ConfigNeed => ({
    user,
    sync: sync === asker ? undefined : sync,
    maker: makers.get(key),
  });
  return {
    declaredBy: byKey((it) => it.code === "Declares" && it.sync),
    inDoubt: byKey((it) => it.code === "MayDeclare" && !doubted.has(it.key) && { sync: it.sync, why: it.why }),
    usedBy: byKey((it) => it.code === "Uses" && { sync: it.sync, object: it.object }),
    usedUntilRemoved: byKey((it) => it.code === "UsesUntilRemoved" && it.sync),
    needs: byKey((it) => it.code === "Needs" && needOf(it.key, it.sync, it.object)),
    defines: definedKinds(objects),
  };
}

/** For each CRD, by key. */
export function definedKinds(objects: readonly StaleObject[]): Map<string, string> {
  return new Map(objects.flatMap((it) => (it.defines === undefined ? [] : [[keyOf(it), it.defines]])));
}

/** Only its identity: a claim may be sent to another shard. */
export function refOf({ group, kind, namespace, name }: ObjectRef): ObjectRef {
  return { group, kind, namespace, name };
}

/** What a question needs of the ref with these settings. */
export interface Want {
  readonly notBeforeMs: number;
  /** The asker's commit, if that is of this very ref. It need not be the newest. */
  readonly commitId: string | undefined;
}

export function wantOf({ repo, ref }: SourceSettings, basis: Basis | undefined, freshness: Freshness): Want {
  const { notBeforeMs } = freshness;
  if (basis && ref === basis.ref && isSameRepository(repo, basis.repo))
    return { notBeforeMs, commitId: basis.commitId };
  // Guard: another ref is listed no earlier than the pruning commit was heard of.
  const heardMs = freshness.heardMs;
  return { notBeforeMs: Math.max(notBeforeMs, heardMs), commitId: undefined };
}

export interface Asking {
  readonly freshness: Freshness;
  readonly own?: Declaration;
  /** Holds the words for who has yet to answer. */
  readonly pending?: Set<string>;
  readonly signal: AbortSignal;
}
