import { defineConfig, mergeConfig } from "vitest/config";
import { omit } from "es-toolkit";
import base from "../../vitest.config.ts";

// Apart from `npm test`, since it needs root and takes minutes.
export default defineConfig({
  test: mergeConfig(omit(base.test!, ["projects"]), {
    name: "image",
    include: ["test/image/*.test.ts"],
    globalSetup: ["test/harness/global-setup.ts"],
    hookTimeout: 1_200_000,
  }),
});
