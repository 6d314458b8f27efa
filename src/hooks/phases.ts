import pMap from "p-map";
import { failure } from "../apply/refusal.ts";
import { MOST_IN_FLIGHT } from "../kube/throttle.ts";
import { FailedHook, LateHook, SyncError } from "../model/errors.ts";
import type { Hook, HookGroup, HookState, Phase } from "../model/hooks.ts";
import { CRD, kindId } from "../model/identity.ts";
import type { Outcome } from "../model/outcome.ts";
import { clearHook, startHook } from "./objects.ts";
import { healthyBelow, hooksOf, inBatches, inOrder, inRun, stepOf } from "./plan.ts";
import { applyPrerequisites, type PrerequisitePlace } from "./prerequisites.ts";
import { resultsOf, type HookWaits } from "./results.ts";

/** One group's hooks, and where it is kept how far they have come. */
export interface GroupRun extends Pick<HookGroup, "all"> {
  readonly state: HookState;
  /** How to get past a hook that has failed. */
  readonly advice: string;
  note(change: Partial<HookState>): void;
  /** Makes what has been noted outlast a crash. */
  save(): Promise<void>;
}

export interface PhasePlace extends PrerequisitePlace, Pick<HookWaits, "wait"> {
  /** Returns once every member of a lower wave is healthy. What it throws is passed on as it is. */
  readonly untilHealthy: (belowWave: number) => Promise<void>;
}

/** A group's hooks of one phase, as its run applies them. */
interface Part {
  readonly run: GroupRun;
  readonly all: readonly Hook[];
}

/** Runs hooks. Each step is saved before the next begins, so that a later pass goes on from there. */
export class PhaseRunner {
  readonly outcomes: Outcome[] = [];
  readonly #place: PhasePlace;

  constructor(place: PhasePlace) {
    this.#place = place;
  }

  /** The groups' hooks take turns by weight. Once the members are applied, a failure stops only its own group. */
  async run(phase: Phase, runs: readonly GroupRun[], lastWave = Infinity): Promise<void> {
    const parts = runs
      .filter(({ state }) => !state.finished.includes(phase))
      .map((run) => ({ run, all: hooksOf(run, phase, run.state).map((hook) => inRun(hook, phase, run.state)) }));
    const errors = new Map<Part, SyncError>();
    const fail = (part: Part, error: unknown): void => {
      if (!(error instanceof SyncError) || (phase !== "post" && phase !== "test")) throw error;
      errors.set(part, error);
    };
    const due = new Map<Hook, Part>();
    for (const part of parts) {
      const { done, failure: earlier } = part.run.state;
      const open = part.all.filter((hook) => hook.spec.weight <= lastWave && !done.includes(stepOf(phase, hook)));
      if (open.length > 0 && earlier?.isFinal) fail(part, new FailedHook(earlier.hook, earlier.message));
      for (const hook of open) due.set(hook, part);
    }

    for (const batch of inBatches(inOrder([...due.keys()]))) {
      const part = batch[0] && due.get(batch[0]);
      if (!part || errors.has(part)) continue;
      const [first] = errors.values();
      // A failure is not hidden behind a wait for health.
      await this.#place
        .untilHealthy(healthyBelow(batch, phase))
        .catch((wait: unknown) => Promise.reject(first ?? wait));
      await this.#runBatch(phase, batch, part).catch((error: unknown) => fail(part, error));
    }
    if (lastWave === Infinity) for (const part of parts) if (!errors.has(part)) await this.#finish(phase, part);
    const [error] = [...errors.values()].toSorted((a, b) => Number(b.retry) - Number(a.retry));
    if (error) throw error;
  }

  async #finish(phase: Phase, { run, all }: Part): Promise<void> {
    await this.#clear(all, "succeeded");
    const { installing, finished } = run.state;
    run.note({ installing: installing.filter((it) => it.phase !== phase), finished: [...finished, phase], done: [] });
    if (all.length > 0) await run.save();
  }

  async #runBatch(phase: Phase, batch: readonly Hook[], { run, all }: Part): Promise<void> {
    this.outcomes.push(...(await applyPrerequisites(batch, this.#place)));
    await this.#each(batch, (hook) => startHook(hook, this.#place));
    const {
      succeeded,
      failed,
      hook: culprit,
      message,
      isLate,
    } = await resultsOf(phase, batch, this.#place, run.advice);
    const isFinal = failed.length > 0;
    const done = [...run.state.done, ...succeeded.map((hook) => stepOf(phase, hook))];
    run.note({
      done,
      failure: message === undefined ? undefined : { message: this.#place.redact(message), isFinal, hook: culprit },
    });
    this.outcomes.push(...succeeded.map((ref): Outcome => ({ ref, action: "ran" })));
    await run.save();
    if (batch.some((hook) => kindId(hook) === CRD)) await this.#place.cluster.discovery.refresh(performance.now());
    if (message === undefined) return;
    await this.#clear(failed, "failed");
    const earlier = all.filter((hook) => done.includes(stepOf(phase, hook)));
    // A hook that still runs may need the earlier ones, such as its account.
    if (isFinal && succeeded.length + failed.length === batch.length) await this.#clear(earlier, "succeeded");
    const shown = this.#place.redact(message);
    throw isLate ? new LateHook(culprit, shown) : new FailedHook(culprit, shown, { retry: !isFinal });
  }

  async #clear(hooks: readonly Hook[], result: "succeeded" | "failed"): Promise<void> {
    for (const batch of inBatches(hooks).toReversed())
      await this.#each(batch, (hook) => clearHook(hook, result, this.#place));
  }

  async #each(hooks: readonly Hook[], work: (hook: Hook) => Promise<void>): Promise<void> {
    const attempt = (hook: Hook): Promise<SyncError[]> =>
      work(hook).then(
        () => [],
        (cause: unknown) => [failure(hook, cause, this.#place.redact).error],
      );
    const [error] = (await pMap(hooks, attempt, { concurrency: MOST_IN_FLIGHT })).flat();
    this.#place.call.signal.throwIfAborted();
    if (error) throw new SyncError("HookFailed", `The hook ${error.message}`, { retry: true });
  }
}
