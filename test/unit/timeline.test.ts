import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { controlsOf } from "../../src/applyset/marks.ts";
import { SyncError } from "../../src/model/errors.ts";
import { isSafeReturn } from "../../src/state/history.ts";
import { NO_WORK } from "../../src/state/pass-result.ts";
import { emptyRecord } from "../../src/state/record.ts";
import { reduce, type WholeState } from "../../src/state/reducer.ts";
import { blankReport } from "../../src/state/report.ts";
import { rollbackTarget } from "../../src/steer/history.ts";
import { timelineOf } from "../../src/steer/timeline.ts";

const ref = { group: "", kind: "ConfigMap", namespace: "shop", name: "limits" };
const drift = { change: "deleted", fields: [], managers: [] };
const error = new SyncError("ObjectRefused", "a webhook is down");
const source = { repo: "github.com:team/shop", path: "." };
const idOf = (at: number) => String(at).padStart(40, "0");

function sync() {
  let state: WholeState = { record: emptyRecord(), progress: blankReport({ source, settingsHash: "" }, "") };
  let seconds = 0;
  const tell = (event: any) => (state = reduce(state, event, new Date(++seconds * 1000).toISOString()));
  tell({ type: "SettingsTried", id: "first" });
  return {
    tell,
    pass: (commit: string, action: string, { asked = {}, ...result }: any = {}) => {
      const outcomes = [{ ref, action, drift, error }];
      tell({
        type: "PassEnded",
        result: { ...NO_WORK, commit: { id: commit, subject: "Change" }, outcomes, ...result },
        controls: { ...controlsOf(undefined), ...asked },
        objections: [],
        standing: [],
        outcomes,
        health: { all: [], isFinal: false, timeoutMs: 1000 },
      });
    },
    report: () => state.progress,
    timeline: () => timelineOf({ report: state.progress, health: "Healthy" }),
  };
}

test("no number of repairs and resyncs, failed or not, takes a rollback's target out of a full history", () => {
  const { pass, report, timeline } = sync();
  pass(idOf(0), "created");
  for (const at of range(1, 19)) pass(idOf(at), "failed");
  pass(idOf(19), "updated");
  for (const at of range(50)) {
    for (const action of ["repaired", "failed", "unchanged"]) pass(idOf(19), action);
    pass(idOf(19), at === 3 ? "adopted" : "updated", { asked: { resync: `${at}` } });
  }
  expect(rollbackTarget({ report: report(), controls: controlsOf(undefined) })?.revision).toBe(idOf(0));
  expect(isSafeReturn(report(), { commit: idOf(0), settings: "first" })).toBe(false);
  expect(report().history.length).toBeLessThan(25);
  expect(timeline().filter(({ kind }) => kind === "resync")).toHaveLength(10);
});

test("a commit that touches nothing adds nothing, and what follows it is not taken for it", () => {
  const { pass, tell, timeline } = sync();
  const charts = (version: string) => ({ charts: [{ name: "web", version }] });
  pass(`${idOf(1)},chart@1.0.0`, "created", charts("1.0.0"));
  pass(`${idOf(2)},chart@1.0.0`, "repaired", charts("1.0.0"));
  pass(`${idOf(2)},chart@1.1.0`, "updated", charts("1.1.0"));
  pass(`${idOf(3)},chart@1.1.0`, "unchanged", charts("1.1.0"));
  tell({ type: "SettingsTried", id: "second" });
  pass(`${idOf(3)},chart@1.1.0`, "updated", { ...charts("1.1.0"), changedSettings: ["helm.values.size"] });
  expect(timeline().map(({ kind, notes }) => [kind, ...notes])).toEqual([
    ["settings"],
    ["chart", "From web 1.0.0 to web 1.1.0."],
    ["repair"],
    ["commit"],
  ]);
});

test("an automatic rollback, its end, a promotion and a move are named", () => {
  const { pass, tell, timeline } = sync();
  pass(idOf(1), "created");
  pass(idOf(2), "failed");
  const pinUntilChange = JSON.stringify({ pin: idOf(1), failure: "It crashed." });
  pass(idOf(1), "updated", { asked: { pin: idOf(1), rollback: idOf(1), pinUntilChange } });
  pass(idOf(3), "updated", { passedOver: [{ gate: "soak", why: "Too soon." }] });
  tell({ type: "ClusterReached", cluster: { name: "west", id: "uid" }, reached: { id: "uid", server: "" } });
  expect(timeline()).toMatchObject([
    { label: "Move", subject: expect.stringMatching(/^From the cluster \S+ to west$/) },
    { label: "Promotion" },
    { label: "Unpin" },
    { label: "Auto-rollback", notes: ["It crashed."] },
    { label: "Commit", outcome: "Failed" },
    { label: "Commit" },
  ]);
  expect(timeline().filter(({ isCurrent }) => isCurrent)).toEqual([]);
});

test("entries that were saved with no kind get one, and those of a former repository get no link", () => {
  const entry = (at: number, commit: number, settings: string, changedSettings?: string[]) => {
    const time = new Date(at).toISOString();
    return { revision: idOf(commit), subject: "", time, outcome: "Synced", changes: {}, settings, changedSettings };
  };
  const history = [entry(4, 2, "c", ["path"]), entry(3, 2, "b", ["repo"]), entry(2, 1, "a"), entry(1, 1, "a")];
  const report = { ...blankReport({ source, settingsHash: "" }, ""), history };
  const url = `https://github.com/team/shop/commit/${idOf(2)}`;
  expect(timelineOf({ report, health: undefined }).map((it) => [it.kind, it.url])).toEqual([
    ["settings", url],
    ["commit", url],
    ["reapply", undefined],
    ["commit", undefined],
  ]);
});
