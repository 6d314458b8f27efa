import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { groupedOverview } from "../../src/cli/views/overview.ts";
import { revisionsTable } from "../../src/cli/views/revisions.ts";
import { revisionsByApp } from "../../src/model/app-revisions.ts";
import { blankReport, type Report } from "../../src/state/report.ts";
import { deploymentOf } from "../../src/steer/deployment.ts";
import { viewOf } from "../../src/steer/view.ts";

const GIT = "https://git.example/team/fleet.git";
const id = (digit: string) => digit.repeat(40);

/** `releases` are the revisions that it has applied, the newest first. */
function view(name: string, cluster: string, source: object, releases: string[], more: Partial<Report> = {}) {
  const report: Report = {
    ...blankReport({ source: { repo: GIT, path: ".", ...source }, settingsHash: "", cluster }, ""),
    activity: "idle",
    health: "Healthy",
    reached: { id: cluster, server: "" },
    revision: releases[0],
    attemptedRevision: releases[0],
    history: releases.map((revision) => ({ revision, subject: "", time: "", outcome: "Synced", changes: {} })),
    ...more,
  };
  const stored = { name, version: "1", lease: "", report, controls: { pin: more.pin } };
  return viewOf(stored as any, { state: "alive" });
}

const cells = (views) =>
  revisionsTable(revisionsByApp(views.map(deploymentOf)), Infinity).map((it) => it.split(/ {2,}/));

test("an app is its source, whatever its syncs are called and however its repository is spelt", () => {
  const chart = (version) => ({ charts: [{ name: "redis", version }] });
  const redis = { repo: "helm+https://charts.example/redis" };
  const views = [
    view("one", "east", { path: "clusters/east/shop" }, [id("b"), id("a")]),
    view("two", "west", { path: "./clusters/west/shop/", repo: GIT.replace(".git", "") }, [id("a")]),
    view("cache", "east", redis, ["20.1.0", "20.0.0"], chart("20.1.0")),
    view("sessions", "east", redis, ["20.0.0", "20.1.0", "20.0.0"], { ...chart("20.0.0"), pin: "20.0.0" }),
    view("web", "east", { path: "deploy" }, [id("c")]),
    view("api", "east", { path: "deploy", repo: "https://git.example/team/api" }, []),
  ];
  expect(cells(views).slice(1)).toEqual([
    ["api/deploy", "-", "Healthy", "east", "-"],
    ["clusters/*/shop", "bbbbbbb", "Healthy", "east", "-"],
    ["clusters/*/shop", "aaaaaaa", "Healthy", "west", "behind"],
    ["fleet/deploy", "ccccccc", "Healthy", "east", "-"],
    ["redis", "20.1.0", "Healthy", "east (cache)", "-"],
    ["redis", "20.0.0", "Healthy", "east (sessions)", "behind; pinned"],
  ]);
});

test("300 clusters fit on a screen", () => {
  const lost: Partial<Report> = {
    outage: { since: new Date().toISOString() },
    health: undefined,
    errors: [{ reason: "ClusterUnreachable", message: "No answer." }],
  };
  const views = range(300).flatMap((n) =>
    ["shop", "mail"].map((path) => {
      const state = n === 7 ? lost : n === 9 && path === "shop" ? ({ health: "Degraded" } as const) : {};
      return view(`${path}-${n}`, `edge-${n}`, { path }, n < 100 ? [id("a")] : [id("b"), id("a")], state);
    }),
  );
  expect(cells(views).filter(([app]) => app === "shop")).toEqual([
    ["shop", "bbbbbbb", "Healthy", "edge-100, edge-101, edge-102 and 197 more", "-"],
    ["shop", "aaaaaaa", "Healthy", "edge-0, edge-1, edge-2, edge-3 and 94 more", "behind"],
    ["shop", "aaaaaaa", "Unknown", "edge-7", "! unreachable; behind"],
    ["shop", "aaaaaaa", "Degraded", "edge-9", "! behind"],
  ]);
  const lines = groupedOverview(views, 100);
  expect(lines.length).toBeLessThan(15);
  expect(lines.join("\n")).toMatch(
    /edge-7 {2}Unreachable[^]*shop-9 .*Degraded[^]*Not listed: 599 syncs[^]*300 clusters, 1 unreachable/,
  );
});
