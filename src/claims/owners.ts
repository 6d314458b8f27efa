import { LRUCache } from "lru-cache";
import type { Attempt, Taker } from "../apply/applier.ts";
import type { OtherSet } from "../apply/refusal.ts";
import type { KnownSync, Parents } from "../applyset/parents.ts";
import type { Call } from "../kube/client.ts";
import { keyOf } from "../model/identity.ts";
import type { Live } from "../model/live.ts";
import type { Tenancy } from "../model/tenancy.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { SetRecord } from "../state/record.ts";
import { abortable, rest, withDeadline } from "../time/waits.ts";
import { SETTLING_MS, type Fleet } from "./fleet.ts";
import type { Asking, Claim, Question } from "./question.ts";
import { hasSetIn, type ClusterViews } from "./same-cluster.ts";

/** The syncs that have a status, and that nothing declares any longer. */
export interface Ended {
  has(sync: KnownSync): boolean;
  hasStopped(sync: KnownSync): boolean;
  read(sync: KnownSync, call: Call): Promise<{ readonly record: SetRecord } | undefined>;
  yieldsTo(sync: KnownSync, taker: Tenancy): Promise<boolean>;
}

export interface OwnersParts {
  readonly fleet: () => Fleet;
  readonly parents: Parents;
  readonly views: ClusterViews;
  readonly ended: Ended;
  readonly watch: boolean;
  readonly syncWith: (setId: string) => SyncSettings | undefined;
  readonly ask: (question: Question, asking: Asking) => Promise<Claim[]>;
  readonly signal: AbortSignal;
}

/** What a set says of its members. */
interface Word {
  readonly sync: string | undefined;
  readonly of: (key: string) => OtherSet["answer"];
  /** Set if it may be about to end, and to say otherwise then. */
  readonly mayEnd?: boolean;
}

const LONGEST_WAIT_MS = 2 * 60_000;

/** Asks the set that has an object whether it lets go of it. One answer serves all the objects of a pass. */
export class Owners {
  readonly #parts: OwnersParts;
  readonly #asked = new LRUCache<string, { sinceMs: number; word: Promise<Word> }>({ ttl: 5000, ttlAutopurge: true });

  constructor(parts: OwnersParts) {
    this.#parts = parts;
  }

  readonly ask = async (
    live: Live,
    { sinceMs, signal }: Pick<Attempt, "sinceMs" | "signal">,
    taker: Taker,
  ): Promise<OtherSet> => {
    const setId = live.setId ?? "";
    const id = JSON.stringify([setId, taker.serviceAccount, taker.allowedNamespaces, taker.cluster?.id]);
    const known = this.#asked.get(id);
    const asked = known && known.sinceMs >= sinceMs ? known : { sinceMs, word: this.#settled(setId, sinceMs, taker) };
    if (asked !== known) this.#asked.set(id, asked);
    const { sync, of } = await abortable(asked.word, signal);
    return { setId, sync, answer: of(keyOf(live)) };
  };

  async #settled(setId: string, sinceMs: number, taker: Taker): Promise<Word> {
    const { watch, signal } = this.#parts;
    const endMs = performance.now() + SETTLING_MS.longest;
    for (let stepMs = SETTLING_MS.step; ; stepMs *= 2) {
      const word = await this.#wordOf(setId, sinceMs, taker);
      if (!watch || !word.mayEnd || performance.now() > endMs || !(await rest(stepMs, signal))) return word;
    }
  }

  async #wordOf(setId: string, sinceMs: number, taker: Taker): Promise<Word> {
    const { fleet, parents, ended, syncWith, ask, signal } = this.#parts;
    const [declared, status] = [syncWith(setId), parents.known.find((it) => it.setId === setId)];
    const owner = declared?.name;
    if (status?.leftClusterIds.includes(taker.cluster?.id)) return { sync: status.name, of: () => "yields" };
    // Guard: a set of the same name that another agent writes in this cluster is not ours to give away.
    if (!(await hasSetIn(taker.cluster, status, declared, this.#parts, signal)))
      return { sync: undefined, of: () => "unknown" };
    if (owner === undefined) {
      const mayEnd = status && ended.has(status) && !ended.hasStopped(status);
      const answer = status && (await ended.yieldsTo(status, taker)) ? "yields" : "unknown";
      return { sync: status?.name, of: () => answer, ...(mayEnd && { mayEnd }) };
    }
    const isDefined = fleet().originOf(owner)?.type === "definition";
    const freshness = { notBeforeMs: sinceMs, heardMs: 0 };
    const claims = await withDeadline({ signal, timeoutMs: LONGEST_WAIT_MS }, (stop) =>
      ask({ type: "take", owner }, { freshness, signal: stop }),
    ).catch(() => []);
    if (!claims.some(({ code }) => code === "LetsGo")) return { sync: owner, of: () => "keepsAll", mayEnd: isDefined };
    const keys = new Set(claims.map(({ key }) => key));
    return { sync: owner, of: (key) => (keys.has(key) ? "declares" : "yields") };
  }
}
