import picomatch from "picomatch";

/** Left to itself, picomatch reads `[!a]` as "`!` or `a`", and `(`, `)` and `|` as in a regular expression. */
export function globMatcher(
  globs: readonly string[],
  options: Pick<picomatch.PicomatchOptions, "dot" | "nonegate"> = {},
): (text: string) => boolean {
  const escaped = globs.map((glob) => glob.replaceAll(/\\.|[()|]/g, (it) => (it.length === 1 ? `\\${it}` : it)));
  const matches = picomatch(escaped, { ...options, posix: true, windows: false });
  return (text) => matches(text);
}

/**
 * Names or globs, where `!` excludes and none means all. The result takes every name of one thing. A slash, as in an
 * ARN, is a character like any other.
 */
export function nameMatcher(globs: readonly string[]): (...names: string[]) => boolean {
  // Given to picomatch as one list, `!a` would let in all that is not `a`, whatever the other globs say.
  const wanted = globs.filter((glob) => !glob.startsWith("!"));
  const unwanted = globs.filter((glob) => /^!./.test(glob)).map((glob) => glob.slice(1));
  const isWanted = globMatcher((wanted.length > 0 ? wanted : ["*"]).map(unslashed), { dot: true });
  const isUnwanted = globMatcher(unwanted.map(unslashed), { dot: true });
  return (...names) => names.map(unslashed).some(isWanted) && !names.map(unslashed).some(isUnwanted);
}

function unslashed(text: string): string {
  return text.replaceAll("/", "\u2215");
}
