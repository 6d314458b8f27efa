import { groupBy, isEqual, memoize, sortBy } from "es-toolkit";
import * as z from "zod";
import { declaredBy } from "../interpret/declared.ts";
import { rightsBelow, rightsOf, type Rights } from "../interpret/rights.ts";
import type { Surroundings } from "../interpret/translation.ts";
import { nameOf } from "../kube/api.ts";
import type { ClusterListing } from "../model/cluster-facts.ts";
import { keyOf, kindId } from "../model/identity.ts";
import { copyNameOf, declaresSync, isCopy, TOOLS, type Copy } from "../model/interpreted.ts";
import { isObject, parseJson, textAt, type JsonObject } from "../model/json.ts";
import { DEFINITION_KEY, WRITTEN_AS } from "../model/tenancy.ts";
import type { Settings, SyncSettings } from "../settings/schema.ts";
import { limit } from "../settings/tenancy.ts";
import type { Candidate } from "./provider.ts";

const objectRef = z.object({ group: z.string(), kind: z.string(), namespace: z.string(), name: z.string() });

const stored = z.object({
  tool: z.enum(TOOLS),
  ref: objectRef,
  object: z.custom<JsonObject>(isObject),
  parent: z.string(),
  root: z.string(),
  above: z.array(objectRef),
  writer: z
    .looseObject({ serviceAccount: z.string(), allowedNamespaces: z.array(z.string()) })
    .partial()
    .optional(),
  limits: z.array(limit).optional(),
  isRoot: z.boolean().optional(),
  hasHidden: z.boolean().optional(),
});

const COPIES = new WeakMap<JsonObject, Copy | undefined>();

export function holdsCopy(configMap: JsonObject): boolean {
  return isCopy({ kind: "ConfigMap", name: nameOf(configMap) });
}

/** Undefined for one that has been tampered with, which its sync repairs as drift. */
export function copyIn(configMap: JsonObject): Copy | undefined {
  if (COPIES.has(configMap)) return COPIES.get(configMap);
  const { data } = stored.safeParse(parseJson(textAt(configMap, "data", DEFINITION_KEY) ?? ""));
  // The agent writes every copy itself, so one that an account has signed is none.
  const isOurs = textAt(configMap, "metadata", "annotations", WRITTEN_AS) === undefined;
  COPIES.set(configMap, data && isOurs && copyNameOf(data.ref) === nameOf(configMap) ? data : undefined);
  return COPIES.get(configMap);
}

export interface WithClusters extends Settings {
  /** Set if Argo CD's objects are interpreted. */
  readonly clusterListing?: ClusterListing | undefined;
}

const NO_CLUSTERS: ClusterListing = { all: [] };

/** A candidate, with all that it was made from. */
interface Known {
  readonly file: Settings;
  readonly root: SyncSettings;
  readonly rights: Rights;
  /** Each says whether a question that the translation asked still has the same answer. */
  readonly checks: readonly ((around: Surroundings) => boolean)[];
  readonly candidate: Candidate;
}

const KNOWN = new WeakMap<Copy, Known>();

/**
 * The syncs that these ConfigMaps declare. A copy counts only while its root is among `syncs` and interprets its tool.
 * It is translated again only if it, or something that it refers to, has changed. `only` has the keys of the
 * objects to translate, if not all.
 */
export function candidatesOfCopies(
  configMaps: readonly JsonObject[],
  syncs: (name: string) => SyncSettings | undefined,
  file: WithClusters,
  only?: readonly string[],
  clusters = file.clusterListing ?? NO_CLUSTERS,
): Candidate[] {
  const inForce = configMaps.flatMap((configMap) => {
    const copy = copyIn(configMap);
    const root = copy && syncs(copy.root);
    return copy && root?.interpret?.includes(copy.tool) ? [{ configMap, copy, root }] : [];
  });
  const copies = inForce.map(({ copy }) => copy);
  const byKey = new Map(copies.map((it) => [keyOf(it.ref), it]));
  const byKind = groupBy(copies, ({ ref }) => kindId(ref));
  const viewOf = memoize((account: string | undefined): Omit<Surroundings, "root"> => {
    // Guard: a tenant's object cannot refer to another tenant's.
    const isSeen = ({ writer }: Copy): boolean => !account || (writer?.serviceAccount ?? account) === account;
    return {
      find: (ref) => [byKey.get(keyOf(ref))].find((it) => it && isSeen(it)),
      all: memoize((kind: string) => byKind[kind]?.filter(isSeen) ?? []),
      ofClusters: (question) => question(clusters),
    };
  });

  const declaring = inForce.filter(
    ({ copy }) => declaresSync(copy.ref) && !copy.isRoot && (only?.includes(keyOf(copy.ref)) ?? true),
  );
  const handedDown = new Map<string, Rights>();
  // A parent comes before its children.
  return sortBy(declaring, [({ copy }) => copy.above.length]).map(({ configMap, copy, root }) => {
    const rights = rightsOf(copy, copy.parent === copy.root ? rightsBelow(root) : handedDown.get(copy.parent));
    const around = { ...viewOf(copy.writer?.serviceAccount), root };
    let known = KNOWN.get(copy);
    const isCurrent = known?.file === file && known.root === root && isEqual(known.rights, rights);
    if (!known || !isCurrent || !known.checks.every((it) => it(around))) {
      const { recording, checks } = recorded(around);
      const origin = { type: "definition", name: nameOf(configMap) } as const;
      const candidate = { ...declaredBy(copy, recording, file, rights), origin, configMap };
      KNOWN.set(copy, (known = { file, root, rights, checks, candidate }));
    }
    const { candidate } = known;
    if ("settings" in candidate) handedDown.set(candidate.settings.name, rightsBelow(candidate.settings));
    else if (candidate.name) handedDown.set(candidate.name, { ...rights, tenancy: undefined });
    return candidate;
  });
}

function recorded({ root, find, all, ofClusters }: Surroundings): { recording: Surroundings; checks: Known["checks"] } {
  const checks: Known["checks"][number][] = [];
  const recording: Surroundings = {
    root,
    find: (ref) => {
      const found = find(ref);
      checks.push((later) => later.find(ref) === found);
      return found;
    },
    all: (kind) => {
      const found = all(kind);
      checks.push(
        (later) => later.all(kind).length === found.length && later.all(kind).every((it, at) => it === found[at]),
      );
      return found;
    },
    ofClusters: (question) => {
      const answer = ofClusters(question);
      checks.push((later) => isEqual(later.ofClusters(question), answer));
      return answer;
    },
  };
  return { recording, checks };
}
