import { Search } from "lucide";
import type { HTMLAttributes, RenderableProps, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { reachAt } from "../place.ts";
import { amend, go, hrefOf, params, type Params } from "../route.ts";
import { Icon, State, type StateName } from "./indicators.tsx";

const PAGE_ROWS = 100;

export function SearchBox({ label }: { readonly label: string }): VNode {
  return (
    <label class="search">
      <Icon shape={Search} />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        value={params.value.q ?? ""}
        onInput={({ currentTarget }) => amend({ q: currentTarget.value })}
      />
      <kbd aria-hidden="true">/</kbd>
    </label>
  );
}

type ChipProps = RenderableProps<{ param: string; value: string; amount: number }>;

/** A filter, kept in the address. One that would match nothing is left out, unless it is switched on. */
export function Chip({ param, value, amount, children }: ChipProps): VNode | null {
  const isOn = params.value[param] === value;
  if (amount === 0 && !isOn) return null;
  return (
    <button type="button" class="chip" aria-pressed={isOn} onClick={() => amend({ [param]: isOn ? "" : value })}>
      {children} <span class="amount">{amount.toLocaleString()}</span>
    </button>
  );
}

type StateChipsProps = { param: string; states: readonly StateName[]; amounts: Record<string, number> };

export function StateChips({ param, states, amounts }: StateChipsProps): VNode[] {
  return states.map((state) => (
    <Chip key={state} param={param} value={state} amount={amounts[state] ?? 0}>
      <State of={state} />
    </Chip>
  ));
}

/** Draws a long list only as far as it has been scrolled. The second result goes after the list. */
export function useFirstRows<T>(items: readonly T[]): [readonly T[], VNode | null] {
  const [limit, setLimit] = useState(() => PAGE_ROWS + reachAt(hrefOf(params.peek())));
  const left = items.length - limit;
  const more = left > 0 ? <More key={limit} left={left} show={() => setLimit(limit + PAGE_ROWS)} /> : null;
  return [items.slice(0, limit), more];
}

function More({ left, show }: { readonly left: number; readonly show: () => void }): VNode {
  const edge = useRef<HTMLParagraphElement>(null);
  useEffect(() => {
    const ahead = { rootMargin: "800px" };
    const observer = new IntersectionObserver((seen) => seen.some((it) => it.isIntersecting) && show(), ahead);
    if (edge.current) observer.observe(edge.current);
    return () => observer.disconnect();
  }, []);
  return (
    <p ref={edge} class="more muted">
      {left.toLocaleString()} more
    </p>
  );
}

export function matchesWords(query: string | undefined, texts: readonly (string | undefined)[]): boolean {
  if (!query) return true;
  const text = texts.join(" ").toLowerCase();
  const words = query.toLowerCase().split(/\s+/);
  return words.every((word) => text.includes(word));
}

type LinkProps = { to: Params; amends?: boolean } & Omit<HTMLAttributes<HTMLAnchorElement>, "role">;

/** One that `amends` changes only that part of the address, and leaves the page where it is. */
export function Link({ to, amends, ...rest }: LinkProps): VNode {
  const follow = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    (amends ? amend : go)(to);
  };
  return <a {...rest} href={hrefOf(amends ? { ...params.value, ...to } : to)} onClick={follow} />;
}
