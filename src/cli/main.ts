import { EventEmitter } from "node:events";
import { setFlagsFromString } from "node:v8";
import { CommanderError } from "commander";
import { messageOf, UsageError } from "../model/errors.ts";
import { printable } from "../model/text.ts";
import { program } from "./program.ts";

// V8 sizes its heap for the machine, and would let garbage take a third more memory for no gain in speed.
setFlagsFromString("--heap-growing-percent=50");
// Under a CPU limit, each of thousands of short collections would wait for a helper thread.
setFlagsFromString("--no-parallel-scavenge");
// Inlining makes the compiler spend more time and memory on the libraries' generators than it wins back.
setFlagsFromString("--no-turbo-inlining");
// Thousands of requests wait on one signal.
EventEmitter.defaultMaxListeners = 0;
// A reader such as `head` may close the pipe, which is no reason to stop half-way through a pass.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);

try {
  await program().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    const lines = error instanceof UsageError ? error.message.split("\n") : [messageOf(error)];
    for (const line of lines) process.stderr.write(`error: ${printable(line, 2000)}\n`);
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
// An exec plugin or a hanging connection must not keep a finished command alive.
process.stderr.write("", () => process.stdout.write("", () => process.exit()));
