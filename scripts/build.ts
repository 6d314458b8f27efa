import { chmod, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { licencesOf } from "./licences.ts";

const outdir = process.argv[2] ?? "dist";
const packageFolder = (name) => dirname(createRequire(import.meta.url).resolve(`${name}/package.json`));

// KubeConfig imports every typed client for the sake of two classes, which would cost 600 KB at each start.
const withoutTypedClients = {
  name: "without-typed-clients",
  setup(bundler) {
    bundler.onLoad({ filter: /client-node.dist.gen.index\.js$/ }, ({ path }) => ({
      contents: 'export * from "./configuration.js"; export * from "./servers.js";',
      resolveDir: dirname(path),
    }));
  },
};

const WITH_REQUIRE =
  'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);';

await rm(outdir, { recursive: true, force: true });
const command = await build({
  entryPoints: { setpoint: "src/cli/main.ts" },
  outdir,
  bundle: true,
  metafile: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  minifyWhitespace: true,
  minifySyntax: true,
  logLevel: "warning",
  alias: {
    // The Node build of yaml reads process.env for every token, which costs a quarter of its time.
    yaml: join(packageFolder("yaml"), "browser/index.js"),
    // KubeConfig brings a 300 KB copy of what Node has built in.
    "whatwg-url": "node:url",
  },
  // ssh2 tries these native modules, and does without them.
  external: ["cpu-features", "*.node"],
  plugins: [withoutTypedClients],
  banner: {
    js: `#!/usr/bin/env node\n${WITH_REQUIRE}`,
  },
});
await chmod(join(outdir, "setpoint.js"), 0o755);

// `sh` reads the second line as a command, and Node as a comment. PATH may hold another Node, or none.
await build({
  entryPoints: ["src/render/kustomize/helm-command.ts"],
  outdir,
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  minifyWhitespace: true,
  logLevel: "warning",
  banner: { js: `#!/bin/sh\n":" //; exec "$SETPOINT_NODE" "$0" "$@"\n${WITH_REQUIRE}` },
});
await chmod(join(outdir, "helm-command.js"), 0o755);

const page = await build({
  entryPoints: [
    { in: "src/ui/page/main.tsx", out: "page" },
    ...["page.css", "index.html", "icon.svg"].map((file) => `src/ui/page/${file}`),
  ],
  outdir: join(outdir, "page"),
  entryNames: "[name]",
  assetNames: "[name]",
  loader: { ".html": "copy", ".svg": "copy", ".woff2": "file" },
  bundle: true,
  metafile: true,
  format: "esm",
  minify: true,
  logLevel: "warning",
});

await writeFile(join(outdir, "THIRD-PARTY-LICENSES.txt"), licencesOf([command.metafile, page.metafile]));
