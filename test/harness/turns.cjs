// Loaded into the command with --require. It prints what share of all its CPU time the longest turn of the event loop
// took, which neither a slow nor a busy machine changes.
const cpuMicros = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b);
let [last, longest] = [cpuMicros(), 0];

function turn() {
  const now = cpuMicros();
  [last, longest] = [now, Math.max(longest, now - last)];
}

setInterval(turn, 1).unref();
process.on("exit", () => {
  turn();
  require("node:fs").writeSync(2, `longest turn: ${longest / last}\n`);
});
