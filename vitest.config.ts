import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    maxWorkers: 3,
    globalSetup: ["test/harness/set-up-programs.ts"],
    // Deadlines only catch a hang. They are generous so that a busy machine fails no test.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000, interval: 25 } },
    projects: [
      {
        extends: true,
        test: { name: "unit", include: ["test/**/*.test.ts"], exclude: ["test/{cluster,harness,image}/**"] },
      },
      {
        extends: true,
        test: {
          name: "cluster",
          include: ["test/{cluster,harness}/**/*.test.ts"],
          globalSetup: ["test/harness/global-setup.ts"],
        },
      },
    ],
  },
});
