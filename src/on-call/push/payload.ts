import type { IncomingHttpHeaders } from "node:http";
import { repoNameOf, type RepoName } from "../../git/repo-name.ts";
import { isObject, parseJson, textAt, valueAt, type Json } from "../../model/json.ts";
import { shortDigest } from "../../plan/digest.ts";

const EVENT_HEADERS = ["x-github-event", "x-gitea-event", "x-gitlab-event", "x-event-key"];
const MOVES_A_REF = new Set([
  "push",
  "create",
  "delete",
  "Push Hook",
  "Tag Push Hook",
  "repo:push",
  "repo:refs_changed",
  "mirror:repo_synchronized",
  "pr:merged",
]);
const ANY_HOST = "*";

export function isPush(headers: IncomingHttpHeaders): boolean {
  return EVENT_HEADERS.some((name) => MOVES_A_REF.has(String(headers[name])));
}

/** What a push may call the repository at this address. They are safe to show, and to use in an annotation. */
export function keysOfRepo(url: string): string[] {
  const name = repoNameOf(url);
  return name ? [name, { host: ANY_HOST, path: name.path.split("/").slice(-2).join("/") }].map(keyOf) : [];
}

/** The keys of the repository that a push names. Undefined if the body is no JSON object. */
export function keysIn(body: Buffer, aliases: Readonly<Record<string, string>>): string[] | undefined {
  const text = body.toString();
  // GitHub and Gitea can wrap the JSON in a form.
  const payload = parseJson(text.startsWith("payload=") ? (new URLSearchParams(text).get("payload") ?? "") : text);
  if (!isObject(payload)) return undefined;
  const names = urlsIn(payload).flatMap((url) => repoNameOf(url) ?? []);
  const aliased = names.flatMap(({ host, path }) =>
    Object.entries(aliases).flatMap(([from, to]) => (from.toLowerCase() === host ? [{ host: to, path }] : [])),
  );
  return [...new Set([...names, ...aliased, ...slugsIn(payload)].map(keyOf))];
}

/** Bitbucket Data Center promises no address, only the project's key and the slug, with which each of them ends. */
function slugsIn(payload: Json): RepoName[] {
  const repository = valueAt(payload, "repository") ?? valueAt(payload, "pullRequest", "toRef", "repository");
  const [project, slug] = [textAt(repository, "project", "key"), textAt(repository, "slug")];
  return project && slug ? [{ host: ANY_HOST, path: `${project}/${slug}` }] : [];
}

function urlsIn(payload: Json): string[] {
  return [
    ...["clone_url", "ssh_url", "html_url"].map((key) => textAt(payload, "repository", key)),
    ...["git_http_url", "git_ssh_url"].flatMap((key) =>
      ["project", "repository"].map((at) => textAt(payload, at, key)),
    ),
    textAt(payload, "repository", "links", "html", "href"),
  ].filter((url) => url !== undefined);
}

function keyOf({ host, path }: RepoName): string {
  return shortDigest(`${host}/${path}`.toLowerCase(), 12);
}
