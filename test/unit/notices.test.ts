import { createHash } from "node:crypto";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { controlsOf } from "../../src/applyset/marks.ts";
import { noticeLines } from "../../src/cli/views/notices.ts";
import { heldFor } from "../../src/model/hold.ts";
import { LIMITS } from "../../src/model/limits.ts";
import { withWholeLists } from "../../src/state/long-lists.ts";
import { afterPass, NO_WORK } from "../../src/state/pass-result.ts";
import { summarise } from "../../src/state/plan.ts";
import { emptyRecord } from "../../src/state/record.ts";
import { blankReport } from "../../src/state/report.ts";
import { toContent } from "../../src/status/document.ts";
import { adviceFor } from "../../src/steer/advice.ts";
import { concludeApproval } from "../../src/steer/approved.ts";
import { noticesOf, offersOf } from "../../src/steer/notices/notices.ts";
import { storedStatusIn, viewOf } from "../../src/steer/view.ts";

const NOW = "2027-01-01T00:00:00Z";
const [OLD, NEW] = ["a", "b"].map((it) => it.repeat(40));
const blank = blankReport({ source: { repo: "repo", path: "." }, settingsHash: "hash", driftMode: "repair" }, NOW);
const synced = { ...blank, activity: "idle", revision: OLD, attemptedRevision: OLD };
const refOf = (name: string) => ({ group: "", kind: "ConfigMap", namespace: "shop", name });

/** As a command reads it back from the status ConfigMap. */
function seen(report, marks: Record<string, string> = {}, state: any = "alive", record: any = emptyRecord()) {
  const { data, labels } = toContent({ sync: "app", namespace: "home", setId: "id" }, report, record);
  const annotations = Object.fromEntries(Object.entries(marks).map(([key, it]) => [`setpoint.dev/${key}`, it]));
  annotations["applyset.kubernetes.io/tooling"] = "setpoint/v0.1.0";
  return viewOf(storedStatusIn({ metadata: { name: "app-status", labels, annotations }, data })!, { state });
}

const told = (view) =>
  noticesOf(view)
    .flatMap((it) => noticeLines(it, Infinity, 3))
    .join("\n");
const next = (view) => adviceFor(noticesOf(view), {}).map(({ command }) => command);

function holding(names: string[], hold: any = { code: "AsksConfirmation" }) {
  const outcomes: any = names.map((name) => ({ ref: refOf(name), action: "held", uid: name, ...heldFor(hold) }));
  return afterPass(synced, { ...NO_WORK, commit: { id: OLD, subject: "" }, outcomes }, controlsOf({}), NOW);
}

const holds = (amount: number) => ({ ...emptyRecord(), holds: { tags: new Set(range(amount)), because: "" } });

test("as many held prunes as a sync may have objects are all named", () => {
  const names = range(LIMITS.objects).map((at) => `dashboard-${at}`);
  const [{ list }] = noticesOf(seen(holding(names), {}, "alive", holds(names.length)));
  expect(list!.unlisted).toBe(0);
  expect(new Set(list!.items.map((it) => it.object))).toEqual(new Set(names.map((it) => `ConfigMap shop/${it}`)));
});

test("names that do not fit are counted, and the approval is said to cover them", () => {
  const names = range(20_000).map((at) => createHash("sha256").update(`${at}`).digest("hex"));
  const view = seen(holding(names), {}, "alive", holds(names.length));
  const { items, unlisted } = noticesOf(view)[0].list!;
  expect([items.length > 10_000, items.length + unlisted]).toEqual([true, 20_000]);
  expect(told(view)).toContain(`An approval also covers the ${unlisted} that are not listed.`);
});

test("a damaged rest costs only the names in it", () => {
  const report = holding(range(130).map(String));
  expect(withWholeLists({ ...report, rest: { held: "bm90IGd6aXA=" } }).held).toHaveLength(100);
});

test("a plan names every deletion", () => {
  const objects = range(500).map((at) => ({ ...refOf(`old-${at}`), action: "prune" }));
  const plan = { ...summarise({ errors: [], unchanged: 0, objects }), id: "p1" };
  expect(noticesOf(seen({ ...synced, plan }))[0].list).toMatchObject({ items: { length: 500 }, unlisted: 0 });
  const approved = seen({ ...synced, plan }, { "approve-plan": "p1", suspend: "true" });
  expect(told(approved)).toMatch(/is approved, and not applied yet[^]*once it is resumed/);
  expect(next(approved)).toEqual(["setpoint resume app"]);
});

test.each([
  ["an older agent's status", { driftMode: undefined }, "alive"],
  ["an agent that may be dead", {}, "unknown"],
  ["a refused definition", { errors: [{ reason: "InvalidDefinition", message: "Bad." }] }, "alive"],
])("a pin promises no repairs with %s", (_, change, agent) => {
  expect(told(seen({ ...synced, ...change }, { pin: OLD }, agent))).toMatch(
    /It stays at aaaaaaa until it is unpinned\.$/,
  );
});

test("a pin to the last whole commit is not reached while a later one is applied in part", () => {
  expect(told(seen({ ...synced, attemptedRevision: NEW }, { pin: OLD.slice(0, 7) }, "dead"))).toContain(
    "It has tried bbbbbbb since, which may be applied in part. It goes there once its agent runs again.",
  );
});

test("a failed hook leads to its logs", () => {
  const errors = [
    { reason: "HookFailed", message: "The pre hook Job shop/migrate failed.", hook: "Job.batch/shop/migrate" },
  ];
  const view = seen({ ...synced, errors });
  expect(noticesOf(view)[0].list!.items[0].text).toContainEqual({ object: "Job shop/migrate", hasLogs: true });
  expect(next(view)[0]).toBe("setpoint logs app");
});

test("nothing is offered or advised that would be refused, or do nothing", () => {
  const failed = { ...synced, errors: [{ reason: "RepoUnreachable", message: "No answer." }] };
  expect([next(seen(failed)), told(seen(failed))]).toEqual([
    ["setpoint resync app"],
    expect.stringContaining("1 error\n"),
  ]);
  expect(next(seen(failed, {}, "dead"))).toEqual(["kubectl get pods -n setpoint-system"]);
  const declared = seen({ ...failed, activity: "suspended", suspension: { isDeclared: true } });
  expect([next(declared), offersOf(declared)]).toEqual([[], ["suspend"]]);
  const orphan = seen({ ...holding(["a"]), activity: "orphaned" }, {}, "none");
  expect([next(orphan), offersOf(orphan)]).toEqual([["setpoint remove app"], ["suspend"]]);
});

test("an orphan shows a suspension that no agent answers", () => {
  expect(told(seen({ ...synced, activity: "orphaned" }, { suspend: "true" }, "none"))).toContain("also suspended");
});

test("an approval claims no deletion in a former cluster, nor of what Git has restored meanwhile", () => {
  const left = holding(["set"], { code: "ClusterOutOfReach", cluster: "west", reason: "ClusterUnreachable" });
  expect(noticesOf(seen(left))[0].list!.items).toMatchObject([{ action: "forget" }]);
  expect(concludeApproval(left, holding([])).message).toMatch(/^Approved\. .*deleted nothing there\.$/);
  const restored = { ...holding([]), attemptedRevision: NEW };
  expect(concludeApproval(holding(["a"]), restored).message).toBe("At bbbbbbb, it no longer holds 1 object.");
});
