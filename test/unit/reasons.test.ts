import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { projectRoot } from "../harness/processes.ts";

const read = (path: string) => readFileSync(join(projectRoot, path), "utf8");
const matches = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), ([, found]) => found);
const distinct = (words: string[]) => [...new Set(words)].toSorted();
const section = (page: string, title: string) => read(page).split(`\n## ${title}\n`)[1].split("\n## ")[0];

/** The one-word texts that are given as a `reason`, or that its type allows. */
const inCode = distinct(
  readdirSync(join(projectRoot, "src"), { recursive: true, encoding: "utf8" })
    // A notice in a log has a reason too, which is in no status.
    .filter((file) => file.endsWith(".ts") && !file.startsWith("inspect/"))
    .flatMap((file) =>
      matches(
        read(join("src", file)),
        /(?:\breason:|\breason = |(?:Failure|Wait)Reason =|\b(?:info|warning)\()([^,;(){}]*(?:\(\w+\)[^,;(){}]*)?)/g,
      ),
    )
    .flatMap((expression) => matches(expression, /(?<!== )"([A-Z][A-Za-z]+)"/g)),
);

test("the status reference explains every reason, and no other", () => {
  const firstCells = matches(section("docs/status.md", "Reasons"), /^\|([^|]+)/gm);
  expect(matches(firstCells.join(), /`(\w+)`/g).toSorted()).toEqual(inCode);
});

test("the operating guide says what to do for every reason", () => {
  expect(distinct(matches(section("docs/operating.md", "What to do"), /`([A-Z][A-Za-z]+)`/g))).toEqual(inCode);
});
