import { randomBytes } from "node:crypto";
import { range } from "es-toolkit";
import { expect, test } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";

const MIB = 1024 * 1024;
// The kernel's own figure would include the peak of the process that started the command.
const PRINT_PEAK = `let peak = 0;
  setInterval(() => (peak = Math.max(peak, process.memoryUsage.rss())), 5).unref();
  process.on("exit", () => console.error("peak", peak));`;

test("renders one ConfigMap beside large files, their deltas and many small ones in 250 MiB", async ({
  repo,
  setpoint,
}) => {
  const image = randomBytes(130 * MIB);
  await repo.git("config", "core.compression", "0");
  await repo.commit({
    "app/a.yaml": configMap("a"),
    "images/1": image,
    "images/2": image.subarray(MIB),
    ...Object.fromEntries(range(20_000).map((n) => [`notes/${n % 100}/${n}`, `${n}`])),
  });
  setpoint.env.NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(PRINT_PEAK)}`;
  for (const place of [repo.url, repo.dir]) {
    setpoint.configure({ repo: place, path: "app" });
    const { stdout, stderr } = await setpoint.render();
    expect(stdout).toContain("kind: ConfigMap");
    expect(Number(/peak (\d+)/.exec(stderr)![1])).toBeLessThan(250 * MIB);
  }
});
