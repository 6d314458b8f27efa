// What a sync may read and apply, whatever its account could. The syncs that it declares are held to the same.

import { globMatcher } from "./glob.ts";
import { formatRef, type ObjectRef } from "./identity.ts";
import { normalUrl } from "./repo-url.ts";

/** Each text is a glob, which a leading `!` turns round. What is left out matches anything. */
export interface ObjectPattern {
  readonly scope?: "cluster" | "namespaced" | undefined;
  readonly group?: string | undefined;
  readonly kind?: string | undefined;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

export interface SyncLimit {
  /** Says in messages who has set it. */
  readonly name: string;
  /** Globs of addresses, of which one must match. As in Argo CD, one that starts with `!` forbids its matches and lets in all else. */
  readonly repos?: readonly string[] | undefined;
  /** Globs of the names or servers of clusters, read as `repos` is. */
  readonly clusters?: readonly string[] | undefined;
  readonly allow?: readonly ObjectPattern[] | undefined;
  readonly deny?: readonly ObjectPattern[] | undefined;
}

/** Here `*` stands for any text, also an empty one or one with slashes. */
export function matchesText(glob: string, text: string): boolean {
  const flat = (it: string): string => `_${it.replaceAll("/", "\u{E000}").replaceAll(/\*+/g, "*")}`;
  return globMatcher([flat(glob)])(flat(text));
}

export function matchesNegatable(glob: string, text: string): boolean {
  return glob.startsWith("!") ? !matchesText(glob.slice(1), text) : matchesText(glob, text);
}

function matches({ scope, ...globs }: ObjectPattern, ref: ObjectRef): boolean {
  if (scope && (scope === "cluster") !== (ref.namespace === "")) return false;
  const keys = ["group", "kind", "namespace", "name"] as const;
  return keys.every((key) => globs[key] === undefined || matchesNegatable(globs[key], ref[key]));
}

/** A sentence, if one of the limits forbids the object. */
export function whyForbidden(limits: readonly SyncLimit[], ref: ObjectRef): string | undefined {
  const isListed = (patterns: readonly ObjectPattern[]): boolean => patterns.some((it) => matches(it, ref));
  const broken = limits.find(({ allow, deny = [] }) => (allow && !isListed(allow)) || isListed(deny));
  return broken && `${formatRef(ref)} is not permitted by ${broken.name}.`;
}

/** The first limit that permits no object at all in the namespace, which a sync may then neither create nor label. */
export function limitOnNamespace(limits: readonly SyncLimit[], name: string): SyncLimit | undefined {
  const reaches = ({ scope, namespace = "*" }: ObjectPattern): boolean =>
    scope !== "cluster" && matchesNegatable(namespace, name);
  const coversAll = (it: ObjectPattern): boolean =>
    reaches(it) && [it.group, it.kind, it.name].every((glob = "*") => glob === "*");
  return limits.find(({ allow, deny = [] }) => (allow && !allow.some(reaches)) || deny.some(coversAll));
}

/** The first limit that forbids deploying to the cluster, which goes by any of these names. */
export function limitOnCluster(limits: readonly SyncLimit[], names: readonly string[]): SyncLimit | undefined {
  const isMatch = (glob: string): boolean => names.some((it) => matchesText(glob, it));
  return limits.find(({ clusters }) => {
    const denials = clusters?.filter((it) => it.startsWith("!")) ?? [];
    return denials.length > 0 ? denials.some((it) => isMatch(it.slice(1))) : clusters?.some(isMatch) === false;
  });
}

/** `*` stops at a slash and `**` does not, but a `*` on its own is every address. */
function matchesRepo(glob: string, url: string): boolean {
  const parts = normalUrl(glob).split("**");
  const pattern = parts.length > 1 ? parts.join("{*,*/**/*}") : normalUrl(glob);
  const flat = (it: string): string => it.replace("://", ":").replace(/\/+$/, "");
  return glob === "*" || (glob !== "" && globMatcher([flat(pattern)], { dot: true })(flat(normalUrl(url))));
}

/** The first limit that forbids reading from the address. */
export function limitOnRepo(limits: readonly SyncLimit[], url: string): SyncLimit | undefined {
  // A server would resolve these to another repository than the one that was compared.
  const climbs = /(^|[/\\])(\.|%2e){2}([/\\]|$)/i.test(url);
  return limits.find(({ repos }) => {
    if (!repos) return false;
    const denials = repos.filter((it) => it.startsWith("!"));
    const isDenied = denials.some((it) => matchesRepo(it.slice(1), url));
    return climbs || isDenied || (denials.length === 0 && !repos.some((it) => matchesRepo(it, url)));
  });
}
