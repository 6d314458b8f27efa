// What holds one sync's revisions back that lies outside the sync: earlier stages and steps, and other objects.

import ms from "ms";
import { noop } from "es-toolkit";
import { rollbackMarks, type Controls } from "../applyset/marks.ts";
import { asSyncError, type SyncError } from "../model/errors.ts";
import { isSameRevision, type Revision } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { printable } from "../model/text.ts";
import type { Monitor } from "../monitor/monitor.ts";
import { SETTLING_MS, unsoaked } from "../reconcile/promotion.ts";
import { unreadySync, type Lead, type RevisionFacts } from "../reconcile/revision.ts";
import { sourcesOf, tipsOf, type Tips } from "../reconcile/stage-sources.ts";
import { describeOpening, nextOpening } from "../reconcile/windows.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { PassResult } from "../state/pass-result.ts";
import { describeGates, type PassedGate } from "../state/promotion.ts";
import { hasNewRenderSettings } from "../state/record.ts";
import type { Wait } from "../state/wait.ts";
import type { StatusStore } from "../status/store.ts";
import { abortable, rest, within } from "../time/waits.ts";
import { AwaitedObjects } from "./awaited-objects.ts";
import type { Destination } from "./destination.ts";
import type { Manager } from "./manager.ts";
import { Promoter } from "./promoter.ts";
import type { Revisions } from "./revisions.ts";

export interface GatesParts {
  readonly manager: Manager;
  readonly destination: Destination;
  readonly revisions: Revisions;
  readonly store: StatusStore;
  readonly monitor: Monitor;
  readonly wake: () => void;
}

/** A pin is the way out of an incident, and does not wait long to learn what it passes over. */
const PATIENCE_MS = 1000;
const MOST_OTHER_REFS = 8;
const MOST_WHY_CHARS = 300;

export class Gates {
  readonly promoter: Promoter;
  readonly #parts: GatesParts;
  readonly #settings: SyncSettings;
  readonly #objects: AwaitedObjects;
  readonly #declaredMs = performance.now();
  /** What the revision that was let in last has passed over. */
  #passed: (Revision & { readonly gates: PassedGate[] }) | undefined;

  constructor(parts: GatesParts) {
    const { manager, destination, revisions, store, monitor, wake } = parts;
    const { settings } = revisions.declared;
    const { cluster, queue } = destination;
    this.#parts = parts;
    this.#settings = settings;
    this.promoter = new Promoter(manager, revisions, store, wake);
    this.#objects = new AwaitedObjects({ settings, monitor, discovery: cluster.discovery, queue, onChange: wake });
  }

  /** Takes in a person's request to promote. It ends any pin. One that cannot be met is dropped, with an Event. */
  async takeRequest(controls: Controls, signal: AbortSignal): Promise<Lead | SyncError | undefined> {
    const { store } = this.#parts;
    if (controls.promote === undefined) return undefined;
    const lead = await abortable(this.promoter.resolve(controls.promote, signal).catch(asSyncError), signal);
    if (lead instanceof Error) {
      if (lead.retry && lead.reason !== "RefNotFound") return lead;
      store.announce({ isWarning: true, reason: "PromotionRefused", message: `Not promoted: ${lead.message}` });
      store.spendPromotion(controls);
      return undefined;
    }
    if (controls.pin === undefined) return lead;
    store.changePin(controls, rollbackMarks());
    await store.checkpoint("BetweenPasses", { signal });
    return lead;
  }

