import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { Mirror } from "../../src/ui/visit.ts";
import { fold } from "../../src/ui/page/graph/layout.ts";

const app = (id: string, more = {}): any => ({
  id,
  phase: "Synced",
  promoteFrom: [],
  dependsOn: ["platform"],
  ...more,
});
const apps = range(1000).map((n) => app(`app-${n}`));

test("a page is sent only the rows that have changed", () => {
  const sent: object[] = [];
  const mirror = new Mirror((news) => sent.push(news));
  const failed = app("app-1", { phase: "Failed" });
  mirror.show(apps, {});
  mirror.show(structuredClone(apps), {});
  mirror.show([failed, ...apps.slice(2)], {});
  expect(sent).toEqual([
    { isWhole: true, changed: apps, removed: [] },
    { isWhole: false, changed: [failed], removed: ["app-0"] },
  ]);
});

test("the graph folds like syncs into one box, but none that needs attention or is waited for", () => {
  const others = [
    app("urgent", { needsAttention: true }),
    app("last", { dependsOn: ["app-5"], promoteFrom: ["app-6"] }),
  ];
  const sizes = [...fold([...apps, ...others])].map(([name, crowd]) => [name, crowd.length]);
  expect(Object.fromEntries(sizes)).toEqual({ "app-0": 998, "app-5": 1, "app-6": 1, urgent: 1, last: 1 });
});
