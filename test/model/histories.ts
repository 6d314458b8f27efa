import fc from "fast-check";
import { isPrunable, MOVABLE, REPOS, type SyncName, SYNCS } from "./cast.ts";
import { type Meddling, MEDDLINGS } from "./meddling.ts";
import { type OutageName, OUTAGES } from "./outages.ts";
import type { Round } from "./play.ts";
import { SUFFIXES } from "./roster.ts";
import type { Steering } from "./steering.ts";
import { type FaultName, FAULTS, type Trap } from "./traps.ts";
import { BREAKAGES, type Edit } from "./tree.ts";

/** These take a minute, or the whole API server, so only the fault run has them, in histories of their own. */
const isSlow = (kind: string) => /times out|restart/.test(kind);
/** These cost the start of a process, and are drawn less often. */
const isCrash = (kind: string) => /SIGKILL|full/.test(kind);

export const weighted = <T>(...choices: [number, fc.Arbitrary<T>][]) =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
export const oneOf = <T>(values: readonly T[]) => fc.constantFrom(...values);
export const some = <T>(item: fc.Arbitrary<T>, minLength: number, maxLength: number) =>
  fc.array(item, { minLength, maxLength, size: "max" });

export const quick = <T extends string>(kinds: T[]) =>
  weighted(
    ...kinds.filter((it) => !isSlow(it)).map((it): [number, fc.Arbitrary<T>] => [isCrash(it) ? 1 : 4, oneOf([it])]),
  );

const name = oneOf(MOVABLE);
const sync = oneOf(SYNCS);
const meddling = oneOf(Object.keys(MEDDLINGS) as Meddling[]);

const put = fc.record({
  put: name,
  sync,
  file: oneOf(["a.yaml", "b.yaml", "deep/c.yml"]),
  value: fc.nat(3),
  policy: oneOf([undefined, undefined, undefined, undefined, undefined, "abandon", "delete", "delete"] as const),
});

const edit = weighted<Edit>(
  [16, put],
  [14, fc.record({ drop: name })],
  [8, fc.record({ move: name, by: fc.integer({ min: 1, max: SYNCS.length - 1 }) })],
  [5, fc.record({ mend: sync })],
  [1, fc.record({ break: sync, how: oneOf(BREAKAGES) })],
);
const edits = some(edit, 2, 16);

const trap = weighted<Trap>(
  [
    8,
    fc.record({
      on: oneOf(["write", "write", "member write", "member write", "delete", "read"] as const),
      skip: fc.nat(3),
      fault: quick(Object.keys(FAULTS) as FaultName[]),
    }),
  ],
  [1, fc.record({ on: oneOf(["write", "member write"] as const), skip: fc.nat(2), push: edits })],
  [2, fc.record({ on: oneOf(["delete", "delete", "member write"] as const), skip: fc.nat(0), meddle: meddling })],
);

/** Only shards ask questions, so these traps lie idle beside a lone agent. */
const questionTrap = weighted<Trap>(
  [
    2,
    fc.record({ on: oneOf(["question"] as const), skip: fc.nat(3), fault: quick(Object.keys(FAULTS) as FaultName[]) }),
  ],
  [1, fc.record({ on: oneOf(["question"] as const), skip: fc.nat(3), push: edits })],
);

const steering = weighted<Steering | undefined>(
  [5, oneOf([undefined])],
  [2, fc.record({ suspend: sync })],
  [2, fc.record({ pin: sync, pushesBack: fc.nat(3) })],
  [2, fc.record({ resume: sync })],
);

const round = (mostTraps: number): fc.Arbitrary<Round> =>
  fc.record({
    edits,
    byHand: some(fc.tuple(meddling, name), 0, 2),
    steering,
    listing: fc.option(fc.record({ rename: sync, suffix: oneOf(SUFFIXES) }), { nil: undefined, freq: 2 }),
    traps: fc.tuple(some(trap, 0, mostTraps), some(questionTrap, 0, 1)).map((lists) => lists.flat()),
    outage: fc.option(quick(Object.keys(OUTAGES) as OutageName[]), { nil: undefined, freq: 2 }),
    afterCrash: edits,
    end: oneOf(["pause", "pause", "pause", "pause", "rush", "settle", "settle"] as const),
  });

/**
 * A suspended or pinned sync is given an object by each of the others. Then it is rolled back to before that, or must
 * give them back while it stands still again. Other rounds seldom get this far: their faults hold most prunes.
 */
const handOver = fc
  .record({
    steered: sync,
    isPinned: fc.boolean(),
    isRolledBack: fc.boolean(),
    names: fc.shuffledSubarray(MOVABLE.filter(isPrunable), { minLength: 2, maxLength: 2 }),
    traps: some(questionTrap, 0, 2),
  })
  .map(({ steered, isPinned, isRolledBack, names, traps }): Round[] => {
    const others = SYNCS.filter((it) => it !== steered);
    const place = (syncs: SyncName[]) =>
      names.map((it, at) => ({ put: it, sync: syncs[at], file: "a.yaml", value: 0 }));
    const standStill = isPinned ? { pin: steered, pushesBack: 0 } : { suspend: steered };
    return [
      { edits: place(others), end: "settle" },
      { steering: standStill, edits: place([steered, steered]), traps, end: "settle" },
      isRolledBack
        ? { steering: { pin: steered, pushesBack: REPOS.length }, edits: [], end: "settle" }
        : { steering: standStill, edits: place(others), end: "settle" },
    ];
  });

/** A sync is removed, in the same change that moves some objects to or from it, and then comes back. */
const removal = fc
  .record({
    removed: sync,
    moves: some(put, 0, 6),
    traps: some(
      trap.filter((it) => !it.push),
      0,
      2,
    ),
  })
  .map(({ removed, moves, traps }): Round[] => [
    { edits: moves, listing: { remove: removed }, traps, end: "settle" },
    { edits: [], listing: { restore: removed }, end: "rush" },
  ]);

/** A first commit that fills the folders, then `rounds` more, a hand-over and a removal. */
export const histories = (rounds: { least: number; most: number }, mostTraps: number) =>
  fc
    .tuple(some(put, 8, 16), some(trap, 0, 1), some(round(mostTraps), rounds.least, rounds.most), handOver, removal)
    .map(([first, traps, rest, ...last]): Round[] => [{ edits: first, traps, end: "pause" }, ...rest, ...last.flat()]);
