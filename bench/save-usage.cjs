// Preloaded into a one-shot command, whose entry in /proc is gone by the time its parent learns that it ended.
const { readFileSync, writeFileSync } = require("node:fs");

process.on("exit", () => {
  for (const name of ["status", "stat"])
    writeFileSync(`${process.env.HOME}/${name}`, readFileSync(`/proc/self/${name}`));
});
