// The rollouts in steps of one process. Each member's state is read once for all who wait, and only when it has changed.

import { countBy, groupBy, isEqual, mapValues, sortBy, uniq } from "es-toolkit";
import pMap from "p-map";
import { clusterNowMs, onOwnClockMs } from "../kube/clock.ts";
import { formatSyncOrigin } from "../model/sync-origin.ts";
import { CONFIRMATION_MS } from "../reconcile/promotion.ts";
import type { Tips } from "../reconcile/stage-sources.ts";
import {
  ofCommit,
  standingOf,
  stepWaits,
  UNKNOWN,
  type Goal,
  type Member,
  type Standing,
  type Step,
} from "../reconcile/steps.ts";
import { soakMsOf } from "../reconcile/waits.ts";
import type { Refused, Settings, SyncSettings } from "../settings/schema.ts";
import { CATALOG, type Wait } from "../state/wait.ts";
import type { Job, WorkQueue } from "../time/work-queue.ts";
import type { SyncStates } from "./sync-states.ts";

interface Place {
  readonly states: SyncStates;
  readonly queue: WorkQueue;
  readonly watch: boolean;
  readonly fleet: () => { readonly settings: Settings };
}

/** A member that has a revision to take. */
export interface Asker {
  readonly settings: SyncSettings;
  readonly commitId: string;
  readonly tips: Tips;
  /** With `promoteFrom`: when that was the head. */
  readonly atMs?: number | undefined;
  /** Called when the answer has changed. Without it, the question has no effect. */
  readonly wake?: (() => void) | undefined;
}

/** A command watches no status. */
const UNWATCHED_MS = 400;

export class Rollouts {
  readonly #place: Place;
  readonly #all = new Map<string, Rollout>();
  #refs: { readonly of: Settings; readonly byRollout: Record<string, (string | undefined)[]> } | undefined;

  constructor(place: Place) {
    this.#place = place;
    place.states.watch([CATALOG], Infinity, () => {
      for (const [of, rollout] of this.#all) if (!rollout.refreshMembers()) this.#all.delete(of);
    });
  }

  /** Undefined if it is the member's turn. It then has its place until `release`. */
  waitOf(asker: Asker, { of }: Step): Promise<Wait | undefined> {
    const rollout = this.#all.get(of) ?? new Rollout(this.#place, of);
    this.#all.set(of, rollout);
    return rollout.ask(asker);
  }

  /** The refs that its members name for their own repositories. */
  refsOf({ of }: Step): (string | undefined)[] {
    const { settings } = this.#place.fleet();
    if (this.#refs?.of !== settings) {
      const members = groupBy(
        settings.syncs.filter(({ step }) => step),
        ({ step }) => ` ${step?.of}`,
      );
      this.#refs = { of: settings, byRollout: mapValues(members, (all) => uniq(all.map(({ ref }) => ref))) };
    }
    return this.#refs.byRollout[` ${of}`] ?? [];
  }

  /** The member's pass has ended, so its state speaks for it. */
  release({ name, step }: SyncSettings): void {
    if (step) this.#all.get(step.of)?.release(name);
  }

  /** It has nothing to wait for any longer, or is about to ask again. */
  leave({ name, step }: SyncSettings): void {
    if (step) this.#all.get(step.of)?.waiting.delete(name);
  }
}

/** It takes no place in its step. */
function unmadeMember({ origin, name = formatSyncOrigin(origin), why }: Refused, step: Step): Member {
  return { name, step, standing: { ...UNKNOWN, isCutOff: true, why: `which is refused: ${why}` } };
}

class Rollout {
  readonly waiting = new Map<string, { readonly asker: Asker; readonly message: string }>();
  readonly #place: Place;
  readonly #of: string;
  readonly #job: Job;
  readonly #standings = new Map<string, Standing>();
  /** Those that have been told to go, and whose state may not show that yet. */
  readonly #letIn = new Set<string>();
  readonly #changed = new Set<string>();
  readonly #answers = new Map<string, Map<string, Wait | undefined>>();
  #members: { readonly name: string; readonly step: Step; readonly standing?: Standing }[] = [];
  #sharers: Readonly<Record<string, number>> | undefined;
  #settings: Settings | undefined;
  #stops: (() => void)[] = [];
  #reading: Promise<void> = Promise.resolve();
  #readMs = -Infinity;

  constructor(place: Place, of: string) {
    this.#place = place;
    this.#of = of;
    this.#job = place.queue.job(`rollout ${of}`, () => this.#review());
  }

