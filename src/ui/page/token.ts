// The token is kept in storage, which belongs to this port alone. A cookie would go to every server on localhost.
// One from an address stays with its tab until the command has accepted it, since it may be of an earlier run.

import { TOKEN } from "../protocol.ts";

export function proposeToken(token: string): void {
  sessionStorage.setItem(TOKEN, token);
}

/** The one to try next. Another tab may have stored it, after a restart of the command. */
export function nextToken(): string {
  return sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN) ?? "";
}

export function acceptToken(token: string): void {
  localStorage.setItem(TOKEN, token);
  sessionStorage.removeItem(TOKEN);
}

/** True if there is another to try. */
export function refuseToken(token: string): boolean {
  if (sessionStorage.getItem(TOKEN) === token) sessionStorage.removeItem(TOKEN);
  return ![token, ""].includes(nextToken());
}
