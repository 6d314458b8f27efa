// Reads the syncs that one sync's `promoteFrom` names.

import { noop, uniq } from "es-toolkit";
import { commitOf } from "../model/source-id.ts";
import { isCommitId, shortId } from "../model/source.ts";
import { deadEnd, stageWait, type PromotionFacts, type Stage } from "../reconcile/promotion.ts";
import { isBehind } from "../reconcile/revision.ts";
import { counterpart, isSameRef, sourcesOf } from "../reconcile/stage-sources.ts";
import { soakMsOf } from "../reconcile/waits.ts";
import { syncsIn } from "../settings/order.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { TrackedRef } from "../source/ref.ts";
import { commitsIn, dateOf } from "../state/proof.ts";
import { CATALOG, type Wait } from "../state/wait.ts";
import { withDeadline, within } from "../time/waits.ts";
import type { Manager } from "./manager.ts";
import { listedMs, listSince } from "./ref-history.ts";
import { declarerOf } from "./settings-log.ts";

type Reading = Pick<PromotionFacts, "name" | "stages" | "soakMs" | "sources" | "head" | "defaultRef">;

/** A pin asks for a date, and must not wait for Git. */
const PATIENCE_MS = 500;
const START_MS = 10_000;

export class EarlierStages {
  readonly #manager: Manager;
  readonly #settings: SyncSettings;
  readonly #names: readonly string[];
  readonly #ref: TrackedRef;

  constructor(manager: Manager, settings: SyncSettings, ref: TrackedRef) {
    this.#manager = manager;
    this.#settings = settings;
    this.#names = uniq(settings.promoteFrom ?? []);
    this.#ref = ref;
  }