  /** For the choice of one pass. */
  factsOf(lead: Lead | undefined, signal: AbortSignal): Pick<RevisionFacts, "lead" | "stepWait" | "objectWait"> {
    const stepWait = async (commitId: string): Promise<Wait | undefined> => {
      await this.#untilDefinitionsSettle(signal);
      signal.throwIfAborted();
      return this.#stepWait(commitId, lead, this.#parts.wake);
    };
    return { lead, stepWait, objectWait: () => this.#objects.wait(signal) };
  }

  /** The windows and gates that would hold the commit back now. */
  async against(commitId: string, signal: AbortSignal): Promise<PassedGate[]> {
    const { manager, revisions, store } = this.#parts;
    const { settings, renders } = revisions.declared;
    const { state } = store;
    const nowMs = Date.now();
    const opening = nextOpening(settings.windows, nowMs);
    const atMs = this.promoter.isStage ? await this.promoter.dateOf(commitId).catch(() => undefined) : undefined;
    const facts = { settings, state, renders, others: manager.states, lead: { atMs } };
    const ask = async (gate: PassedGate["gate"], wait: Promise<Wait | undefined>): Promise<PassedGate[]> => {
      const why = await within(
        PATIENCE_MS,
        wait.then((it) => it?.message ?? ""),
      );
      return why === "" ? [] : [{ gate, why: why ?? "It could not be checked in time." }];
    };
    const dependency = unreadySync(commitId, facts).then((it) => it ?? this.#objects.wait(signal));
    const asked = await Promise.all(
      [this.#unsoaked(commitId), ask("step", this.#stepWait(commitId, { atMs })), ask("dependsOn", dependency)].map(
        (it) => it.catch(() => []),
      ),
    );
    const all: PassedGate[] = [
      ...asked.flat(),
      ...(settings.apply === "manual" ? [{ gate: "approval", why: "No plan has to be approved." } as const] : []),
      ...(opening.atMs > nowMs ? [{ gate: "window", why: `It is closed. ${describeOpening(opening)}` } as const] : []),
    ];
    return all.map(({ gate, why }) => ({ gate, why: printable(why, MOST_WHY_CHARS) }));
  }

  /** A commit has been chosen. It `isExempt` if a pin or a person lets it in, and then tells what that move passes over. */
  async noteChoice(commit: string, isExempt: boolean, signal: AbortSignal): Promise<void> {
    if (!isExempt) return void (this.#passed = undefined);
    const { store, revisions } = this.#parts;
    const { record } = store.state;
    const revision = { commit, settings: revisions.inForce.recipe?.id };
    const isThere = commit === record.enforcedCommit && !hasNewRenderSettings(revisions.inForce.settings, record);
    if (isThere || isSameRevision(revision, this.#passed)) return;
    const gates = await this.against(commit, signal);
    signal.throwIfAborted();
    this.#passed = { ...revision, gates };
    const message = `${shortId(commit)} passes over ${describeGates(gates)}`;
    if (gates.length > 0) store.announce({ isWarning: false, reason: "GatesPassedOver", message });
  }

  /** For the history. Each is given once. */
  takePassed({ commit }: PassResult): PassedGate[] | undefined {
    const gates = this.#passed?.commit === commit?.id ? this.#passed?.gates.splice(0) : undefined;
    return gates?.length ? gates : undefined;
  }

  passBegun(): void {
    this.#parts.manager.rollouts.leave(this.#settings);
  }

  /** Without a result, it was aborted or failed. */
  passEnded(result: PassResult | undefined): void {
    this.#parts.manager.rollouts.release(this.#settings);
    this.#objects.passEnded(!result || result.pause?.when === "before" || result.newer !== undefined);
    this.promoter.passEnded();
  }

  close(): void {
    this.passBegun();
    this.promoter.close();
    this.#objects.close();
  }

  async #stepWait(
    commitId: string,
    lead: Pick<Lead, "atMs"> | undefined,
    wake?: () => void,
  ): Promise<Wait | undefined> {
    const settings = this.#settings;
    const atMs = this.promoter.isStage ? lead?.atMs : undefined;
    if (!settings.step) return undefined;
    const tips = await this.#tipsOf(commitId, this.#parts.manager.rollouts.refsOf(settings.step));
    return this.#parts.manager.rollouts.waitOf({ settings, commitId, tips, atMs, wake }, settings.step);
  }

  /** One member may name the branch that another gets by default. */
  async #tipsOf(commitId: string, refs: readonly (string | undefined)[]): Promise<Tips> {
    const { ref } = this.#parts.revisions.declared.renders;
    const sources = sourcesOf(ref.parts);
    const [own] = sources;
    const others = refs.filter((it) => (it === undefined) !== (own?.ref === undefined)).slice(0, MOST_OTHER_REFS);
    if (!own || others.length === 0) return tipsOf(commitId, sources);
    const [head, ...theirs] = await Promise.all(
      [own.ref, ...others].map((it) => ref.listOwn(ref.polledMs, it).catch(noop)),
    );
    const aliases = others.filter((_, at) => theirs[at] === head).map((it) => ({ ...own, ref: it }));
    return tipsOf(commitId, [...sources, ...aliases]);
  }

  /** A root writes the definitions of a rollout one by one, and that of an earlier step may be yet to come. */
  async #untilDefinitionsSettle(signal: AbortSignal): Promise<void> {
    const { manager } = this.#parts;
    if (manager.watch && manager.fleet().originOf(this.#settings.name)?.type === "definition")
      await rest(Math.max(0, this.#declaredMs + SETTLING_MS - performance.now()), signal);
  }

  /** A commit that the sync itself has been promoted to is not asked about again. */
  async #unsoaked(commitId: string): Promise<PassedGate[]> {
    const { history } = this.#parts.store.state.progress;
    const wasPromoted = history.some((it) => it.revision === commitId && it.outcome === "Synced" && !it.passedOver);
    if (!this.promoter.isStage || wasPromoted) return [];
    const facts = await within(PATIENCE_MS, this.promoter.facts().catch(noop));
    if (!facts) return [{ gate: "promoteFrom", why: "It could not be checked in time." }];
    return unsoaked(commitId, facts).map(({ name, healthyMs }) =>
      healthyMs === undefined
        ? { gate: "promoteFrom", why: `${name} is not known to be Healthy at ${shortId(commitId)}.` }
        : { gate: "soak", why: `${name} has been Healthy for ${ms(Math.round(healthyMs))} of ${ms(facts.soakMs)}.` },
    );
  }
}