  async ask(asker: Asker): Promise<Wait | undefined> {
    const { name } = asker.settings;
    this.refreshMembers();
    await this.#read();
    const wait = this.#answer(asker);
    if (asker.wake && wait) this.waiting.set(name, { asker, message: wait.message });
    if (asker.wake && !wait) this.#letIn.add(name);
    if (asker.wake && !wait) this.#answers.clear();
    if (wait && this.#changed.size > 0) this.#job.add();
    this.#lookAgainAfter(wait);
    return wait && { ...ofCommit(wait, asker.commitId), untilMs: onOwnClockMs(wait.untilMs ?? Infinity) };
  }

  release(name: string): void {
    if (!this.#letIn.delete(name)) return;
    this.#answers.clear();
    this.#noteChange(name);
  }

  /** False if none is left. */
  refreshMembers(): boolean {
    const { states, fleet } = this.#place;
    const { settings } = fleet();
    if (settings === this.#settings) return this.#members.length > 0;
    this.#settings = settings;
    const members = settings.syncs.flatMap((it) => (it.step?.of === this.#of ? { name: it.name, step: it.step } : []));
    // Guard: a step is not done while one of its syncs cannot be made.
    const unmade = (settings.refused ?? []).flatMap((it) =>
      it.step?.of === this.#of ? unmadeMember(it, it.step) : [],
    );
    const running = new Set(members.map(({ name }) => name));
    this.#members = sortBy(
      [...members, ...unmade.filter(({ name }) => !running.has(name))],
      [({ step }) => step.index, "name"],
    );
    this.#sharers = undefined;
    for (const stop of this.#stops) stop();
    this.#stops = members.map(({ name }) => states.watch([name], Infinity, () => this.#noteChange(name)));
    this.#answers.clear();
    for (const { name } of members) this.#noteChange(name);
    return members.length > 0;
  }

  #noteChange(name: string): void {
    this.#changed.add(name);
    if (this.waiting.size > 0) this.#job.add();
  }

  #read(): Promise<void> {
    const { watch } = this.#place;
    const readOne = async (name: string): Promise<void> => {
      const standing = await this.#standingOf(name).catch((error: unknown) => {
        this.#changed.add(name);
        throw error;
      });
      if (isEqual(standing, this.#standings.get(name))) return;
      this.#standings.set(name, standing);
      this.#sharers = undefined;
      this.#answers.clear();
    };
    const readAll = async (): Promise<void> => {
      if (!watch && performance.now() > this.#readMs + UNWATCHED_MS) {
        this.#readMs = performance.now();
        for (const { name, standing } of this.#members) if (!standing) this.#changed.add(name);
      }
      const names = [...this.#changed];
      this.#changed.clear();
      await pMap(names, readOne, { concurrency: 16, stopOnError: false }).catch((error: unknown) => {
        throw error instanceof AggregateError ? error.errors[0] : error;
      });
    };
    return (this.#reading = this.#reading.then(readAll, readAll));
  }

  /** After a restart, a member that was under way or had failed still counts as that. It has to show anew that it is well. */
  async #standingOf(name: string): Promise<Standing> {
    const { states } = this.#place;
    const present = await states.read(name);
    const { progress, whyNotReady = "" } = (present?.progress ? present : await states.readSaved(name)) ?? {};
    const standing = standingOf(progress, whyNotReady, !!progress && states.hasNewSettings(name, progress));
    return present?.progress ? standing : { ...standing, isWell: false };
  }

  async #review(): Promise<void> {
    await this.#read();
    this.#answers.clear();
    for (const [name, { asker, message }] of this.waiting) {
      const wait = this.#answer(asker);
      this.#lookAgainAfter(wait);
      if (wait?.message !== message && this.waiting.delete(name)) asker.wake?.();
    }
  }

  /** In case that no word comes of the end of a soak. */
  #lookAgainAfter(wait: Wait | undefined): void {
    if (wait?.reason === "Soaking") this.#job.addAfter((wait.untilMs ?? 0) + CONFIRMATION_MS - clusterNowMs());
  }

  /** All that ask the same share one answer. So do all whose source no other member has. */
  #answer({ settings, tips, atMs }: Asker): Wait | undefined {
    const own = this.#standings.get(settings.name)?.tips ?? {};
    const sharers = (this.#sharers ??= countBy(
      this.#members.flatMap(({ name }) => Object.keys(this.#standings.get(name)?.tips ?? {})),
      (source) => source,
    ));
    const shared = Object.entries(tips).filter(([source]) => (sharers[source] ?? 0) > (source in own ? 1 : 0));
    const goal: Goal = { tips: Object.fromEntries(shared), atMs, soakMs: soakMsOf(settings) };
    const key = JSON.stringify(goal);
    const standing = (name: string): Standing => {
      const known = this.#standings.get(name) ?? UNKNOWN;
      return this.#letIn.has(name) ? { ...known, isWell: false, isUnderWay: true } : known;
    };
    const members = (): Parameters<typeof stepWaits>[0] =>
      this.#members.map((it) => ({ ...it, standing: it.standing ?? standing(it.name) }));
    const answers = this.#answers.get(key) ?? stepWaits(members(), goal, clusterNowMs());
    this.#answers.set(key, answers);
    return answers.get(settings.name);
  }
}
