import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { launch, projectRoot, scratchDir } from "../harness/processes.ts";

// The set-up also looks in /usr/sbin, which some systems have made one with /usr/bin.
test.skipIf(existsSync("/usr/sbin/git"))(
  "with nothing to install from, the tests name what they lack, and do not start",
  async () => {
    const PATH = scratchDir("bin");
    symlinkSync("/bin/sh", join(PATH, "sh"));
    const vitest = (...flags: string[]) =>
      launch(process.execPath, ["node_modules/vitest/vitest.mjs", "run", "reasons", ...flags], {
        cwd: projectRoot,
        env: { PATH },
      }).exited;
    const [all, unit] = await Promise.all([vitest(), vitest("--project", "unit")]);
    for (const { code, stdout, stderr } of [all, unit]) {
      expect(code).toBe(1);
      expect(stdout).not.toContain("passed");
      expect(stderr).toContain("git: put it on PATH, on Debian with `sudo apt-get install git`");
    }
    expect([all, unit].map(({ stderr }) => stderr.includes("chromium: "))).toEqual([true, false]);
  },
);