  async read(): Promise<Reading> {
    const [ref, { name, schedule }] = [this.#ref, this.#settings];
    const before = await this.#stages();
    // They may have heard of a commit before this sync has.
    const known = await ref.head();
    const others = before.flatMap(({ progress }) => progress?.proof?.applied ?? []).filter(({ id }) => id !== known);
    if (!schedule) await listSince(ref, Math.max(...others.map(({ atMs }) => atMs)));
    const [head, sources] = [await ref.head(), sourcesOf(ref.parts)];
    const defaultRef = await this.#defaultRef(before, head);
    return { name, stages: await this.#stages(), soakMs: soakMsOf(this.#settings), sources, head, defaultRef };
  }

  /** Gives those that have only just started a moment to end their first pass. */
  async untilStarted(signal: AbortSignal): Promise<void> {
    const { states } = this.#manager;
    const untilHeard = async (name: string, stop: AbortSignal): Promise<void> => {
      for (let { mark } = states; !(await states.read(name))?.progress; { mark } = states)
        await states.nextChange(name, mark, stop);
    };
    await withDeadline({ signal, timeoutMs: START_MS }, (stop) =>
      Promise.all(this.#names.map((name) => untilHeard(name, stop))),
    ).catch(() => signal.throwIfAborted());
  }

  /** When the commit was the head of the ref, if that is known. */
  async dateOf(id: string): Promise<number | undefined> {
    const known = (await this.#stages()).map(({ progress }) => dateOf(progress?.proof, id)).find(Boolean);
    return (
      known ?? (id === (await within(PATIENCE_MS, this.#ref.head().catch(noop))) ? listedMs(this.#ref) : undefined)
    );
  }

  /** The commits that a stage further up has taken back, although those in between may still have them. */
  async withdrawn(): Promise<Set<string>> {
    const [names, ids] = [new Set(this.#names), new Set<string>()];
    for (const name of names) {
      const { promoteFrom = [], proof } = (await this.#manager.states.read(name))?.progress ?? {};
      for (const next of promoteFrom) names.add(next);
      if (!this.#names.includes(name)) for (const id of proof?.withdrawn ?? []) ids.add(id);
    }
    return ids;
  }

  /** A Git server takes no short id, and those that the statuses show are short. */
  async wholeId(text: string): Promise<string> {
    const proofs = (await this.#stages()).flatMap(({ progress }) => progress?.proof ?? []);
    const known = [await this.#ref.head(), ...proofs.flatMap(commitsIn).map(({ id }) => id)];
    const [match, ...others] = uniq(
      known.filter((id) => shortId(id) === text || (isCommitId(text) && id.startsWith(text))),
    );
    return match !== undefined && others.length === 0 ? match : text;
  }

  /** Why nothing can be promoted now, however the stages do, and the syncs whose change may end any wait. */
  async hindrance(head: string, hasNewSettings: boolean): Promise<{ wait: Wait | undefined; watched: string[] }> {
    const { name } = this.#settings;
    const awaitedBy = await this.#graph();
    const endless = deadEnd({ name, head, stages: this.#names }, awaitedBy);
    if (endless) return { wait: endless, watched: [...awaitedBy.keys(), CATALOG].filter((it) => it !== name) };
    const declarer = hasNewSettings ? await this.#laggingDeclarer(head) : undefined;
    if (declarer === undefined) return { wait: undefined, watched: [...this.#names] };
    const message = `Its new settings wait until ${declarer}, which declares an earlier stage, has reached ${shortId(head)}.`;
    const dependencies = { blocking: [declarer], behind: [declarer], all: [] };
    const wait = stageWait("StageNotReady", message, { revision: head, sync: declarer });
    return { wait: { ...wait, dependencies }, watched: [declarer] };
  }

  #stages(): Promise<Stage[]> {
    const { states } = this.#manager;
    const stageOf = async (name: string): Promise<Stage> => {
      const { progress, whyNotReady = "" } = (await states.read(name)) ?? {};
      return { name, progress, whyNotReady, isOutdated: !!progress && states.hasNewSettings(name, progress) };
    };
    return Promise.all(this.#names.map(stageOf));
  }

  /** What each sync that can be reached waits for. One that nothing declares any longer is as good as missing. */
  async #graph(): Promise<Map<string, readonly string[] | undefined>> {
    const { states } = this.#manager;
    const graph = new Map<string, readonly string[] | undefined>();
    const visit = async (name: string): Promise<void> => {
      if (graph.has(name)) return;
      graph.set(name, undefined);
      const declared = states.settingsOf(name);
      const { progress } = (declared ? undefined : await states.read(name)) ?? {};
      const found = declared ?? (progress?.activity === "orphaned" ? undefined : progress);
      const next = found && [...(found.promoteFrom ?? []), ...syncsIn(found.dependsOn ?? [])];
      graph.set(name, next);
      await Promise.all((next ?? []).map(visit));
    };
    await Promise.all(this.#names.map(visit));
    return graph;
  }

  /** Another root may be slower than ours to apply the commit that changes the definitions of both stages. */
  async #laggingDeclarer(head: string): Promise<string | undefined> {
    const manager = this.#manager;
    const own = declarerOf(manager, this.#settings.name)?.name;
    if (own === undefined) return undefined;
    const reached = (await manager.states.read(own))?.progress;
    const roots = uniq(this.#names.flatMap((it) => declarerOf(manager, it)?.name ?? [])).filter((it) => it !== own);
    for (const root of roots) {
      const [other, ref] = [await manager.states.read(root), manager.states.refOf(own) ?? this.#ref];
      if (await isBehind(other, reached?.attemptedRevision ?? head, ref)) return root;
    }
    return undefined;
  }

  /** One stage may name the branch that the other gets by default. */
  async #defaultRef(stages: readonly Stage[], head: string): Promise<string | undefined> {
    const [ref, [own]] = [this.#ref, sourcesOf(this.#ref.parts)];
    const theirs = stages.flatMap(
      ({ progress }) => (own && counterpart(own, progress?.proof?.applied?.sources ?? [])) ?? [],
    );
    const other = theirs.find((it) => !isSameRef(it.ref, own?.ref) && [it.ref, own?.ref].includes(undefined));
    const tip = other && (await ref.listOwn(ref.polledMs, other.ref).catch(noop));
    return tip === commitOf(head) ? (other?.ref ?? own?.ref) : undefined;
  }
}
