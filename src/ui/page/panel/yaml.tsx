import type { VNode } from "preact";

/** Past this, elements for its keys would take longer to draw than they help. */
const MOST_MARKED_CHARS = 100_000;
const KEY = /^( *(?:- )*[\w./-]+:)(?= |$)/m;

export function Yaml({ text, label }: { readonly text: string; readonly label: string }): VNode {
  const parts = text.length > MOST_MARKED_CHARS ? [text] : text.split(KEY);
  return (
    <pre class="card yaml" role="region" aria-label={label} tabIndex={0}>
      {parts.map((part, at) => (at % 2 === 1 ? <span class="muted">{part}</span> : part))}
    </pre>
  );
}
