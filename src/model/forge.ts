// The addresses of commits on the web sites of Git servers.

import { commitOf, partsOf } from "./source-id.ts";

export const FORGE_TYPES = ["github", "gitlab", "bitbucket", "gitea", "forgejo", "azure"] as const;
export type ForgeType = (typeof FORGE_TYPES)[number];

/** One repository's page. A newer version may have saved a type that this one does not know. */
export interface Forge {
  readonly type: string;
  readonly url: string;
}

/** By the name of each part of a sync's commit ids. Its own repository has the empty name. */
export type Forges = Readonly<Record<string, Forge>>;

interface Paths {
  readonly commit: string;
  readonly compare: (from: string, to: string) => string;
}

const LIKE_GITHUB: Paths = { commit: "commit", compare: (from, to) => `compare/${from}...${to}` };
const PATHS = new Map<string, Paths>(
  Object.entries({
    github: LIKE_GITHUB,
    gitea: LIKE_GITHUB,
    forgejo: LIKE_GITHUB,
    gitlab: { commit: "-/commit", compare: (from, to) => `-/compare/${from}...${to}` },
    bitbucket: { commit: "commits", compare: (from, to) => `branches/compare/${to}%0D${from}` },
    azure: { commit: "commit", compare: (from, to) => `branchCompare?baseVersion=GC${from}&targetVersion=GC${to}` },
  } satisfies Record<ForgeType, Paths>),
);

/** One repository's or chart's share of a commit id. */
export interface LinkedPart {
  readonly name: string;
  readonly id: string;
  readonly url: string | undefined;
}

export function linkedParts(id: string, forges: Forges | undefined): LinkedPart[] {
  return allParts(id).map(([name, part]) => ({
    name,
    id: part,
    url: urlOn(forges?.[name], [part], ({ commit }) => `${commit}/${part}`),
  }));
}

/** One for each repository that has moved. A forge lists what `newer` adds, so the order matters. */
export function compareUrls(older: string, newer: string, forges: Forges | undefined): string[] {
  const before = new Map(allParts(older));
  return allParts(newer).flatMap(([name, to]) => {
    const from = before.get(name) ?? to;
    return (from !== to && urlOn(forges?.[name], [from, to], ({ compare }) => compare(from, to))) || [];
  });
}

function allParts(id: string): [name: string, id: string][] {
  return [["", commitOf(id)], ...partsOf(id)];
}

/** Whoever may edit a status can write any address into it, so only a plain one of the web counts. */
function urlOn(forge: Forge | undefined, ids: readonly string[], pathOf: (paths: Paths) => string): string | undefined {
  const paths = forge && PATHS.get(forge.type);
  const isSound = paths && /^https?:\/\/[^\s@?#\\]+$/.test(forge.url) && ids.every((id) => /^[\da-f]{40}$/.test(id));
  return isSound ? `${forge.url}/${pathOf(paths)}` : undefined;
}
