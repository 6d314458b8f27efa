import { attempt } from "es-toolkit";
import type { Forge, ForgeType } from "../../model/forge.ts";
import { projectOn, repoNameOf } from "./repo-name.ts";
import { parseAddress } from "./url.ts";

/** A Git server's web site. */
export interface ForgeServer {
  readonly type: ForgeType;
  readonly url: string;
}

const PUBLIC: readonly ForgeServer[] = [
  { type: "github", url: "https://github.com" },
  { type: "gitlab", url: "https://gitlab.com" },
  { type: "bitbucket", url: "https://bitbucket.org" },
  { type: "forgejo", url: "https://codeberg.org" },
  { type: "gitea", url: "https://gitea.com" },
  { type: "azure", url: "https://dev.azure.com" },
];

/** The repository's page, if it is on a public forge or one of the `known` ones. A host's name is no proof of its type. */
export function forgeOf(repo: string, known: readonly ForgeServer[] = []): Forge | undefined {
  const [, address] = attempt(() => parseAddress(repo));
  if (!address) return undefined;
  for (const { type, url } of [...known, ...PUBLIC]) {
    const [project, site] = [projectOn(url, repo), URL.parse(url)];
    if (!project || !site) continue;
    // One host can run two servers, on two ports or below two paths.
    const { path = "" } = repoNameOf(url) ?? {};
    const isElsewhere =
      address.kind === "http" &&
      (new URL(address.url).port !== site.port || !`${repoNameOf(repo)?.path}/`.startsWith(path && `${path}/`));
    if (isElsewhere) continue;
    const steps = project.split("/").map((it) => encodeURIComponent(attempt(() => decodeURIComponent(it))[1] ?? it));
    return { type, url: [site.origin, path, ...steps].filter(Boolean).join("/") };
  }
  return undefined;
}
