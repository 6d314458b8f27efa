import { randomUUID } from "node:crypto";
import { sortBy } from "es-toolkit";
import { tolerate } from "../kube/errors.ts";
import { asSyncError, FailedHook } from "../model/errors.ts";
import { WHOLE_SYNC, type HookState, type Phase } from "../model/hooks.ts";
import { keyOf } from "../model/identity.ts";
import type { RenderedChart } from "../model/manifest.ts";
import type { Outcome } from "../model/outcome.ts";
import { isContainer } from "../objects/containers.ts";
import type { PrunePlan } from "../prune/plan.ts";
import { redactor } from "../secrets/redact.ts";
import { findFate } from "./deletion-facts.ts";
import {
  afterRollout,
  dueAtDeletion,
  hasLeft,
  releasesIn,
  waitingFor,
  withWaiting,
  type Fate,
  type HookedRelease,
} from "./deletion-plan.ts";
import type { DeleteHookStore, RunSettings, SavedDeleteHooks } from "./deletion-store.ts";
import { letGoOfHook } from "./objects.ts";
import { PhaseRunner, type GroupRun, type PhasePlace } from "./phases.ts";
import type { HookTrigger } from "./plan.ts";

export type Plan = () => Promise<PrunePlan>;
export type CarryOut = (plan: Plan) => Promise<Outcome[]>;

export interface DeletionTrigger extends HookTrigger {
  /** Set when the whole sync is removed, and with it every release. */
  readonly removal?: { readonly retry: boolean; readonly skipsHooks: boolean };
}

export interface DeletionPlace extends Omit<PhasePlace, "redact"> {
  readonly saved: DeleteHookStore;
  readonly settings: RunSettings;
  readonly trigger: DeletionTrigger;
  /** The ways past a failed hook. `id` is what the annotation that skips it has to say. */
  readonly advice: (id: string) => string;
}

const ID_CHARS = 8;

function skipped(release: HookedRelease, why: string): Outcome[] {
  return dueAtDeletion(release).map(({ phase, hook }) => ({
    ref: hook,
    action: "skipped",
    reason: `this ${phase} hook is not run, since ${why}`,
  }));
}

function hasPreDelete(release: HookedRelease): boolean {
  return dueAtDeletion(release)[0]?.phase === "pre-delete";
}

/** Saves a sync's delete hooks while their releases are in Git, and runs them around the prune of those that have left. */
export class DeleteHooks {
  readonly #place: DeletionPlace;
  readonly #outcomes: Outcome[] = [];
  /** By release, as of the latest plan. */
  readonly #fates = new Map<string, Fate>();
  readonly #failed = new Set<string>();
  #saved: SavedDeleteHooks | undefined;

  constructor(place: DeletionPlace) {
    this.#place = place;
  }

  /** Comes before the members of a commit are written. Answers with the hooks that will never run. */
  async save(charts: readonly RenderedChart[] = []): Promise<Outcome[]> {
    const { store, desired, saved, settings, members, setId, trigger, call } = this.#place;
    if (!store.state.record.hasDeleteHooks) {
      if (!desired.deleteHooks?.length) return [];
      store.dispatch({ type: "DeleteHooksSaved", hasDeleteHooks: true });
      await store.checkpoint("AroundHook", call);
    }
    if (trigger.resync !== undefined) saved.forget();
    const before = (await saved.read(call)) ?? { folders: [], hooked: [] };
    const isLeftOver = (key: string): boolean => !desired.has(key) && members.index.get(key)?.setId === setId;
    const { releases, renamed } = afterRollout(before, releasesIn(desired, charts), charts, isLeftOver);
    for (const it of before.hooked) if (it.state && !hasLeft(it, releases)) await this.#letGo(it, "stop");
    await this.#write({ ...releases, settings });
    return renamed.flatMap((it) => skipped(it, "its chart has moved"));
  }

