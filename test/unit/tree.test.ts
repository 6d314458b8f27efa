import { expect, test } from "vitest";
import { asEncrypted } from "../../src/render/sops/format.ts";
import { madeUpPlaintext } from "../../src/render/sops/keyless.ts";
import { parseSettings } from "../../src/settings/file.ts";
import { definition } from "../../src/tree/declarations.ts";
import { listTree, NOTHING_GENERATED, walkTree } from "../../src/tree/walk.ts";
import { configMap } from "../harness/objects.ts";
import { ageKey } from "../harness/renderers.ts";

const namespace = "setpoint-system";
const repo = "https://git.example/a.git";

function declares(name: string, more = {}, extra = {}) {
  const sync = JSON.stringify({ name, repo, path: name, ...more });
  return configMap(name, { "sync.yaml": sync }, { namespace, labels: { "setpoint.dev/definition": "true" }, ...extra });
}

/** `git` gives the output of each path, and `cluster` the definitions that exist, each with the sync that applied it. */
async function syncsOf(root: object | undefined, git: (path: string) => any[] | undefined, cluster: any[][] = []) {
  const syncs = root ? [{ name: "root", repo, path: "root", ...root }] : [];
  const written = parseSettings(JSON.stringify({ allowDefinitions: true, syncs }), "settings.yaml");
  const standing = cluster.map(([body, parent]) => definition(body, namespace, parent));
  const read = async ({ path }) => {
    const manifests = (git(path) ?? []).map((body) => ({
      ...body,
      ...body.metadata,
      body,
      origin: { file: path, line: 1 },
    }));
    return { commit: { id: "", subject: "" }, rendered: { manifests, skipped: [] } };
  };
  const earlier = listTree(written, NOTHING_GENERATED, standing);
  const { signal } = new AbortController();
  const { settings } = await walkTree({
    written,
    generated: NOTHING_GENERATED,
    earlier,
    read,
    mayWrite: async () => true,
    signal,
  });
  return settings.syncs.map(({ path }) => path).toSorted();
}

const [a, b] = [declares("a"), declares("b")];
const kept = declares("a", {}, { annotations: { "setpoint.dev/deletion-policy": "abandon" } });
const pruning = declares("a", { onRemoval: "prune" });

test.for<[string, object | undefined, Record<string, object[]>, any[][], string[]]>([
  ["one that was made by hand stays", {}, {}, [[a, undefined]], ["a", "root"]],
  ["one that its parent drops goes", {}, {}, [[a, "root"]], ["root"]],
  ["it stays if the parent does not prune", { prune: false }, {}, [[a, "root"]], ["a", "root"]],
  ["it stays if it is marked to be kept", {}, {}, [[kept, "root"]], ["a", "root"]],
  ["it stays if it moves to another parent", {}, { root: [b], b: [a] }, [[a, "root"]], ["a", "b", "root"]],
  [
    "an orphan's stays",
    {},
    { a: [b] },
    [
      [a, "root"],
      [b, "a"],
    ],
    ["b", "root"],
  ],
  [
    "a pruned sync's goes",
    {},
    { a: [b] },
    [
      [pruning, "root"],
      [b, "a"],
    ],
    ["root"],
  ],
  [
    "one may change itself",
    undefined,
    { a: [declares("a", { path: "v2" })], v2: [declares("a", { path: "v2" })] },
    [[a, "a"]],
    ["v2"],
  ],
  ["one may drop itself", undefined, {}, [[a, "a"]], []],
  [
    "two may declare each other",
    undefined,
    { a: [b], b: [a] },
    [
      [a, "b"],
      [b, "a"],
    ],
    ["a", "b"],
  ],
])("definitions: %s", async ([, root, git, cluster, paths]) => {
  expect(await syncsOf(root, (path) => git[path], cluster)).toEqual(paths);
});

test("definitions that never come to rest are refused", async () => {
  await expect(syncsOf({}, (path) => [declares(`n${Number(path.slice(1)) + 1 || 1}`)])).rejects.toThrow("200 levels");
});

test.for([
  ["a.json", '{"on": true, "off": false, "list": [7, "text"]}', /^{"on":true,"off":false,"list":\[\d+,"\w{32}"\]}$/],
  ["a.yaml", "list:\n  # a comment\n  - text\nshown_unencrypted: x\n", /^list:-\w{32}shown_unencrypted:x$/],
  ["a.ini", "; a comment\n[db]\nuser = text\n", /^\[db\]user=\w{32}$/],
  ["a.bin", "text", /^\w{32}$/],
] as const)("with no key, %s keeps its structure", async ([file, plain, shape]) => {
  const stored = Buffer.from(await (await ageKey()).encrypt(file, plain));
  const { bytes } = await madeUpPlaintext((await asEncrypted(stored, file))!, file);
  expect(String(bytes).replaceAll(/\s/g, "")).toMatch(shape);
});
