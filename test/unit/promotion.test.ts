import { describe, expect, test } from "vitest";
import { deadEnd, promotionWait, targetOf } from "../../src/reconcile/promotion.ts";
import { translator } from "../../src/reconcile/stage-sources.ts";
import { mostAtOnce, stepWaits } from "../../src/reconcile/steps.ts";
import { parseSettings } from "../../src/settings/file.ts";
import { withDeclared, withTaken } from "../../src/state/promotion.ts";
import { admitted, broken, counted, healthy, NO_PROOF, type Proof, takenBack } from "../../src/state/proof.ts";
import { blankReport } from "../../src/state/report.ts";

const REPO = "https://git.example/a.git";
const sources = [{ name: "", repo: REPO }];
const MINUTE = 60_000;
/** Commits are named by letters, and each was the head for an hour. */
const dated = (id: string) => ({ id, atMs: (id.charCodeAt(0) - 96) * 60 * MINUTE });

/**
 * Plays a stage's past. "a:x" applies the commit a with the output x, and "a<x" goes back to it; a number is so many
 * minutes of watched health; "ill" breaks that, and "back" asks for a rollback.
 */
function past(story: string): Proof {
  let [proof, nowMs] = [NO_PROOF, 0];
  for (const word of story.split(" ")) {
    const [, id, how, output] = /^(\w)([:<])(\w)$/.exec(word) ?? [];
    if (id) {
      nowMs = Math.max(nowMs, dated(id).atMs);
      const next = { ...dated(id), output, sources, settings: "s", pin: how === "<" ? id : undefined };
      proof = admitted(proof, next, { isRollback: how === "<", leastSoakMs: 30 * MINUTE, nowMs });
      proof = { ...proof, applied: { ...proof.applied!, isWhole: true } };
    } else if (word === "ill") proof = broken(proof);
    else if (word === "back") proof = takenBack(proof);
    else proof = counted(healthy(proof, nowMs, "me"), (nowMs += Number(word) * MINUTE), nowMs, "me");
  }
  return proof;
}

function factsOf(stories: string[], head: string, taken?: string, more = {}) {
  const blank = blankReport({ source: { repo: REPO, path: "." }, settingsHash: "" }, "");
  const stages = stories.map((story, at) => ({
    name: `stage-${at}`,
    progress: { ...blank, activity: "idle" as const, health: "Healthy" as const, proof: past(story) },
    whyNotReady: "",
    isOutdated: false,
  }));
  const promotion = { taken: taken === undefined ? undefined : { ...dated(taken), settings: "s", recipe: "s" } };
  const nowMs = stages[0].progress.proof.spells[0]?.countedMs ?? 0;
  const timing = { soakMs: 30 * MINUTE, settlingMs: 2000, nowMs };
  return { name: "prod", stages, sources, head, promotion, offRef: new Set<string>(), ...timing, ...more };
}

test.for<[string, string[], string, string | undefined, string | undefined, string | undefined]>([
  ["a soak that has ended", ["b:x 30"], "b", "a", "b", undefined],
  ["one that has not", ["b:x 29"], "b", "a", "a", "Soaking"],
  ["a new stage, with nothing soaked", ["b:x 29"], "b", undefined, undefined, "Soaking"],
  ["commits that leave the output alone", ["b:x 10 c:x 10 d:x 10"], "d", "a", "d", undefined],
  ["commits that each change it", ["b:x 20 c:y 20 d:z 20"], "d", "a", "a", "Soaking"],
  ["the newest of two that have soaked", ["b:x 30 c:y 30 d:z 1"], "d", "a", "c", "Soaking"],
  ["a commit that is not Healthy yet", ["b:x 30 c:y"], "c", "a", "b", "StageNotReady"],
  ["a break", ["b:x 29 ill 29"], "b", "a", "a", "Soaking"],
  ["a break after the soak", ["b:x 40 ill"], "b", "a", "a", "StageNotReady"],
  ["a rollback that is only asked for", ["a:w 30 b:x 40 back"], "b", "a", "a", "StageFailed"],
  ["a rollback past two releases", ["b:x 30 c:y 30 d:z 30 b<x 30"], "d", "a", "b", "StageNotReady"],
  ["a release that is tried again", ["a:w 30 b:x 40 a<w 1 b:x 40"], "b", "a", "a", "StageFailed"],
  ["the same output after a good release", ["a:w 30 b:x 1 a<w 1 c:y 1 d:x 30"], "d", "a", "d", undefined],
  ["a revert", ["a:w 30 b:x 30 c:w 1"], "c", "a", "a", "Soaking"],
  ["a stage that was promoted ahead by hand", ["b:x 30 c:y 1"], "c", "c", "c", undefined],
  ["and has a newer commit before it", ["b:x 30 c:y 1 d:z 1"], "d", "c", "c", "Soaking"],
  ["a ref that has gone back", ["a:w 30 b:x 30 a:w 1"], "a", "b", "a", undefined],
  ["two stages, at what both have soaked", ["b:x 30 c:x 1 d:y 1", "b:x 1 c:y 30 d:y 1"], "d", "a", "c", "Soaking"],
  ["two stages with no commit in common", ["b:x 30", "c:x 30"], "c", "a", "a", "StageNotReady"],
])("what a stage takes after %s", ([, stories, head, taken, takes, reason]) => {
  const facts = factsOf(stories, head, taken);
  const target = targetOf(facts);
  expect([target?.id, promotionWait(facts, target)?.reason]).toEqual([takes, reason]);
});

