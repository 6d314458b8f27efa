/** Slips of copying and merging, which the parser would misread or report in words that hide the cause. */
const LEFTOVERS: readonly (readonly [RegExp, string])[] = [
  // oxlint-disable-next-line no-control-regex
  [/[\0-\x08\v\f\x0e-\x1f]/, "a control character. Remove it and save the file as UTF-8"],
  [/^<{7} /m, "the markers of a merge conflict. Resolve the conflict"],
  [/^```/m, "a Markdown code fence. Remove it"],
  [/^\/[/*] /m, "a comment in a style that neither JSON nor YAML has. Remove it"],
  [/^(\w+:)?\u00A0/m, "a no-break space, as text copied from a web page does. Replace each with an ordinary space"],
];

export function findLeftover(text: string): { line: number; problem: string } | undefined {
  for (const [pattern, problem] of LEFTOVERS) {
    const offset = text.search(pattern);
    if (offset === -1) continue;
    let line = 1;
    for (let at = 0; at < offset; at += 1) if (text[at] === "\n") line += 1;
    return { line, problem: `this line holds ${problem}` };
  }
  return undefined;
}
