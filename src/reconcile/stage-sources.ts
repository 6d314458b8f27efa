// A commit of one stage, in the terms of another.

import { bare } from "../render/helm/metadata.ts";
import { commitOf, isChartRepo, partsOf, withParts } from "../model/source-id.ts";
import { isSameRepository, repoNameOf } from "../source/git/repo-name.ts";
import { displayUrl } from "../source/git/url.ts";
import type { Parts } from "../source/parts.ts";
import type { Followed } from "../state/proof.ts";

/** What a sync follows, with no credentials. A chart has one address, whether it is the sync's own part or not. */
export function sourcesOf(parts: Parts): Followed[] {
  return parts.map(({ name, repo, ref }) => ({
    name,
    repo: displayUrl(isChartRepo(repo) ? bare(repo.replace(/^helm\+/, "")) : repo),
    ref,
  }));
}

function plain(ref = "HEAD"): string {
  return ref.replace(/^refs\/(heads|tags)\//, "");
}

export function isSameRef(one: string | undefined, other: string | undefined): boolean {
  return plain(one) === plain(other);
}

/** The parts of a commit id, by a key that is the same for all who follow one ref of one repository. */
export type Tips = Readonly<Record<string, string>>;

export function keyOfSource({ repo, ref }: Omit<Followed, "name">): string {
  const { host, path } = repoNameOf(repo) ?? { host: "", path: repo };
  return `${host}/${path.toLowerCase()} ${plain(ref)}`;
}

export function tipsOf(id: string, sources: readonly Followed[]): Tips {
  return Object.fromEntries(sources.map((it) => [keyOfSource(it), partIn(id, it.name) ?? ""]));
}

/** The part of the other stage that reads the same repository. One with the same ref, or else name, comes first. */
export function counterpart(own: Followed, theirs: readonly Followed[]): Followed | undefined {
  const alike = theirs.filter(({ repo }) => isSameRepository(repo, own.repo));
  return alike.find(({ ref }) => isSameRef(ref, own.ref)) ?? alike.find(({ name }) => name === own.name) ?? alike[0];
}

export function partIn(id: string, name: string): string | undefined {
  return name === "" ? commitOf(id) : partsOf(id).get(name);
}

export interface Follower {
  readonly sources: readonly Followed[];
  readonly head: string;
  /** Further ids that its own refs have named. */
  readonly named: readonly string[];
  /** The ref that is known to be the remote's HEAD of its own repository. */
  readonly defaultRef?: string | undefined;
}

/**
 * Gives the follower's id for a commit of a stage with these sources. A part that only the follower has is at its newest.
 * Where the two follow different refs, a commit counts only if the follower's own ref has named it too.
 */
export function translator(follower: Follower, theirs: readonly Followed[]): (id: string) => string | undefined {
  const { sources, head, named, defaultRef } = follower;
  const pairs = sources.map((own) => {
    const other = counterpart(own, theirs);
    const spelled = (ref: string | undefined): string | undefined => (own.name === "" ? (ref ?? defaultRef) : ref);
    return { name: own.name, other, isAlike: isSameRef(spelled(own.ref), spelled(other?.ref)) };
  });
  if (!pairs[0]?.other) return () => undefined;
  return (id) => {
    const parts = pairs.flatMap(({ name, other, isAlike }) => {
      const part = partIn(other ? id : head, other?.name ?? name);
      const isOwn = isAlike || [head, ...named].some((it) => partIn(it, name) === part);
      return part !== undefined && isOwn ? [[name, part] as const] : [];
    });
    const [first, ...rest] = parts;
    return first && parts.length === pairs.length ? withParts(first[1], rest) : undefined;
  };
}
