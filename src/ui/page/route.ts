import { batch, signal } from "@preact/signals";
import { TOKEN } from "../protocol.ts";
import { savePlace } from "./place.ts";
import { proposeToken } from "./token.ts";

export type Params = Readonly<Record<string, string | undefined>>;

const LIST = "list";

takeToken();

/** All that the page shows is named in its address, so that Back, reloading and bookmarks work. */
export const params = signal<Params>({});
/** Moves with each link that is followed, and with Back and Forward. */
export const arrivals = signal(0);

show();
addEventListener("pagehide", () => leave());
addEventListener("popstate", () => {
  leave();
  arrive();
});

export function hrefOf(next: Params): string {
  const given = Object.entries(next).filter((pair): pair is [string, string] => Boolean(pair[1]));
  return given.length > 0 ? `/?${new URLSearchParams(given).toString()}` : "/";
}

export function go(next: Params): void {
  leave(hrefOf(next));
  history.pushState(null, "", hrefOf(next));
  arrive();
  scrollTo(0, 0);
}

/** Changes part of the address, with no new entry in the browser's history. */
export function amend(change: Params): void {
  history.replaceState(null, "", hrefOf({ ...params.value, ...change }));
  show();
}

/** The list of syncs, with the search, filters and order that this tab last had on it. */
export function lastList(): Params {
  return paramsIn(sessionStorage.getItem(LIST) ?? "");
}

function leave(forHref?: string): void {
  if (!params.value.sync) savePlace(hrefOf(params.value), forHref);
}

function arrive(): void {
  batch(() => {
    show();
    arrivals.value++;
  });
}

function show(): void {
  const { sync, view } = (params.value = paramsIn(location.search));
  // The views of many syncs go back to a row, which may have moved.
  history.scrollRestoration = sync ? "auto" : "manual";
  if (!sync && !view) sessionStorage.setItem(LIST, location.search);
}

function paramsIn(query: string): Params {
  return Object.fromEntries(new URLSearchParams(query));
}

function takeToken(): void {
  const { [TOKEN]: given, ...rest } = paramsIn(location.search);
  if (given) proposeToken(given);
  history.replaceState(null, "", hrefOf(rest));
}