test("a commit that has left the ref is passed over, and a soak that nobody confirms is not one", () => {
  expect(targetOf(factsOf(["b:x 30 c:y 30"], "d", "a", { offRef: new Set(["c"]) }))?.id).toBe("b");
  const facts = factsOf(["b:x 10"], "b", "a");
  expect(promotionWait(facts, targetOf(facts))?.untilMs).toBe(facts.nowMs + 20 * MINUTE);
  const late = { ...facts, nowMs: facts.nowMs + 60 * MINUTE };
  expect([targetOf(late)?.id, promotionWait(late, targetOf(late))?.message]).toEqual([
    "a",
    expect.stringContaining("no agent is watching"),
  ]);
});

test("a spell keeps the commit that began it, and what a revert takes back is passed on", () => {
  const { commits } = past(Array.from("abcdefghijklmnopqrstuvwxyz", (id) => `${id}:x 1`).join(" ")).spells[0];
  expect([commits.length, commits[0].id, commits.at(-1)?.id]).toEqual([20, "z", "a"]);
  expect(past("a:w 30 b:x 30 c:x 1 d:w 1").withdrawn).toEqual(["c", "b"]);
});

test("a long soak keeps its revision among many short ones, and the proof stays small", () => {
  const proof = past(["a:a 600", ...Array.from("bcdefghijklmnop", (id) => `${id}:${id} 31`)].join(" "));
  expect([proof.spells.length, proof.spells.at(-1)?.output]).toEqual([8, "a"]);
});

describe("settings", () => {
  const declaredAt = (id: string, settings: string, minutes = 0) => ({
    id,
    atMs: dated(id).atMs + minutes * MINUTE,
    settings,
  });
  test.for<[string, string, string, ReturnType<typeof declaredAt>[], string]>([
    ["wait for their commit", "b:x 30 c:y 1", "c", [declaredAt("c", "t")], "b s"],
    ["go with it", "c:y 30", "c", [declaredAt("c", "t")], "c t"],
    ["go with a later one", "d:y 30", "d", [declaredAt("c", "t")], "d t"],
    ["go one by one", "b:x 30 c:y 1", "c", [declaredAt("b", "t"), declaredAt("c", "u")], "b t"],
    ["do not go by a soak from before them", "a:w 30 a:x 1", "a", [declaredAt("a", "t", 30)], "a s"],
    ["give those of the earlier stage a moment", "a:w 30", "a", [declaredAt("a", "t", 30)], "a s"],
    ["go alone if it has none", "a:w 31", "a", [declaredAt("a", "t", 30)], "a t"],
  ])("%s", ([, story, head, pending, wanted]) => {
    const facts = factsOf([story], head, "a");
    const target = targetOf({ ...facts, promotion: { ...facts.promotion, pending } });
    expect(`${target?.id} ${target?.settings}`).toBe(wanted);
  });

  test("are forgotten once they are taken back, or passed", () => {
    const taken = { ...declaredAt("a", "s"), recipe: "s" };
    const both = withDeclared(withDeclared({ taken }, declaredAt("b", "t")), declaredAt("c", "u"));
    expect(withDeclared(both, declaredAt("d", "u"))).toBe(both);
    expect(withDeclared(both, declaredAt("d", "s"))).toEqual({ taken });
    expect(withTaken(both, { ...declaredAt("b", "t"), recipe: "t" }).pending).toEqual([declaredAt("c", "u")]);
  });
});

const [CHART, VALUES] = ["https://charts.example/web", "https://git.example/values.git"];
const part = (name: string, repo: string, ref?: string) => ({ name, repo, ref });
test.for<[string, ReturnType<typeof part>[], ReturnType<typeof part>[], string, string, string | undefined]>([
  ["two spellings", [part("", REPO, "main")], [part("", "git@git.example:a", "refs/heads/main")], "new", "old", "old"],
  ["another repository", [part("", REPO)], [part("", VALUES)], "new", "new", undefined],
  ["another ref", [part("", REPO, "release")], [part("", REPO, "main")], "old", "new", undefined],
  ["another ref at its head", [part("", REPO, "release")], [part("", REPO, "main")], "old", "old", "old"],
  [
    "a shared part",
    [part("", REPO), part("v", VALUES)],
    [part("", REPO), part("w", VALUES)],
    "b,v@2",
    "a,w@1",
    "a,v@1",
  ],
  ["a part of its own", [part("", REPO), part("v", VALUES)], [part("", REPO)], "b,v@2", "a", "a,v@2"],
  ["a chart alone", [part("", CHART, "^1")], [part("", REPO), part("chart", CHART, "^1")], "1.2", "a,chart@1.1", "1.1"],
])("a commit of a stage with %s", ([, own, theirs, head, id, wanted]) => {
  expect(translator({ sources: own, head, named: [] }, theirs)(id)).toBe(wanted);
});

