import { chmod, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { build } from "esbuild";

const outdir = process.argv[2] ?? "dist";
const packageFolder = (name) => dirname(createRequire(import.meta.url).resolve(`${name}/package.json`));

await rm(outdir, { recursive: true, force: true });
await build({
  entryPoints: { setpoint: "src/cli/main.ts" },
  outdir,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  minifyWhitespace: true,
  minifySyntax: true,
  logLevel: "warning",
  // The Node build of yaml reads process.env for every token, which costs a quarter of its time.
  alias: { yaml: join(packageFolder("yaml"), "browser/index.js") },
  banner: {
    js: '#!/usr/bin/env node\nimport { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);',
  },
});
await chmod(join(outdir, "setpoint.js"), 0o755);
