// Ends a pin that is to last only until the next revision that changes the output.

import { passingPinOf, pinOf, rollbackMarks, type Controls, type PassingPin } from "../applyset/marks.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { shortDigest } from "../model/digest.ts";
import { ANNOTATION } from "../model/names.ts";
import { isSameRevision, type Revision } from "../model/revision.ts";
import { mayHoldBack } from "../reconcile/revision.ts";
import type { Loaded } from "../render/renders.ts";
import { renderSettingsHash } from "../settings/digests.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { hasChanges } from "../state/history.ts";
import type { Release } from "../state/report.ts";
import type { Identity } from "../state/trial.ts";
import type { StatusStore } from "../status/store.ts";
import { abortable, within } from "../time/waits.ts";
import type { Manager } from "./manager.ts";
import { outputDigest } from "./output-digest.ts";
import type { Promoter } from "./promoter.ts";
import type { Revisions } from "./revisions.ts";

/** A pin is the way out of an incident, and must not wait for Git or for a slow render. */
const PATIENCE_MS = 1500;

export async function releaseOf(
  { hashKey }: Manager,
  { commit, rendered }: Loaded,
  inForce: SyncSettings,
  signal: AbortSignal,
): Promise<Identity> {
  const settings = renderSettingsHash(inForce);
  const output = shortDigest(`${settings} ${await outputDigest(rendered, hashKey, signal)}`, 16);
  return { commit: commit.id, settings, output };
}

/** What a sync says while the agent has rolled it back, or is about to. */
export function rollbackError(controls: Controls, release: Release | undefined): SyncError[] {
  const failure = controls.pin === undefined ? release?.failure : passingPinOf(controls)?.failure;
  const next = "It is not tried again, and the next revision that changes the output is.";
  return failure === undefined ? [] : [new SyncError("RolledBack", `${failure} ${next}`)];
}

export class PinEnding {
  /** Why it is not known whether the newest commit changes the output. */
  problem: SyncError | undefined;
  readonly #manager: Manager;
  readonly #revisions: Revisions;
  readonly #promoter: Promoter;
  readonly #store: StatusStore;
  readonly #onLate: () => void;
  #putOff: PassingPin | undefined;
  #newest: (Revision & { readonly identity: Promise<Identity> }) | undefined;

  /** `onLate`: the newest commit has been rendered after all. */
  constructor(manager: Manager, revisions: Revisions, promoter: Promoter, store: StatusStore, onLate: () => void) {
    this.#manager = manager;
    this.#revisions = revisions;
    this.#promoter = promoter;
    this.#store = store;
    this.#onLate = onLate;
  }

  /** Whether the rollback that put off the last review has ended. The next revision may be there already. */
  get isReviewDue(): boolean {
    return this.#putOff !== undefined && !this.#isGoingBack(this.#putOff);
  }

  /** Saves the end of the pin if that is due. */
  async review(controls: Controls, signal: AbortSignal): Promise<void> {
    const passing = passingPinOf(controls);
    this.problem = undefined;
    this.#putOff = passing?.keepsOut && this.#isGoingBack(passing) ? passing : undefined;
    if (!passing || this.#putOff) return;
    const looking = this.#look(passing, signal).catch(asSyncError);
    const newest = await abortable(this.#manager.watch ? within(PATIENCE_MS, looking) : looking, signal);
    if (newest === undefined) return void looking.then(this.#onLate);
    if (newest instanceof SyncError) return void (this.problem = newest);
    // Guard: a release that has failed is not tried again.
    if (newest.output === passing.keepsOut?.output) return;
    const noted = rollbackMarks(pinOf(controls), { keepsOut: newest })[ANNOTATION.pinUntilChange];
    this.#store.changePin(controls, passing.keepsOut ? rollbackMarks() : { [ANNOTATION.pinUntilChange]: noted });
    await this.#store.checkpoint("BetweenPasses", { signal });
  }

  /** The rollback comes first: the next revision may have to wait for a window or a person. */
  #isGoingBack({ pin }: PassingPin): boolean {
    const { progress } = this.#store.state;
    if (progress.pin !== pin || progress.activity === "suspended") return true;
    return progress.activity === "syncing" && mayHoldBack(this.#revisions.declared.settings);
  }

  /** A later stage's next revision is the next that is promoted, and not the head of its ref. */
  async #look({ pin, keepsOut }: PassingPin, signal: AbortSignal): Promise<Identity> {
    const { settings, renders } = this.#revisions.declared;
    const promoted = (await this.#promoter.lead(signal))?.revision;
    const next = promoted ?? { commit: await renders.ref.head() };
    const hasSameSettings =
      next.settings === undefined
        ? renderSettingsHash(settings) === keepsOut?.settings
        : isSameRevision(next, this.#promoter.taken);
    // A render may print random values.
    if (next.commit === keepsOut?.commit && hasSameSettings) return keepsOut;
    return this.#identityOf(next).catch((error: unknown) => {
      const { history } = this.#store.report;
      const left = history.find((it) => it.revision !== pin && hasChanges(it));
      if (keepsOut || !left || asSyncError(error).retry) throw error;
      // Otherwise the first commit that renders would be kept out, and that may be the fix.
      return this.#identityOf({ commit: left.revision });
    });
  }

  #identityOf(revision: Revision): Promise<Identity> {
    if (!this.#newest || !isSameRevision(this.#newest, revision)) {
      const identity = this.#revisions.using(revision, async ({ settings, renders }) =>
        releaseOf(this.#manager, await renders.recall(revision.commit), settings, this.#manager.signal),
      );
      this.#newest = { ...revision, identity };
    }
    return this.#newest.identity.catch((error: unknown) => {
      if (asSyncError(error).retry) this.#newest = undefined;
      throw error;
    });
  }
}
