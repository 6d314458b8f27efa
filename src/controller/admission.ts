import { noop } from "es-toolkit";
import type { Controls } from "../applyset/marks.ts";
import type { Call } from "../kube/client.ts";
import type { Rendered } from "../model/manifest.ts";
import type { Seams } from "../reconcile/reconcile.ts";
import { followRef, type Choice, type Lead, type PlacedCommit } from "../reconcile/revision.ts";
import { showRenderIfSlow } from "../reconcile/waits.ts";
import type { Loaded } from "../render/renders.ts";
import { CATALOG, type Wait } from "../state/wait.ts";
import type { StatusStore } from "../status/store.ts";
import type { ApprovalGate } from "./approval.ts";
import type { AutoRollback } from "./auto-rollback.ts";
import type { Gates } from "./gates.ts";
import type { Manager } from "./manager.ts";
import type { Prover } from "./prover.ts";
import { listedMs } from "./ref-history.ts";
import type { Heir } from "./rename.ts";
import type { Revisions } from "./revisions.ts";
import type { Rivalry } from "./rivalry.ts";
import type { SettingsLog } from "./settings-log.ts";
import { succeed } from "./succession.ts";

interface AdmissionParts {
  readonly manager: Manager;
  readonly store: StatusStore;
  readonly revisions: Revisions;
  /** The sync itself, which may turn out to be another under a new name. */
  readonly heir: Heir;
  /** These can hold a revision back. */
  readonly rivalry: Rivalry;
  readonly approval: ApprovalGate;
  readonly gates: Gates;
  /** These hear of the one that is let in. */
  readonly autoRollback: AutoRollback;
  readonly prover: Prover;
  /** Asks for another pass. */
  readonly wake: () => void;
}

type AdmissionSeams = Pick<Seams, "policy" | "renders" | "keepSettings" | "digestOf">;

/** What one pass has been asked for. */
interface Course {
  readonly controls: Controls;
  readonly lead: Lead | undefined;
  readonly isAsked: boolean;
  readonly isResync: boolean;
  /** What the revision that was let in last renders to. */
  readonly enforced: Rendered | undefined;
}

/** What was promoted to it under its former name is for the next pass. */
const JUST_RENAMED: Wait = {
  reason: "WaitingForSync",
  message: "Taking over from its former name.",
  dependencies: { blocking: [CATALOG], behind: [], all: [] },
};

/** Decides which revision a pass lets in, and puts that on record. */
export class Admission {
  readonly #parts: AdmissionParts;

  constructor(parts: AdmissionParts) {
    this.#parts = parts;
  }

  seamsOf({ controls, lead, isAsked, isResync, enforced }: Course, log: SettingsLog, passCall: Call): AdmissionSeams {
    const { manager, store, revisions, gates, approval, rivalry, autoRollback, prover, heir, wake } = this.#parts;
    const [{ settings, renders }, { signal }] = [revisions.inForce, passCall];
    const [{ pin }, said] = [controls, { approval: controls.planApproval, isAsked }];
    let atMs = lead?.atMs;
    const ofPass = renders.forPass(isResync);
    const digestOf = (loaded: Loaded): Promise<string | undefined> => approval.digestOf(loaded, signal);
    const askPerson = async (commitId: string): Promise<Wait | undefined> => {
      signal.throwIfAborted();
      const stopShowing = showRenderIfSlow(store, commitId, passCall);
      return ofPass
        .load(commitId)
        .then((loaded) => (loaded.rendered === enforced ? undefined : approval.waitOf(loaded, said, signal)))
        .finally(stopShowing);
    };
    const needsNewApproval = async (commitId: string): Promise<boolean> => {
      const { admitted } = store.state.record;
      signal.throwIfAborted();
      // Guard: an approval does not cover what a render fetches later.
      return settings.apply === "manual" && !!admitted && admitted !== (await digestOf(await ofPass.load(commitId)));
    };
    const [others, isTakenOver] = [manager.states, rivalry.hasOriginal];
    const facts = { settings, pin, enforced, renders, others, isTakenOver, askPerson, needsNewApproval, signal };
    const newest = async (): Promise<Rendered["manifests"] | undefined> =>
      (
        await renders.ref
          .head(pin ?? lead?.revision?.commit)
          .then((id) => renders.tryLoad(id))
          .catch(noop)
      )?.rendered.manifests;
    const policy = async (): Promise<Choice> => {
      const { board, watch } = manager;
      // Guard: nothing is written while the tool that the sync stands in for still acts.
      const rival = await rivalry.look(newest, signal);
      if (rival) return { wait: rival };
      const isFirst = pin === undefined && store.state.record.enforcedCommit === undefined;
      const rules = isFirst && (await manager.lookAhead.waitOf(settings, newest, isTakenOver(), signal));
      // Guard: an Application does not start before the project or the settings that are on their way.
      if (rules) return { wait: rules };
      if (watch && pin === undefined) await board.roots.untilRedefined(settings, renders.ref.polledMs, signal);
      signal.throwIfAborted();
      const { enforcedCommit } = store.state.record;
      const wait = await succeed(manager, heir, passCall);
      if (wait) return { wait };
      if (lead && enforcedCommit !== store.state.record.enforcedCommit) {
        wake();
        return { wait: JUST_RENAMED };
      }
      const listed = listedMs(renders.ref);
      const choice = await followRef({ ...facts, ...gates.factsOf(lead, signal), state: store.state });
      if (pin === undefined)
        atMs = lead?.revision?.commit === choice.commitId ? atMs : choice.wait ? undefined : listed;
      if (choice.commitId !== undefined)
        await gates.noteChoice(choice.commitId, pin !== undefined || lead?.isForced === true, signal);
      return choice;
    };
    const keepSettings = async (placed: PlacedCommit, call: Call): Promise<void> => {
      await autoRollback.admit(placed, settings, pin !== undefined, call);
      await log.admit(placed, call);
      atMs = (await gates.promoter.admit(placed.commit.id, log.tried?.id ?? "", atMs, controls)) ?? atMs;
      await prover.admit(placed, { atMs, controls }, call);
    };
    return { policy, renders: ofPass, keepSettings, digestOf };
  }
}
