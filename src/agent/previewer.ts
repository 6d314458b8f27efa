import { annotationOf } from "../applyset/marks.ts";
import type { Manager } from "../controller/manager.ts";
import type { Sync } from "../controller/sync.ts";
import { messageOf } from "../model/errors.ts";
import { textAt } from "../model/json.ts";
import { ANNOTATION } from "../model/names.ts";
import type { Revision } from "../model/revision.ts";
import { summarise, type Plan } from "../state/plan.ts";
import { PREVIEW_KEY, previewIn, PROMOTED_SETTINGS, revisionIn, TIP, type Preview } from "../steer/preview.ts";
import { abortable, withDeadline } from "../time/waits.ts";
import type { Job } from "../time/work-queue.ts";

const MOST_REQUEST_CHARS = 4000;
const LONGEST_PLAN_MS = 5 * 60_000;

/** The agent's side of the preview annotation. It plans beside the passes, also while the sync is suspended. */
export class Previewer {
  readonly #manager: Manager;
  readonly #sync: Sync;
  readonly #job: Job;

  constructor(manager: Manager, sync: Sync) {
    this.#manager = manager;
    this.#sync = sync;
    this.#job = manager.queue.job(sync.settings.repo, async ({ signal }) => {
      while (this.#isOpen) await this.#answer(this.#request, signal);
    });
  }

  /** Answers an open request, and removes an answer whose request is gone. Makes no request otherwise. */
  check(): void {
    if (this.#isOpen) this.#job.add();
  }

  close(): Promise<void> {
    return this.#job.close();
  }

  get #request(): string | undefined {
    return annotationOf(this.#sync.parent.stored, ANNOTATION.preview);
  }

  get #isOpen(): boolean {
    const { stored } = this.#sync.parent;
    if (this.#request === undefined) return textAt(stored, "data", PREVIEW_KEY) !== undefined;
    return previewIn(stored)?.request !== idOf(this.#request);
  }

  async #answer(request: string | undefined, signal: AbortSignal): Promise<void> {
    const { parent } = this.#sync;
    parent.fence();
    const preview = request === undefined ? undefined : previewOf(request, await this.#plan(request, signal));
    // If the ConfigMap was deleted meanwhile, one that held only this would be refused as someone else's.
    const data = (): Record<string, string | undefined> =>
      parent.stored ? { [PREVIEW_KEY]: preview && JSON.stringify(preview) } : {};
    await parent.write(() => ({ labels: {}, annotations: {}, data: data(), binaryData: {} }), { signal });
  }

  async #plan(request: string, stop: AbortSignal): Promise<Plan> {
    const reason = new Error("It could not be planned in 5 minutes.");
    try {
      return await withDeadline({ signal: stop, timeoutMs: LONGEST_PLAN_MS, reason }, async (signal) => {
        const { previewRevision } = await import("../diff/preview.ts");
        const asked = revisionIn(request);
        const revision =
          asked.settings === PROMOTED_SETTINGS
            ? (await abortable(this.#sync.gates.promoter.resolve(asked.commit, signal), signal)).revision
            : { ...asked, commit: await abortable(this.#resolve(asked, signal), signal) };
        return abortable(previewRevision(this.#manager, this.#sync, revision, signal), signal);
      });
    } catch (error) {
      stop.throwIfAborted();
      return { errors: [messageOf(error)], objects: [], unchanged: 0 };
    }
  }

  #resolve(wanted: Revision, signal: AbortSignal): Promise<string> {
    const { renders, revisions, settings, store } = this.#sync;
    if (wanted.commit === TIP.commit) return renders.ref.source.resolve(settings.ref, performance.now(), signal);
    // Its own settings say which parts its id has.
    return revisions.using(wanted, async ({ renders: { ref } }) => {
      if (!ref.isId(wanted.commit))
        throw new Error(`The annotation ${ANNOTATION.preview} must start with a commit id or "${TIP.commit}".`);
      return ref.expand(wanted.commit, performance.now(), store.state.record.enforcedCommit);
    });
  }
}

function idOf(request: string): string {
  return request.slice(0, MOST_REQUEST_CHARS);
}

function previewOf(request: string, plan: Plan): Preview {
  return { request: idOf(request), time: new Date().toISOString(), ...summarise(plan) };
}
