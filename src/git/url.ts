import { resolve } from "node:path";
import { unescape } from "node:querystring";
import { fileURLToPath } from "node:url";
import { SyncError } from "../model/errors.ts";
import { printable } from "../model/text.ts";

export interface HttpAddress {
  readonly kind: "http";
  /** With no credentials and no last slash. */
  readonly url: string;
  readonly username: string;
  readonly password: string;
}

export type Address = HttpAddress | { readonly kind: "local"; readonly url: string };

const PLAIN_PATH = /^(?:[/.]|file:\/\/\/|[a-z]:\\)/i;

/** Works on the text, since a parser takes a password with a slash in it for a host and a path. */
export function displayUrl(url: string): string {
  if (PLAIN_PATH.test(url)) return printable(url);
  const [, scheme = "", rest = ""] = /^([a-z][\w+.-]*:\/\/)?(.*)$/is.exec(url.trim()) ?? [];
  if (/[?#].*=.*@/s.test(rest)) return `${scheme}…`;
  const place = rest.slice(rest.lastIndexOf("@") + 1).replace(/[?#].*/s, "");
  return printable(scheme + (scheme === "" ? place : place.replace(/^([^/:[]*):(?!\d+(?:\/|$))[^/]*/, "…")));
}

export function parseAddress(url: string): Address {
  if (/^https?:/i.test(url)) return parseHttp(url);
  if (/^file:/i.test(url)) return { kind: "local", url: parseFile(url) };
  if (PLAIN_PATH.test(url) || !/[:@]/.test(url)) return { kind: "local", url: resolve(url) };
  throw unsupported(url, "Use an https:// or http:// URL or a local path; SSH and other transports are not supported.");
}

function parseHttp(text: string): HttpAddress {
  const url = URL.parse(text);
  if (!url || /[@?#]/.test(url.pathname + url.search + url.hash)) {
    throw unsupported(text, "Write it as https://user:token@host/path, and percent-encode any other @, /, ? or #.");
  }
  const [username, password] = [unescape(url.username), unescape(url.password)];
  return { kind: "http", url: url.origin + url.pathname.replace(/\/+$/, ""), username, password };
}

function parseFile(url: string): string {
  try {
    return resolve(fileURLToPath(url));
  } catch {
    throw unsupported(url, "Write it as file:///absolute/path.");
  }
}

function unsupported(url: string, advice: string): SyncError {
  return new SyncError("RepoUnsupported", `Cannot use the repository address ${displayUrl(url)}. ${advice}`);
}
