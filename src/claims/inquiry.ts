import { keyOf } from "../model/identity.ts";
import { commitOf } from "../model/source-id.ts";
import { displayUrl } from "../source/git/url.ts";
import type { TrackedRef } from "../source/ref.ts";
import { abortable, within } from "../time/waits.ts";
import type { ClaimBoard } from "./board.ts";
import type { Declaration } from "./declaration.ts";
import type { Asking, Claim, StaleObject } from "./question.ts";

/** What other syncs have said of some stale members. */
export interface PartialAnswer {
  /** Of the members that the claims are about. */
  readonly keys: ReadonlySet<string>;
  readonly claims: readonly Claim[];
  /** The words for one who has yet to answer. */
  readonly pending?: string | undefined;
}

interface OpenQuestion {
  readonly commitId: string;
  readonly keys: ReadonlySet<string>;
  /** When the first of the questions was asked that this one has replaced. */
  readonly sinceMs: number;
  readonly pending: Set<string>;
  readonly stop: AbortController;
  readonly claims: Promise<Claim[]>;
  isLate: boolean;
  answeredMs?: number;
}

/** A listing of Git may be shared among the syncs of one poll, but must not be older than this. */
const OLDEST_LISTING_MS = 1000;
/** After this the pass ends as waiting, and the answer starts the next. */
const PATIENCE_MS = 2000;
const OLDEST_ANSWER_MS = 60_000;
/** After this, a new commit no longer replaces the open question, or a busy ref could starve the prune. */
const LONGEST_REPLACING_MS = 30_000;

/** One sync's question about its stale members. It stays open from pass to pass until every other sync has answered. */
export class Inquiry {
  readonly #board: ClaimBoard;
  readonly #ref: TrackedRef;
  readonly #onLateAnswer: (() => void) | undefined;
  #open: OpenQuestion | undefined;

  /** Without `onLateAnswer`, a pass waits for the answer however long that takes. */
  constructor(board: ClaimBoard, ref: TrackedRef, onLateAnswer?: () => void) {
    this.#board = board;
    this.#ref = ref;
    this.#onLateAnswer = onLateAnswer;
  }

  readonly ask = async (
    stale: readonly StaleObject[],
    commitId: string,
    own: Declaration,
    signal: AbortSignal,
  ): Promise<PartialAnswer> => {
    const keys = stale.map(keyOf);
    const nowMs = performance.now();
    if (nowMs - (this.#open?.answeredMs ?? nowMs) > OLDEST_ANSWER_MS || !keys.some((key) => this.#open?.keys.has(key)))
      this.close();
    if (keys.length === 0) return { keys: new Set(), claims: [] };

    const last = this.#open;
    const isSame = last?.commitId === commitId && keys.every((key) => last.keys.has(key));
    const isKept = last && (isSame || nowMs - last.sinceMs > LONGEST_REPLACING_MS);
    const open = isKept ? last : this.#post(stale, commitId, own, last?.sinceMs ?? nowMs);
    const claims = await within(this.#onLateAnswer ? PATIENCE_MS : Infinity, abortable(open.claims, signal));
    open.isLate = !claims;
    if (!claims) return { keys: new Set(), claims: [], pending: [...open.pending][0] };
    // Some of the answers to an earlier pass are old by now, and may be for an earlier commit.
    // Guard: a late answer is brought up to date before anything is deleted.
    const newer = isKept ? await this.#claimsOn(stale, commitId, { own, signal }, true) : [];
    this.close();
    return { keys: open.keys, claims: [...newer, ...claims] };
  };

  close(): void {
    this.#open?.stop.abort();
    this.#open = undefined;
  }

  #claimsOn(
    objects: readonly StaleObject[],
    commitId: string,
    asking: Omit<Asking, "freshness"> & { readonly own: Declaration },
    isFollowUp = false,
  ): Promise<Claim[]> {
    const { settings, polledMs, heardMs } = this.#ref;
    const [repo, { ref, serviceAccount }] = [displayUrl(settings.repo), settings];
    const freshness = { notBeforeMs: Math.max(polledMs, performance.now() - OLDEST_LISTING_MS), heardMs };
    // Guard: other syncs are judged by the same commit as this one.
    const basis = { repo, ref, commitId: commitOf(commitId) };
    const question = {
      type: "prune",
      asker: asking.own.sync,
      objects,
      cluster: asking.own.cluster,
      basis,
      repo,
      serviceAccount,
      isFollowUp,
    } as const;
    return this.#board.claimsOn(question, { ...asking, freshness });
  }

  #post(objects: readonly StaleObject[], commitId: string, own: Declaration, sinceMs: number): OpenQuestion {
    this.close();
    const [stop, pending] = [new AbortController(), new Set<string>()];
    const claims = this.#claimsOn(objects, commitId, { own, pending, signal: stop.signal });
    const open: OpenQuestion = {
      commitId,
      keys: new Set(objects.map(keyOf)),
      sinceMs,
      pending,
      stop,
      claims,
      isLate: false,
    };
    const end = (): void => {
      open.answeredMs = performance.now();
      if (open.isLate && !stop.signal.aborted) this.#onLateAnswer?.();
    };
    // The next pass asks anew after a failure.
    void claims.catch(() => this.#open === open && (this.#open = undefined)).then(end);
    return (this.#open = open);
  }
}
