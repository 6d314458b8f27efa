import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { Mirror } from "../../src/ui/visit.ts";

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
