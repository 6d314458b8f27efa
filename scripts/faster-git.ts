import { readFile } from "node:fs/promises";

/** Each pattern must match isomorphic-git's source, so an upgrade that changes one fails the build. */
const EDITS: [RegExp, string][] = [
  // Its cache of unpacked objects never fills for a pack from disk, so each read would unpack a whole chain of deltas.
  [/this\.offsetCache = \{\};/, "this.offsetCache = new ObjectCache(4 * 1024 * 1024);"],
  [
    /if \(this\.offsetCache\[start\]\) \{[^]*?\}, this\.offsetCache\[start\]\)\s*\}/,
    "const known = this.offsetCache.get(start); if (known) return { ...known };",
  ],
  [
    /if \(this\.readDepth > 3\) \{[^]*?this\.offsetCache\[start\] = \{ type, object \};\s*\}/,
    "if (!this.offsetCache.get(start)) this.offsetCache.set(start, { type, object });",
  ],
  // It goes through all ids, which are sorted, for each of 256 first bytes.
  [
    /for \(let i = 0; i < 256; i\+\+\) \{\s*let count = 0;\s*for \(const hash of this\.hashes\) \{[^}]*\}/,
    "for (let i = 0, count = 0; i < 256; i++) { while (parseInt(this.hashes[count]?.slice(0, 2), 16) <= i) count++;",
  ],
  // Without WebCrypto it hashes with node:crypto, which saves a job on the thread pool for each object.
  [/$/, "\nvar crypto;"],
];

function edit(source: string, [pattern, replacement]: [RegExp, string]) {
  if (!pattern.test(source)) throw new Error(`isomorphic-git no longer has ${pattern}. Update or drop this edit.`);
  return source.replace(pattern, replacement);
}

export const fasterGit = {
  name: "faster-git",
  setup(bundler) {
    bundler.onLoad({ filter: /isomorphic-git.index\.cjs$/ }, async ({ path }) => ({
      contents: EDITS.reduce(edit, await readFile(path, "utf8")),
    }));
  },
};
