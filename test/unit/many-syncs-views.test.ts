import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { branches } from "../../src/model/branches.ts";
import { edgesOf } from "../../src/ui/page/graph/edges.ts";
import { pictureOf } from "../../src/ui/page/graph/picture.ts";
import { linesOf, withFolds } from "../../src/ui/page/overview/lines.ts";

const sync = (id: string, more = {}): any => ({ id, phase: "Synced", promoteFrom: [], dependsOn: [], ...more });
const after = (id: string, dependency: string, more = {}) => sync(id, { dependsOn: [dependency], ...more });
const held = (syncs: string[], isStep = false) => ({ phase: "Waiting", heldBy: { syncs, isStep } });
const picture = (rows) => pictureOf(rows, edgesOf(rows));
const lines = (edges) => edges.map(({ from, to, isBlocking }) => `${from} ${isBlocking ? "⇢" : "→"} ${to}`);
const sizes = ({ groups }) => Object.fromEntries([...groups].map(([name, group]) => [name, group.length]));

test("the graph folds syncs with the same lines and state, but none that needs attention while there is room", () => {
  const apps = range(1000).map((n) => after(`app-${n}`, "platform"));
  const urgent = range(7).map((n) => after(`urgent-${n}`, "platform", { needsAttention: true }));
  const last = after("last", "app-5", { promoteFrom: ["app-6"] });
  expect(sizes(picture([...apps, ...urgent, last]))).toEqual({
    "app-0": 998,
    "app-5": 1,
    "app-6": 1,
    last: 1,
    ...Object.fromEntries(urgent.map(({ id }) => [id, 1])),
  });
  const overdue = apps.map((it) => ({ ...it, ...held(["platform"]), needsAttention: true }));
  expect(sizes(picture(overdue))).toEqual({ "app-0": 1000 });
});

test("a graph with too many lines keeps every wait, cycle and failure, and draws those first", () => {
  const pairs = range(400).flatMap((n) => [sync(`a-${n}`), after(`b-${n}`, `a-${n}`)]);
  const trouble = [
    after("x-failed", "a-399", { phase: "Failed", needsAttention: true }),
    after("y-ping", "y-pong", { ...held(["y-pong"]), needsAttention: true }),
    after("y-pong", "y-ping", { ...held(["y-ping"]), needsAttention: true }),
    after("z-window", "a-398", held([])),
  ];
  const { islands, leftOut } = picture([...pairs, ...trouble]);
  expect(islands.slice(0, 3).map(lines)).toEqual([
    ["a-399 → b-399", "a-399 → x-failed"],
    ["y-pong ⇢ y-ping", "y-ping ⇢ y-pong"],
    ["a-398 → b-398", "a-398 → z-window"],
  ]);
  expect([islands.flat().length, leftOut]).toEqual([300, 104]);
  const allWaiting = range(400).flatMap((n) => [sync(`a-${n}`), after(`b-${n}`, `a-${n}`, held([`a-${n}`]))]);
  expect(picture(allWaiting).leftOut).toBe(0);
  const onOne = range(400).flatMap((n) => [
    after(`a-${n}`, "hub", n < 300 ? held(["hub"]) : {}),
    after(`b-${n}`, `a-${n}`),
  ]);
  expect(sizes(picture(onOne))).toEqual({ "a-0": 300, "a-300": 100 });
});

test("a rollout is drawn through its steps, down to the member that has stopped it", () => {
  const member = (id, index, more = {}) => sync(id, { step: { of: "web", index }, ...more });
  const stopped = held(["canary"], true);
  const rows = [
    member("canary", 0, { phase: "Failed", needsAttention: true }),
    member("peer", 0, stopped),
    ...range(200).map((n) => member(`edge-${n}`, 2, stopped)),
  ];
  expect(lines(picture(rows).islands.flat()).toSorted()).toEqual([
    "0 web → canary",
    "0 web ⇢ peer",
    "2 web ⇢ edge-0",
    "canary ⇢ 2 web",
    "canary ⇢ peer",
    "peer → 2 web",
  ]);
});

test("well syncs in one branch of the list do not bury the trouble in the next", () => {
  const team = (parent: string) => [
    sync(parent),
    sync(`${parent}-failed`, { parent, needsAttention: true }),
    ...range(300).map((n) => sync(`${parent}-${n}`, { parent })),
  ];
  const tree = branches([...team("a"), ...team("b")], { nameOf: ({ id }) => id, parentOf: ({ parent }) => parent });
  const shown = (closed: string[], open: string[]) =>
    withFolds(linesOf(tree, new Set(closed)), new Set(open)).map((it) => ("row" in it ? it.row.id : it.amount));
  expect(shown([], []).slice(0, 10)).toEqual([
    "a",
    "a-failed",
    "a-0",
    "a-1",
    "a-2",
    "a-3",
    "a-4",
    295,
    "b",
    "b-failed",
  ]);
  expect(shown([], [])).toHaveLength(8 + 302);
  expect(shown([], ["a"])).toHaveLength(2 * 302 + 1);
  expect(shown(["a", "b"], [])).toEqual(["a", "b"]);
});
