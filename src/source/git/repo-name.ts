import { unescape } from "node:querystring";
import { attempt, isEqual } from "es-toolkit";
import { isOci } from "../../model/source.ts";
import { parseOci } from "../oci/address.ts";
import { parseAddress, type RepoAddress } from "./url.ts";

export interface RepoName {
  /** With no port, since HTTPS and SSH have one each. */
  readonly host: string;
  /** With no slash at either end and no `.git`. */
  readonly path: string;
}

/** Forges that serve one repository under several hosts or paths, and the form that each stands for. */
const ALIASES: readonly (readonly [RegExp, string])[] = [
  [/^(?:ssh|altssh|www)\.(github\.com|gitlab\.com|bitbucket\.org)\//, "$1/"],
  [/^(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com\/v3\/([^/]+\/[^/]+)\//, "dev.azure.com/$1/_git/"],
  [/^([\w-]+)\.visualstudio\.com\/(?:DefaultCollection\/)?/i, "dev.azure.com/$1/"],
  // Azure DevOps leaves out a project that has its repository's name.
  [/^(dev\.azure\.com\/[^/]+)\/_git\/([^/]+)$/, "$1/$2/_git/$2"],
];

/** What the HTTPS and SSH addresses of one repository have in common. Undefined for a local or unusable one. */
export function repoNameOf(url: string): RepoName | undefined {
  const [, address] = attempt(() => parseAddress(url));
  return address && address.kind !== "local" ? nameOf(address) : undefined;
}

/** The repository's path on the server, if it is on that one's host. */
export function projectOn(serverUrl: string, repoUrl: string): string | undefined {
  const [repo, server] = [repoNameOf(repoUrl), repoNameOf(serverUrl)];
  if (!repo || repo.host !== server?.host) return undefined;
  // A server below a path has it in its HTTPS addresses, and not in its SSH ones.
  const project = repo.path.startsWith(`${server.path}/`) ? repo.path.slice(server.path.length + 1) : repo.path;
  return project.split("/").includes("..") ? undefined : project;
}

/** Whether two addresses name one repository, however each is spelt, and by whichever protocol and user. */
export function isSameRepository(a: string, b: string): boolean {
  if (a === b) return true;
  if (isOci(a) || isOci(b)) return attempt(() => isEqual(parseOci(a), parseOci(b)))[1] === true;
  const [one, other] = [a, b].map((url) => attempt(() => parseAddress(url))[1]);
  if (!one || !other || keyOf(one) !== keyOf(other)) return false;
  // One host can run two servers. Only within one protocol does the port tell them apart.
  return one.kind !== other.kind || serverPortOf(one) === serverPortOf(other);
}

function nameOf(address: Exclude<RepoAddress, { kind: "local" }>): RepoName {
  const { hostname, pathname } =
    address.kind === "http" ? new URL(address.url) : { hostname: address.host, pathname: address.path };
  const written = withoutSuffix([hostname.replaceAll(/[[\]]/g, ""), ...pathname.split("/").filter(Boolean)].join("/"));
  const [host = "", ...path] = ALIASES.reduce((name, [from, to]) => name.replace(from, to), written).split("/");
  return { host, path: path.join("/") };
}

function withoutSuffix(path: string): string {
  return path.replace(/\/?\.git$/, "");
}

/** Forges ignore case, and Bitbucket Data Center has `scm/` before the path over HTTPS alone. */
function keyOf(address: RepoAddress): string {
  if (address.kind === "local") return withoutSuffix(address.url);
  const { host, path } = nameOf(address);
  return `${host}/${unescape(path).replace(/^scm\//, "")}`.toLowerCase();
}

/** Empty for the ports on which a host's main server answers. */
function serverPortOf(address: RepoAddress): string {
  if (address.kind === "http") return new URL(address.url).port;
  return address.kind === "ssh" && ![22, 443].includes(address.port) ? String(address.port) : "";
}
