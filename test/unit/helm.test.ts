import fc from "fast-check";
import { expect, test } from "vitest";
import { ignoredBy } from "../../src/render/helm/helmignore.ts";
import { releaseName } from "../../src/render/helm/release.ts";
import { steady } from "../../src/render/helm/steady.ts";
import { parseSettings } from "../../src/settings/file.ts";

test("release names are valid, and differ for different folders", () => {
  const folder = fc.stringMatching(/^[abA_.-]{1,4}(\/[ab-]{1,30}){0,2}$/);
  const holds = (base, one, other) => {
    expect(releaseName(base, one)).toMatch(/^[a-z0-9]([-a-z0-9]{0,51}[a-z0-9])?$/);
    expect(releaseName(base, one) === releaseName(base, other)).toBe(one === other);
  };
  fc.assert(fc.property(fc.constantFrom("shop", "s".repeat(63)), folder, folder, holds), { seed: 5 });
  expect(new Set(["a/b", "a-b", "a--b", "a_b", ""].map((it) => releaseName("shop", it))).size).toBe(5);
});

test("random values stay together, or change together", () => {
  const render = (key, port = 80, extra = {}) => ({ key: `key: ${key}`, hook: `ca: ${key}\nport: ${port}`, ...extra });
  const added = { monitor: "new" };
  expect(steady(render(1), render(2, 80, added), render(3, 80, added))).toEqual(render(1, 80, added));
  expect(steady(render(1), render(2, 443), render(3, 443))).toEqual(render(2, 443));
});

test(".helmignore leaves out only what Helm would", () => {
  const isIgnored = ignoredBy("# note\r\n*.md\r\nci/\n/notes.txt\ndocs/*.png\n");
  const files = ["a/b.md", "notes.txt", "docs/a.png", "ci", "a/notes.txt", "a/docs/a.png", "values.yaml"];
  expect(files.filter((path) => isIgnored(path, false))).toEqual(files.slice(0, 3));
  expect(isIgnored("a/ci", true)).toBe(true);
  expect(ignoredBy("*.md\n!README.md")("README.md", false)).toBe(false);
});

const settings = (helm) => parseSettings(`syncs:\n  - { name: a, repo: /r, ref: &v 1.10, helm: ${helm} }`, "s.yaml");

test("inline values keep their types through anchors and merge keys", () => {
  const [sync] = settings("{ values: { a: &a { on: off }, b: { <<: *a, v: *v }, c: !!str 1, d: ~ } }").syncs;
  expect(sync.ref).toBe("1.10");
  expect(sync.helm!.values).toEqual({ a: { true: false }, b: { true: false, v: 1.1 }, c: "1", d: null });
});

test.for([
  ["{ valueFiles: [] }", 'did you mean "valuesFiles"?'],
  ["{ chart: web, repo: 'https://charts.example' }", "helm.version is required"],
  ["{ chart: web, version: 1, repo: 'https://me:token@charts.example' }", "put them in `auth`"],
  ["{ releaseName: Shop }", "helm.releaseName must be up to 53"],
  ["{ values: text }", "helm.values must be a map"],
])("refuses helm: %s", ([helm, message]) => {
  expect(() => settings(helm)).toThrow(message);
});
