import { expect, test } from "vitest";
import { marksIn, marksUnder, type Off, parse, switchedOff } from "../faults/marks.ts";
import { PRUNE_GUARDS, SWITCHES } from "../faults/switches.ts";
import { projectRoot } from "../harness/processes.ts";

const marks = marksUnder(projectRoot);
const markOf = (guard: string) => marks.find((it) => it.guard === guard)!;
const guardsOf = (list: { guard: string }[]) => list.map(({ guard }) => guard).toSorted();

test("each switch has exactly one mark, and each mark a switch", () => {
  expect(guardsOf(marks)).toEqual([...new Set(guardsOf(SWITCHES))]);
  expect(SWITCHES).toHaveLength(marks.length);
});

test("every entry of the list of prune guards has a switch", () => {
  const entries = PRUNE_GUARDS.map(({ guard }) => markOf(guard));
  expect(new Set(entries.map(({ node }) => node))).toEqual(new Set(entries.flatMap(({ parent }) => parent.elements)));
});

test("each switch changes its file, which still parses", () => {
  for (const { guard, off } of SWITCHES) {
    const mark = markOf(guard);
    const edited = switchedOff(mark, off);
    expect(edited, guard).not.toBe(mark.source);
    expect(() => parse(mark.file, edited), guard).not.toThrow();
  }
});

/** `§` stands for the mark. The text before it is not ASCII, so that bytes and characters differ. */
function edit(code: string, off: Off) {
  const [before, mark] = ['"…";', "\n// Guard: it holds.\n"];
  const edited = marksIn("a.ts", before + code.replace("§", mark)).map((it) => switchedOff(it, off));
  return edited.join().replace(before, "").replace(mark, "");
}

test.each<[string, Off, string]>([
  ["if (a) §b(); c();", "drop", "if (a) ; c();"],
  ["[a, §...b.c(), d]", "drop", "[a, d]"],
  ["x = { §a: 1, b }", "drop", "x = { b }"],
  ["f(a.b()§.c(d), e)", "drop", "f(a.b(), e)"],
  ["if (a) §throw b;", { statement: "c();" }, "if (a) c();"],
  ["a && §b.c(d) && e", { value: "true" }, "a && true && e"],
  ["§export const a = (b) => b.c;", { value: "0" }, "export const a = (b) => 0;"],
  ["§if (a || b) c(); else d();", { condition: "true" }, "if (true) c(); else d();"],
  ["x = { §a: b ? c : d }", { condition: "false" }, "x = { a: false ? c : d }"],
  ["§a.b = c(d, e);", { callee: "Object.is" }, "a.b = Object.is(d, e);"],
])("%s with %j becomes %s", (code, off, expected) => {
  expect(edit(code, off).replace(/ +/g, " ")).toBe(expected);
});

test("a switch that does not fit its code, or a mark above no code, is refused", () => {
  expect(() => edit("§const a = b;", { condition: "true" })).toThrow("does not fit the VariableDeclaration");
  expect(() => edit("§if (a) b();", { value: "true" })).toThrow("does not fit the IfStatement");
  expect(() => edit("{ a(); §}", "drop")).toThrow("no code starts right below");
});
