import { expect, test } from "vitest";
import { blankReport } from "../../src/state/report.ts";
import { asReported, observeOwned } from "../../src/inspect/observation.ts";

const blank = blankReport({ source: { repo: "r", path: "." }, settingsHash: "" }, "");
const web = { id: "1", group: "apps", kind: "Deployment", namespace: "shop", name: "web", summary: "", created: "" };
const claim = { ...web, group: "", kind: "PersistentVolumeClaim" };
const crashing = [{ object: "Deployment shop/web", health: "Degraded", why: "it crashes" }];

test.each([
  ["a workload that has recovered", web, "Healthy", { unhealthy: crashing }, "Healthy"],
  ["a workload that has fallen ill", web, "Progressing", {}, "Progressing"],
  ["a workload whose pod the agent has seen crash", web, "Progressing", { unhealthy: crashing }, "Degraded"],
  ["a workload that a rule fails", web, "Healthy", { unhealthy: crashing, hasHealthRules: true }, "Degraded"],
  ["a workload that a rule exempts", web, "Progressing", { hasHealthRules: true }, undefined],
  ["a claim that waits for its first pod", claim, "Progressing", {}, undefined],
])("the tree and the agent's last report differ on %s", (_, node, health, reported, shown) => {
  const view = { health: "Healthy", agent: { state: "alive" }, report: { ...blank, activity: "idle", ...reported } };
  expect(asReported([{ ...node, health }], view)[0].health).toBe(shown);
});

test.each([
  [
    "the agent's longer words",
    "web-1",
    "container web cannot pull the image",
    "container web cannot pull the image web:2",
  ],
  ["its own if the agent blames another pod", "b-web-1", "container web cannot pull the image", undefined],
  ["its own if the agent's are out of date", "web-1", "container web keeps crashing", undefined],
])("a pod shows %s", (_, name, summary, shown = summary) => {
  const unhealthy = [{ ...crashing[0], pod: { name: "web-1", why: "container web cannot pull the image web:2" } }];
  const view = { health: "Degraded", agent: { state: "alive" }, report: { ...blank, activity: "idle", unhealthy } };
  const pod = { ...web, id: "2", parent: "1", group: "", kind: "Pod", name, health: "Degraded" as const, summary };
  expect(asReported([pod], view as never)[0].summary).toBe(shown);
});

test("every pod that ails as the blamed one does gets the agent's words, and no other", () => {
  const why = "container web cannot pull the image web:[hidden]";
  const unhealthy = [{ ...crashing[0], pod: { name: "web-1", why } }];
  const view = { health: "Degraded", agent: { state: "alive" }, report: { ...blank, activity: "idle", unhealthy } };
  const pod = (name: string, image: string, namespace = "shop") => {
    const metadata = { name, namespace, ownerReferences: [{ controller: true, uid: "1" }] };
    const containerStatuses = [{ name: "web", image, state: { waiting: { reason: "ErrImagePull" } } }];
    return observeOwned({ metadata, status: { containerStatuses } }, { group: "", kind: "Pod" } as never)!.node;
  };
  const pods = [
    pod("web-1", "web:s3cret"),
    pod("web-2", "web:s3cret"),
    pod("web-3", "old"),
    pod("web-1", "x", "other"),
  ];
  const shown = asReported(pods, view as never);
  const short = "container web cannot pull the image";
  expect(shown.map(({ summary }) => summary.trim())).toEqual([why, why, short, short]);
  expect(shown.filter(({ ailment }) => ailment)).toEqual([]);
});