test.for<[string[], Record<string, string[]>, string | undefined]>([
  [["a"], { a: ["b"], b: [] }, undefined],
  [["a", "b"], { a: [] }, "b, which does not exist"],
  [["prod"], { prod: ["prod"] }, "prod → prod"],
  [["a"], { a: ["b"], b: ["prod"] }, "prod → a → b → prod"],
  [["a"], { a: ["b"], b: ["a"] }, undefined],
])("promoteFrom %j among %j", ([stages, graph, words]) => {
  const wait = deadEnd({ name: "prod", head: "c", stages }, new Map(Object.entries(graph)));
  expect(wait?.message).toEqual(words && expect.stringContaining(words));
});

const [old, fresh] = [{ git: "old" }, { git: "new" }];
const STANDINGS = {
  /** It lacks the revision. */
  o: { tips: old, isWell: true, isUnderWay: false },
  /** Under way, done, and failed. */
  u: { tips: fresh, isWell: false, isUnderWay: true },
  d: { tips: fresh, isWell: true, isUnderWay: false },
  f: { tips: fresh, isWell: false, isUnderWay: true, hasFailed: true },
  /** It failed at the revision before, was rolled back, or is cut off. */
  e: { tips: old, isWell: false, isUnderWay: true, hasFailed: true },
  r: { tips: old, isWell: false, isUnderWay: false, hasFailed: true },
  x: { tips: old, isWell: false, isUnderWay: false, isCutOff: true },
};

/** Each letter is a member, and each word a step. In the answer, + may go, - waits, ! is stopped, and a dot has the revision. */
test.for<[string, number | string | undefined, string]>([
  ["oo oo", undefined, "++ --"],
  ["du oo", undefined, ".. --"],
  ["dd oo o", undefined, ".. ++ -"],
  ["oooo", 2, "++--"],
  ["duoo", 2, "..+-"],
  ["ooou", 2, "+--."],
  ["oooo", "25%", "+---"],
  ["oo", 0, "--"],
  ["dfoo oo", 3, "..!! !!"],
  ["u f o", undefined, ". . !"],
  ["oo f", undefined, "++ ."],
  ["ooe", 3, "!!+"],
  ["rro", 1, "+-!"],
  ["xoo o", 1, "-+- -"],
  ["or o", 2, "!+ !"],
])("the rollout %j with atOnce %s", ([picture, atOnce, wanted]) => {
  const members = picture.split(" ").map((word, index) =>
    Array.from(word, (letter, at) => ({
      name: `${index}-${at}`,
      step: { of: "app", index, atOnce },
      standing: STANDINGS[letter],
    })),
  );
  const waits = stepWaits(members.flat(), { tips: fresh, soakMs: 0 }, 0);
  const signOf = ({ name, standing }) =>
    standing.tips === fresh
      ? "."
      : ({ RolloutStopped: "!", WaitingForStep: "-" }[waits.get(name)?.reason ?? ""] ?? "+");
  expect(members.map((step) => step.map(signOf).join("")).join(" ")).toBe(wanted);
});

test("a share is rounded down, but not to none", () => {
  expect(["0%", "1%", "50%", "100%"].map((atOnce) => mostAtOnce({ of: "a", index: 0, atOnce }, 5))).toEqual([
    0, 1, 2, 5,
  ]);
});

test.for([
  ["soak: 30", "soak must be a duration"],
  ["step: { of: a, index: -1 }", "step.index must be a whole number"],
  ["step: { of: a, index: 1, atOnce: 150% }", "step.atOnce must be a whole number, or a share"],
  ["dependsOn: [Db]", "dependsOn[0] must be the name of a sync"],
  ["dependsOn: [{ name: a }]", "kind"],
  ["dependsOn: [{ kind: A, name: a, status: 'False' }]", "status needs a condition"],
  ["dependsOn: [{ kind: A, name: a, expression: 'a +' }]", "expression is not valid CEL"],
  ["dependsOn: [{ kind: A, name: a, conditon: Ready }]", "condition"],
])("the setting %s is refused", ([line, words]) => {
  expect(() => parseSettings(`syncs:\n  - name: a\n    repo: ${REPO}\n    ${line}\n`, "a.yaml")).toThrow(words);
});
