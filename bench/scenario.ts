import type { Changes } from "../test/harness/repo.ts";
import type { Stage } from "../test/harness/stage.ts";

export interface Figure {
  name: string;
  value: number;
  unit: string;
  atMost?: number;
  atLeast?: number;
}

export interface Bench {
  /** Object counts, ascending. Each scenario derives its own size from them, so small ones give a quick trial. */
  sizes: number[];
  /** Runs `play` on a fresh API server, and a packed repository that holds this commit or these commits. */
  fresh: <T>(history: Changes | Changes[], play: (stage: Stage) => Promise<T>) => Promise<T>;
  record: (name: string, value: number, unit: string, target?: Pick<Figure, "atMost" | "atLeast">) => void;
}

export type Scenario = (bench: Bench) => Promise<void>;

export const smallest = ({ sizes }: Bench) => sizes[0];
export const largest = ({ sizes }: Bench) => sizes.at(-1)!;
