import fc from "fast-check";
import { expect, test } from "vitest";
import { LineSplitter, LogCursor, LONGEST_LINE, parseLine } from "../../src/inspect/log-text.ts";

test("a node's time is brought to UTC and to one width, and a line with none is not the container's", () => {
  expect(parseLine("2026-05-01T08:00:00.5+08:00 up")).toEqual({ time: "2026-05-01T00:00:00.500000000Z", text: "up" });
  expect(parseLine("unable to retrieve container logs for containerd://1")).toBeUndefined();
});

test("a line that never ends takes no more memory than the longest that is shown", () => {
  const splitter = new LineSplitter();
  for (let chunk = 0; chunk < 100; chunk++) expect(splitter.push("x".repeat(50_000))).toEqual([]);
  expect(splitter.rest.length).toBeLessThan(2 * LONGEST_LINE);
  expect(splitter.push("\nnext\n")[1]).toBe("next");
});

function readInTurns(log: { time: string; text: string }[], cuts: number[]) {
  const cursor = new LogCursor();
  return [...cuts, Infinity].flatMap((cut) => {
    const sinceMs = Date.parse(cursor.rewind() ?? "1970-01-01");
    const sent = log.filter(({ time }) => Date.parse(time) >= sinceMs).slice(0, cut);
    return sent.filter((line) => cursor.advance(line));
  });
}

const at = (ms: number) => new Date(1e12 + ms).toISOString();
const cuts = fc.array(fc.nat(30));

test("wherever connections break, each line comes once, although many share a time and a text", () => {
  const steps = fc.array(fc.tuple(fc.constantFrom(0, 0, 1, 700), fc.constantFrom("a", "b")), { maxLength: 30 });
  fc.assert(
    fc.property(steps, cuts, (lines, breaks) => {
      let nowMs = 0;
      const log = lines.map(([stepMs, text]) => ({ time: at((nowMs += stepMs)), text }));
      expect(readInTurns(log, breaks)).toEqual(log);
    }),
  );
});

test("and although stdout and stderr are slightly out of order", () => {
  fc.assert(
    fc.property(fc.array(fc.nat(500), { maxLength: 30 }), cuts, (lags, breaks) => {
      const log = lags.map((lagMs, index) => ({ time: at(index * 100 - lagMs), text: `line ${index}` }));
      expect(readInTurns(log, breaks)).toEqual(log);
    }),
  );
});
