import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import GithubSlugger from "github-slugger";
import { marked, type Token } from "marked";
import { expect, test } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { program } from "../../src/cli/program.ts";
import { parseSettings } from "../../src/settings/file.ts";
import { fileSchema, syncSchema } from "../../src/settings/schema.ts";
import { projectRoot } from "../harness/processes.ts";

const docs = readdirSync(join(projectRoot, "docs")).filter((name) => name.endsWith(".md"));
const pages = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", ...docs.map((name) => `docs/${name}`)];
const textOf = (page: string) => readFileSync(join(projectRoot, page), "utf8");

function tokensOf(page: string, ...types: string[]) {
  const found: any[] = [];
  void marked.walkTokens(marked.lexer(textOf(page)), (token: Token) => {
    if (types.includes(token.type)) found.push(token);
  });
  return found;
}

const samplesOf = (page: string, language: string): string[] =>
  tokensOf(page, "code").flatMap(({ lang, text }) => (lang === language ? [text] : []));

test("every link leads to a file and a heading", () => {
  const isBroken = (page: string, href: string) => {
    const [file, anchor] = href.split("#");
    const target = file ? join(dirname(page), file) : page;
    if (!existsSync(join(projectRoot, target))) return true;
    const slugger = new GithubSlugger();
    return anchor !== undefined && !tokensOf(target, "heading").some(({ text }) => slugger.slug(text) === anchor);
  };
  const broken = pages.flatMap((page) =>
    tokensOf(page, "link", "image")
      .filter(({ href }) => !/^\w+:/.test(href) && isBroken(page, href))
      .map(({ href }) => `${page}: ${href}`),
  );
  expect(broken).toEqual([]);
});

test("the README lists every page, and the settings page every key", () => {
  expect(docs.filter((name) => !textOf("README.md").includes(`(docs/${name})`))).toEqual([]);
  const keys = [fileSchema, syncSchema].flatMap(({ shape }) => Object.keys(shape));
  expect(keys.filter((key) => key !== "$schema" && !textOf("docs/settings.md").includes(`\`${key}\``))).toEqual([]);
});

/** A sample is a settings file, a part of one or of a sync, or something else: a manifest or a kustomization. */
function asSettings(sample: any) {
  const base = { name: "sample", repo: "https://git.example/a.git" };
  const keys = Object.keys(sample);
  if (sample.data?.["sync.yaml"]) return { syncs: [parseAllDocuments(sample.data["sync.yaml"])[0].toJS()] };
  if (["kind", "metadata", "resources"].some((key) => keys.includes(key))) return undefined;
  if (keys.some((key) => key in fileSchema.shape))
    return { syncs: [base], ...sample, defaults: { repo: base.repo, ...sample.defaults } };
  return { syncs: [{ ...base, ...sample }] };
}

test.for(pages.filter((page) => samplesOf(page, "yaml").length > 0))("the YAML samples of %s are valid", (page) => {
  for (const document of samplesOf(page, "yaml").flatMap((text) => [...parseAllDocuments(text)])) {
    expect(document.errors).toEqual([]);
    const settings = asSettings(document.toJS());
    if (settings) parseSettings(stringify(settings), page);
  }
});

test("the JSON samples parse", () => {
  const samples = pages.flatMap((page) => samplesOf(page, "json"));
  expect(samples).not.toEqual([]);
  for (const text of samples) expect(() => JSON.parse(text)).not.toThrow();
});

test("every row of a table has as many cells as its head", () => {
  const cellsIn = (row: string) => row.split(/(?<!\\)\|/).length;
  // Taken from the text: Markdown drops a cell too many, and reads a table with a bad head as a paragraph.
  const uneven = pages.flatMap((page) =>
    (textOf(page).match(/(^\|.*\n)+/gm) ?? [])
      .map((table) => table.trim().split("\n"))
      .flatMap(([head, ...rows]) => rows.filter((row) => cellsIn(row) !== cellsIn(head)))
      .map((row) => `${page}: ${row}`),
  );
  expect(uneven).toEqual([]);
});

/** The lines of the shell samples, and what stands between backticks. */
const quoted = pages.flatMap((page): string[] => [
  ...[...samplesOf(page, "sh"), ...samplesOf(page, "console")].flatMap((text) =>
    text.replaceAll("\\\n", " ").split("\n"),
  ),
  ...tokensOf(page, "codespan").map(({ text }) => text),
]);

function mentions(pattern: RegExp) {
  const found = quoted.flatMap((text) => Array.from(text.matchAll(pattern), ([, it]) => it.trim()));
  expect(found).not.toEqual([]);
  return [...new Set(found)];
}

test("every command that is named exists, with its flags", () => {
  const isUnknown = (line: string) => {
    const [name, ...words] = line.split(/\s+/);
    const command = program().commands.find((it) => it.name() === name);
    return !command || command.parseOptions(words).unknown.length > 0;
  };
  expect(mentions(/(?:^|^\$ |<\()setpoint ([^|#>]+)/g).filter(isUnknown)).toEqual([]);
});

test("every flag is in the manual", () => {
  const flags = program().commands.flatMap(({ options }) => options.map(({ long }) => long!));
  const named = mentions(/(--[a-z-]+)/g);
  // The credentials of `install` are listed by name, as `--<name>-file` and `--<name>-env`.
  const isNamed = (flag: string) =>
    named.includes(flag) || quoted.includes(/^--(.+)-(?:file|env)$/.exec(flag)?.[1] ?? flag);
  expect(flags.filter((flag) => !isNamed(flag))).toEqual([]);
});

test("every npm script and project file that is named exists", () => {
  const { scripts } = JSON.parse(textOf("package.json"));
  expect(mentions(/npm run ([\w:]+)/g).filter((name) => !(name in scripts))).toEqual([]);
  const paths = mentions(/(?:^| )((?:src|test|scripts|bench|deploy|config|examples)\/[\w./-]*)/g);
  expect(paths.filter((path) => !existsSync(join(projectRoot, path)))).toEqual([]);
});
