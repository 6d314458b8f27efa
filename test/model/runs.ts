import fc from "fast-check";

export const SEED = Number(process.env.MODEL_SEED ?? 1);
export const RUNS = Number(process.env.MODEL_RUNS ?? 1);

/** `play` gives a history's diary, or throws. */
export function playSome<H>(histories: fc.Arbitrary<H>, seed: number, play: (history: H) => Promise<string[]>) {
  return fc.assert(
    fc.asyncProperty(histories, async (history) => {
      const diary = await play(history);
      if (process.env.MODEL_DIARY) console.log(diary.join("\n"));
    }),
    { seed, numRuns: RUNS, unbiased: true, endOnFailure: !process.env.MODEL_SHRINK },
  );
}
