// oxlint-disable no-empty-pattern -- vitest reads a fixture's dependencies from the pattern
import { type Browser, startBrowser } from "./browser.ts";
import { test as base } from "./fixtures.ts";

export async function browserFixture({}, use: (browser: Browser) => Promise<void>) {
  const browser = await startBrowser();
  await use(browser);
  await browser.close();
}

/** With one Chromium for all the tests of a file. */
export const test = base.extend<{ browser: Browser }>({ browser: [browserFixture, { scope: "file" }] });
