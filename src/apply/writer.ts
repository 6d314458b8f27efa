import type { DesiredSet } from "../desired/desired.ts";
import type { Desired } from "../model/desired.ts";
import { formatRef } from "../model/identity.ts";
import type { Drift, Outcome } from "../model/outcome.ts";
import { redactor } from "../secrets/redact.ts";
import type { StateStore } from "../state/store.ts";
import type { Applier, Attempt } from "./applier.ts";
import { failure } from "./refusal.ts";

/** The objects whose turn in a rollout has not come, each with the version that was applied before, if that is known. */
export type Withheld = ReadonlyMap<string, Desired | undefined>;

/** Knows which objects someone else keeps changing back. */
export interface FightRecord {
  repaired(key: string, drift: Drift): void;
  isPaused(key: string): boolean;
  /** What the fight is over, if there is one. */
  over(key: string): Drift | undefined;
}

/** Holds the commit that is enforced. Passes and repairs both write through it, one at a time for each object. */
export class MemberWriter {
  readonly applier: Applier;
  readonly #store: StateStore;
  readonly #fights: FightRecord;
  readonly #turns = new Map<string, Promise<unknown>>();
  /** Forced applies and checks that failed, which hash and stamp would not ask for again. */
  readonly #owed = new Map<string, Attempt["force"]>();
  readonly #standing = new Map<string, Outcome>();
  #desired: DesiredSet = new Map();
  #withheld = new Map<string, Desired | undefined>();
  #redact = redactor([]);

  constructor(applier: Applier, store: StateStore, fights: FightRecord) {
    this.applier = applier;
    this.#store = store;
    this.#fights = fights;
  }

  get desired(): DesiredSet {
    return this.#desired;
  }

  /** The declared objects that are left as they are: drifted, fought over or ignored. */
  get standing(): Outcome[] {
    return [...this.#standing.values()];
  }

  get withheld(): Withheld {
    return this.#withheld;
  }

  /** The version of the object that drift is measured against. */
  enforced(key: string): Desired | undefined {
    return (this.#withheld.has(key) ? this.#withheld : this.#desired).get(key);
  }

  enforce(desired: DesiredSet, withheld: Withheld = new Map()): void {
    const before = this.#desired;
    this.#withheld = new Map(withheld);
    this.#desired = desired;
    this.#redact = redactor(
      [before, desired, withheld].flatMap((set) =>
        [...set.values()].flatMap((it) => (it && (it.kind === "Secret" || it.manifest.secrets) ? [it.manifest] : [])),
      ),
    );
    for (const key of this.#owed.keys()) if (!desired.has(key)) this.#owed.delete(key);
    for (const key of this.#standing.keys())
      if (before.get(key)?.hash !== desired.get(key)?.hash) this.#standing.delete(key);
  }

  /** Whether this very version has been applied. */
  wasApplied({ hashTag }: Desired): boolean {
    return this.#store.state.record.ledger.has(hashTag);
  }

  /** Whether a pass can skip the object. */
  isSettled(desired: Desired): boolean {
    const { key } = desired;
    return this.applier.plan(desired).do === "nothing" && !this.#standing.has(key) && !this.#owed.has(key);
  }

  /** Gives the object its turn in the rollout. Never throws, but for the attempt's abort. */
  async apply(desired: Desired, attempt: Attempt): Promise<Outcome> {
    const former = this.#withheld.get(desired.key)?.hashTag;
    this.#withheld.delete(desired.key);
    const outcome = await this.inTurn(desired.key, () => this.converge(desired, attempt));
    // The status has room for one version of each object, also in the midst of a rollout.
    if (former !== undefined && former !== desired.hashTag && this.wasApplied(desired))
      this.#store.state.record.ledger.delete(former);
    return outcome;
  }

  /** Hides the secret values of the enforced commit, and of the one before it. */
  readonly redact = (message: string): string => this.#redact(message);

  /** Runs `work` once every earlier write to the object has ended, so that a slow one never lands after a newer. */
  readonly inTurn = <T>(key: string, work: () => Promise<T>): Promise<T> => {
    const result = this.#turns.get(key)?.then(work) ?? work();
    const end = (): void => {
      if (this.#turns.get(key) === turn) this.#turns.delete(key);
    };
    const turn: Promise<unknown> = result.then(end, end);
    this.#turns.set(key, turn);
    return result;
  };

  /** Waits for the writes that are under way, by default to any object. */
  async atRest(concerns: (key: string) => boolean = () => true): Promise<void> {
    await Promise.all([...this.#turns].filter(([key]) => concerns(key)).map(([, turn]) => turn));
  }

  /** For a caller that has the object's turn. */
  async converge(desired: Desired, attempt: Attempt): Promise<Outcome> {
    const { key } = desired;
    const force = this.#owed.get(key) === "apply" ? "apply" : (attempt.force ?? this.#owed.get(key));
    const isRepair = this.wasApplied(desired) && force !== "apply";
    const known = force === "apply" ? this.#driftOf(desired) : undefined;
    let outcome: Outcome;
    try {
      attempt.signal.throwIfAborted();
      const isPaused = isRepair && this.#fights.isPaused(key);
      outcome = isPaused
        ? { ref: desired, action: "unchanged" }
        : await this.applier.converge(desired, { ...attempt, force });
      this.#owed.delete(key);
    } catch (error) {
      attempt.signal.throwIfAborted();
      if (force) this.#owed.set(key, force);
      return failure(desired, error, this.#redact);
    }

    // A key, or the name of a list's item, may come from a secret.
    if ("drift" in outcome && desired.manifest.hidden)
      outcome = { ...outcome, drift: { ...outcome.drift, fields: outcome.drift.fields.map(this.#redact) } };
    if (outcome.action === "repaired") this.#fights.repaired(key, outcome.drift);
    // A forced apply does not look at what it overwrites.
    if (known && (outcome.action === "updated" || outcome.action === "created"))
      outcome = { ref: desired, action: "repaired", drift: known };
    const fought = outcome.action === "ignored" ? undefined : this.#fights.over(key);
    if (fought) this.#standing.set(key, { ref: desired, action: "drifted", drift: fought, fighting: true });
    else if (outcome.action === "drifted" || outcome.action === "ignored") this.#standing.set(key, outcome);
    else this.#standing.delete(key);
    return outcome;
  }

  /** The drift that has been left in place. After a restart, only the status knows of it. */
  #driftOf(desired: Desired): Drift | undefined {
    const standing = this.#standing.get(desired.key);
    if (standing?.action === "drifted") return standing.drift;
    const { open } = this.#store.state.progress.drift;
    return this.wasApplied(desired) ? open.find(({ object }) => object === formatRef(desired)) : undefined;
  }
}
