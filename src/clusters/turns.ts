import { noop } from "es-toolkit";
import PQueue from "p-queue";
import { Slots } from "../time/slots.ts";

/**
 * Keeps a thousand clusters from all being worked on at once, which would have every request time out. A cluster takes one
 * slot however many of its syncs are at work, and gives it up if it is slow, so that it holds up no other.
 */
export class ClusterTurns {
  /** Its first work reads all that it serves, over many new connections. */
  readonly #first = new Slots(8, 3000);
  readonly #later = new Slots(32, 500);
  readonly #greetings = new PQueue({ intervalCap: 5, interval: 100 });

  /** Resolves when one more cluster may be contacted for the first time. */
  readonly untilGreeting = (): Promise<void> => this.#greetings.add(noop);

  /** Gives the way to run one cluster's jobs. `answers` says whether it does, so that one which hangs waits outside. */
  of(answers: () => Promise<boolean>): (job: () => Promise<void>) => Promise<void> {
    let turn: Promise<() => void> | undefined;
    let [jobs, hasWorked] = [0, false];
    const take = async (): Promise<() => void> => {
      const isFirst = !hasWorked && (await answers());
      hasWorked ||= isFirst;
      const slots = isFirst ? this.#first : this.#later;
      return new Promise((begin) => void slots.run(() => new Promise<void>((end) => begin(end))));
    };
    return async (job) => {
      jobs++;
      const end = await (turn ??= take());
      await job().finally(() => {
        if (--jobs > 0) return;
        turn = undefined;
        end();
      });
    };
  }
}