  /** Has the plan carried out. It only ever puts deletions off. A failed hook is among the outcomes. */
  async around(plan: Plan, carryOut: CarryOut): Promise<Outcome[]> {
    if (this.#place.trigger.removal) this.#saved = await this.#place.saved.read(this.#place.call);
    if (this.#leaving.length === 0) return carryOut(plan);

    let last: PrunePlan | undefined;
    let waiting = new Map<string, string>();
    const outcomes = await carryOut(async () => {
      last = await plan();
      waiting = await this.#beforeDeletion(last);
      return withWaiting(last, waiting);
    });
    for (const { release } of this.#leaving.toReversed()) await this.#afterDeletion(release, waiting);

    // What only the post-delete hooks needed, such as their Namespace, goes last.
    const stillWaiting = this.#waitingIn(last?.rulings ?? []);
    const isFree = (key: string): boolean => waiting.has(key) && !stillWaiting.has(key);
    if (![...waiting.keys()].some(isFree)) return [...outcomes, ...this.#outcomes];
    const rest = await carryOut(async () => {
      const { rulings, holds } = last ?? (await plan());
      last = undefined;
      const deferred = [...this.#place.store.state.record.waiting];
      return { rulings: rulings.filter(({ live }) => isFree(keyOf(live))), holds, waiting: deferred };
    });
    return [...outcomes.filter(({ ref }) => !isFree(keyOf(ref))), ...rest, ...this.#outcomes];
  }

  /** The whole sync's hooks come first, since all else may have to wait for them. */
  get #leaving(): HookedRelease[] {
    const saved = this.#saved;
    const left = saved?.hooked.filter((it) => this.#place.trigger.removal ?? hasLeft(it, saved)) ?? [];
    return sortBy(left, [({ release }) => Number(release !== WHOLE_SYNC)]);
  }

  #find(release: string): HookedRelease | undefined {
    return this.#saved?.hooked.find((it) => it.release === release);
  }

  #waitingIn(rulings: PrunePlan["rulings"], releases = this.#leaving): Map<string, string> {
    return new Map(
      releases.flatMap((it) => [...waitingFor(it, this.#fates.get(it.release) ?? { do: "nothing" }, rulings)]),
    );
  }

  /** Runs the pre-delete hooks that are due, and answers with the deletions that still have to wait. */
  async #beforeDeletion({ rulings }: PrunePlan): Promise<Map<string, string>> {
    const { trigger } = this.#place;
    this.#fates.clear();
    for (const it of this.#leaving) {
      const whole = this.#leaving.filter((other) => other.release === WHOLE_SYNC && hasPreDelete(other));
      const waiting = new Set(this.#waitingIn(rulings, whole).keys());
      const isAsked = trigger.removal?.skipsHooks || (it.state && it.state.id.slice(0, ID_CHARS) === trigger.skip);
      const fate: Fate = isAsked
        ? { do: "skip", why: "that was asked for" }
        : await findFate(it, rulings, { isRollback: trigger.isRollback, waiting }, this.#place);
      this.#fates.set(it.release, fate);
      if (fate.do === "skip") {
        this.#outcomes.push(...skipped(it, fate.why));
        await this.#end(it, "stop");
      }
      const isDeleting = fate.do === "wait" && !hasPreDelete(it);
      if (fate.do === "run" || isDeleting) await this.#replace(it.release, { ...it, state: this.#stateOf(it) });
      if (fate.do === "run") await this.#run(it.release, "pre-delete");
    }
    return this.#waitingIn(rulings);
  }

  async #afterDeletion(release: string, waiting: ReadonlyMap<string, string>): Promise<void> {
    const { members, setId } = this.#place;
    const it = this.#find(release);
    if (this.#fates.get(release)?.do !== "run" || !it?.state?.finished.includes("pre-delete")) return;
    const isThere = (key: string): boolean => {
      const live = members.index.get(key);
      return live?.setId === setId && !live.terminating && !live.controller && !(waiting.has(key) && isContainer(live));
    };
    if (it.members.some(isThere)) return;
    await this.#run(release, "post-delete");
    if (!this.#failed.has(release)) await this.#end(it, "finish");
  }

  /** A failed phase starts over when a person asks for that. */
  #stateOf({ release, state }: HookedRelease): HookState {
    const { resync, removal } = this.#place.trigger;
    const isAsked = (resync !== undefined && resync !== state?.resync) || (removal?.retry && state?.failure?.isFinal);
    if (state && !(state.failure && isAsked && !this.#failed.has(release))) return state;
    const finished = state?.finished ?? [];
    return { output: "", preOutput: "", id: randomUUID(), installing: [], finished, done: [], resync };
  }

  async #run(release: string, phase: Phase): Promise<void> {
    const it = this.#find(release);
    if (!it?.state || this.#failed.has(release)) return;
    let { state } = it;
    const run: GroupRun = {
      all: it.hooks,
      advice: "",
      get state() {
        return state;
      },
      note: (change) => void (state = { ...state, ...change }),
      save: () => this.#replace(release, { ...it, state }),
    };
    const runner = new PhaseRunner(this.#placeOf(it));
    try {
      await runner.run(phase, [run]);
      await run.save();
    } catch (cause) {
      this.#place.call.signal.throwIfAborted();
      const { message, retry } = asSyncError(cause);
      const problem = `${message.trimEnd()} ${this.#place.advice(state.id.slice(0, ID_CHARS))}`;
      const ref = dueAtDeletion({ ...it, state })[0]?.hook;
      if (!ref) throw cause;
      this.#failed.add(release);
      const hook = cause instanceof FailedHook ? cause.hook : undefined;
      this.#outcomes.push({ ref, action: "failed", error: new FailedHook(hook, problem, { retry, cause }) });
    } finally {
      this.#outcomes.push(...runner.outcomes);
    }
  }

  #placeOf({ hooks }: HookedRelease): PhasePlace {
    return { ...this.#place, redact: redactor(hooks.map(({ manifest }) => manifest)) };
  }

  async #end(release: HookedRelease, how: "stop" | "finish"): Promise<void> {
    if (release.state) await this.#letGo(release, how);
    await this.#replace(release.release, undefined);
  }

  async #letGo(release: HookedRelease, how: "stop" | "finish"): Promise<void> {
    // The hook may have failed for lack of this very right, and skipping it is the way out.
    for (const hook of release.hooks) await letGoOfHook(hook, how, this.#placeOf(release)).catch(tolerate(403));
  }

  async #replace(release: string, next: HookedRelease | undefined): Promise<void> {
    const saved = this.#saved;
    if (!saved) return;
    await this.#write({ ...saved, hooked: saved.hooked.flatMap((it) => (it.release === release ? (next ?? []) : it)) });
  }

  async #write(next: SavedDeleteHooks): Promise<void> {
    const { saved, store, call } = this.#place;
    await saved.write(next, call);
    this.#saved = await saved.read(call);
    if (!this.#saved) store.dispatch({ type: "DeleteHooksSaved", hasDeleteHooks: undefined });
  }
}
