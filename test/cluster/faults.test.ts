// A slice of `npm run test:faults`.
import { inject } from "vitest";
import { killsThenDrop, passesDuring, passesWith } from "../faults/campaign.ts";
import { accessTo } from "../harness/access.ts";
import { builtCommand, test } from "../harness/fixtures.ts";
import { play } from "../model/play.ts";

const playOut = (history, onFault = () => {}) =>
  play({ access: accessTo(inject("address")), command: builtCommand(), onFault }, history);

async function faultsFiredIn(history) {
  const fired = [];
  await playOut(history, (kind) => fired.push(kind));
  return fired;
}

test.concurrent("a kill, then a commit that drops what was just created, leaves no orphan", async ({ expect }) => {
  const traps = [
    { on: "member write", skip: 3, fault: "SIGKILL after the server acted" },
    { on: "delete", skip: 0, fault: "SIGKILL before the server acts" },
  ];
  expect(await faultsFiredIn(killsThenDrop(traps))).toEqual(traps.map(({ fault }) => fault));
});

test.concurrent("refused requests and lost answers delete nothing wrongly, and converge", async ({ expect }) => {
  const faults = ["409", "429", "500", "504 time-out after the server acted", "lost answer"];
  const [reset, pass] = passesWith([{}]);
  const traps = faults.map((fault, skip) => ({ on: "write", skip, fault }));
  expect(await faultsFiredIn([reset, { ...pass, traps }])).toEqual(faults);
});

test.concurrent("an object that is kept or replaced just before its deletion survives", async ({ expect }) => {
  const traps = ["replace", "keep"].map((meddle) => ({ on: "delete", skip: 0, meddle }));
  const story = (await playOut(passesWith(traps))).join("\n");
  expect(story).toMatch(/replace reader.*DELETE roles\/reader 409.*keep reader.*DELETE roles\/reader 409/s);
});

test.concurrent("broken fetches and a damaged or full cache are outlived", async ({ expect }) => {
  const outages = ["cut Git fetch", "hanging Git fetch", "cache with flipped bits", "full cache"];
  expect(await faultsFiredIn(passesDuring(outages))).toEqual(outages);
});
