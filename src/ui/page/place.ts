// Where this tab was in a view of many syncs, by address, so that Back, a reload and the breadcrumb lead there again.

interface Place {
  readonly address: string;
  readonly scrolled: number;
  /** How many entries of the table came before the end of the window. */
  readonly reach: number;
  /** The keyboard's row, and how far from the top of the window it was. */
  readonly row?: { readonly href: string; readonly top: number } | undefined;
}

const PLACES = "places";
const MOST_PLACES = 20;

/** `forHref` is where a link leads. Not every browser gives a link the focus when it is clicked. */
export function savePlace(address: string, forHref?: string): void {
  const rows = allRows();
  if (rows.length === 0) return;
  const row = rows.find((it) => it === document.activeElement) ?? rows.find((it) => hrefIn(it) === forHref);
  const entries = [...document.querySelectorAll("main tbody")];
  const place: Place = {
    address,
    scrolled: scrollY,
    reach: entries.findLastIndex((it) => topOf(it) < innerHeight || it.contains(row ?? null)) + 1,
    row: row && { href: hrefIn(row), top: topOf(row) },
  };
  const others = allPlaces().filter((it) => it.address !== address);
  sessionStorage.setItem(PLACES, JSON.stringify([place, ...others].slice(0, MOST_PLACES)));
}

/** How much of a long table has to be drawn for `restorePlace`. */
export function reachAt(address: string): number {
  return placeAt(address)?.reach ?? 0;
}

export function restorePlace(address: string): void {
  const { scrolled = 0, row } = placeAt(address) ?? {};
  const element = allRows().find((it) => hrefIn(it) === row?.href);
  element?.focus();
  scrollTo(0, element && row ? scrollY + topOf(element) - row.top : scrolled);
}

function placeAt(address: string): Place | undefined {
  return allPlaces().find((it) => it.address === address);
}

function allPlaces(): Place[] {
  return JSON.parse(sessionStorage.getItem(PLACES) ?? "[]");
}

function allRows(): HTMLElement[] {
  return [...document.querySelectorAll<HTMLElement>("a[data-row]")];
}

function hrefIn(row: Element): string {
  return row.getAttribute("href") ?? "";
}

function topOf(element: Element): number {
  return element.getBoundingClientRect().top;
}
