import { expect, test } from "vitest";
import { forgesOf } from "../../src/controller/forges.ts";
import { compareUrls, linkedParts } from "../../src/model/forge.ts";
import { forgeOf, type ForgeServer } from "../../src/source/git/forge.ts";

const [A, B] = ["a".repeat(40), "b".repeat(40)];
const OWN: ForgeServer[] = [
  { type: "gitlab", url: "https://corp.example/gitlab/" },
  { type: "forgejo", url: "http://git.example:3000" },
];
const forgesFor = (repo: string) => ({ "": forgeOf(repo, OWN)! });

test.each([
  ["https://me:token@github.com/team/shop.git", "https://github.com/team/shop/commit/"],
  ["git@github.com:team/shop.git", "https://github.com/team/shop/commit/"],
  ["ssh://git@ssh.github.com:443/team/shop", "https://github.com/team/shop/commit/"],
  ["gitlab.com:group/team/shop.git", "https://gitlab.com/group/team/shop/-/commit/"],
  ["https://me@bitbucket.org/team/shop.git", "https://bitbucket.org/team/shop/commits/"],
  ["ssh://git@codeberg.org/team/shop.git", "https://codeberg.org/team/shop/commit/"],
  ["git@ssh.dev.azure.com:v3/org/My%20Shop/shop", "https://dev.azure.com/org/My%20Shop/_git/shop/commit/"],
  ["https://org.visualstudio.com/web/_git/shop", "https://dev.azure.com/org/web/_git/shop/commit/"],
  ["https://corp.example/gitlab/team/shop.git", "https://corp.example/gitlab/team/shop/-/commit/"],
  ["ssh://git@corp.example:2222/team/shop.git", "https://corp.example/gitlab/team/shop/-/commit/"],
  ["git@git.example:team/shop", "http://git.example:3000/team/shop/commit/"],
])("a commit of %s has a page", (repo, start) => {
  expect(linkedParts(A, forgesFor(repo))[0].url).toBe(start + A);
});

test.each([
  "https://gitlab.unknown.example/team/shop.git",
  "https://corp.example/other/team/shop.git",
  "http://git.example:4000/team/shop",
  "oci://github.com/team/shop",
  "helm+https://github.com/team/charts/web",
  "/srv/git/shop",
])("%s gets no link", (repo) => {
  expect(forgeOf(repo, OWN)).toBeUndefined();
});

test.each([
  ["git@github.com:team/shop", `https://github.com/team/shop/compare/${A}...${B}`],
  ["git@gitlab.com:team/shop", `https://gitlab.com/team/shop/-/compare/${A}...${B}`],
  ["git@bitbucket.org:team/shop", `https://bitbucket.org/team/shop/branches/compare/${B}%0D${A}`],
  [
    "https://dev.azure.com/org/web/_git/shop",
    `https://dev.azure.com/org/web/_git/shop/branchCompare?baseVersion=GC${A}&targetVersion=GC${B}`,
  ],
])("two commits of %s are compared there", (repo, url) => {
  expect(compareUrls(A, B, forgesFor(repo))).toEqual([url]);
});

test("each repository of a sync links to its own forge, such as one that gets commit statuses", () => {
  const parts: any = [
    { name: "", repo: "git@github.com:team/shop" },
    { name: "chart", repo: "https://charts.example/web" },
    { name: "values", repo: "git@lab.example:team/values" },
  ];
  const settings: any = { notifications: { targets: [{ gitlab: { url: "https://lab.example" } }] } };
  const forges = forgesOf(parts, settings);
  const [older, newer] = [`${A},chart@1.0.0,values@${A}`, `${A},chart@1.1.0,values@${B}`];
  expect(linkedParts(newer, forges).map(({ url }) => url)).toEqual([
    `https://github.com/team/shop/commit/${A}`,
    undefined,
    `https://lab.example/team/values/-/commit/${B}`,
  ]);
  expect(compareUrls(older, newer, forges)).toEqual([`https://lab.example/team/values/-/compare/${A}...${B}`]);
});

test.each([
  { type: "github", url: "file:///srv/git/shop" },
  { type: "github", url: "https://me:token@github.com/team/shop" },
  { type: "newer", url: "https://github.com/team/shop" },
])("a status with the forge $type at $url gives no link", (forge) => {
  expect(linkedParts(A, { "": forge })[0].url).toBeUndefined();
});
