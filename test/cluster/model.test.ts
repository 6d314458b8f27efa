import { setTimeout as sleep } from "node:timers/promises";
import { inject } from "vitest";
import { accessTo } from "../harness/access.ts";
import { builtCommand, expect, test } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";
import { fates, synced } from "../harness/story.ts";
import { histories } from "../model/histories.ts";
import { play } from "../model/play.ts";
import { playSome, RUNS, SEED } from "../model/runs.ts";

/** With MODEL_SHARDS, every lane has that many. */
const lanes = [1, 1, 2, 1, 2].map((shards, at) => ({
  laneSeed: SEED + at,
  shards: Number(process.env.MODEL_SHARDS ?? shards),
}));

// A history mostly waits for polls, so several run side by side.
test.concurrent.for(lanes)(
  "no history deletes the wrong thing, orphans a member or fails to converge (seed $laneSeed, shards: $shards)",
  { timeout: RUNS * 300_000 },
  async ({ laneSeed, shards }) => {
    const venue = { access: accessTo(inject("address")), command: builtCommand(), shards, onFault: () => {} };
    await playSome(histories({ least: 3, most: 5 }, 2), laneSeed, (history) => play(venue, history));
  },
);

test("an object that moves to a sibling, and back while the pass runs, is not deleted", async ({
  repo,
  cluster,
  setpoint,
  proxy,
}) => {
  const x = configMap("x");
  setpoint.configure([{ path: "a" }, { name: "taker", path: "b" }]);
  await repo.commit({ "a/a.yaml": configMap("a"), "a/x.yaml": x, "b/b.yaml": configMap("b") });
  await synced(setpoint);
  await repo.commit({ "a/a.yaml": configMap("a", { key: "new" }), "a/x.yaml": null, "b/x.yaml": x });
  let movedBack;
  proxy.intercept(async ({ isWrite, path }) => {
    if (!isWrite || !path.endsWith("/a")) return;
    movedBack = await repo.commit({ "a/x.yaml": x, "b/x.yaml": null });
    // A pass this slow looks at Git again to learn what its siblings declare.
    await sleep(1200);
  });
  await synced(setpoint, 0, "app");
  expect(movedBack).toBeDefined();
  expect(await fates(cluster, x)).toEqual(["member"]);
});
