// Under `apply: manual`, a new revision waits until a person has approved its plan.

import { canonicalJson, digest } from "../model/digest.ts";
import { keyOf } from "../model/identity.ts";
import type { Rendered } from "../model/manifest.ts";
import type { Loaded } from "../render/renders.ts";
import { eachSource } from "../render/sources/each.ts";
import { renderSettingsHash } from "../settings/digests.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { describePlan, PLAN_ID_PREFIX, summarise, summariseCommit, type Plan } from "../state/plan.ts";
import type { PendingPlan } from "../state/report.ts";
import type { Wait } from "../state/wait.ts";

export interface ApprovalParts {
  readonly settings: SyncSettings;
  /** Those of the revision that is planned. A later stage's may be older than the declared ones. */
  readonly inForce: () => SyncSettings;
  readonly plan: (commitId: string, signal: AbortSignal) => Promise<Plan>;
  readonly outputOf: (rendered: Rendered, signal: AbortSignal) => Promise<string>;
  readonly onApproved: (planId: string, commitId: string) => void;
}

/** What people have said since the last pass. */
export interface Said {
  /** The id of the plan that they approve. */
  readonly approval: string | undefined;
  readonly isAsked: boolean;
}

/** These happen, or do not, whether the revision is let in or not. A held prune has an approval of its own. */
const ASIDE = new Set(["repair", "drift", "leave", "hold"]);

/** One sync's plan, from pass to pass. */
export class ApprovalGate {
  readonly #parts: ApprovalParts;
  #last: { readonly rendered: Rendered; readonly plan: PendingPlan } | undefined;

  constructor(parts: ApprovalParts) {
    this.#parts = parts;
  }

  /** Undefined if the commit changes nothing, or if what it would do now is just what was approved. */
  async waitOf({ commit, rendered }: Loaded, said: Said, signal: AbortSignal): Promise<Wait | undefined> {
    const { approval, isAsked } = said;
    // Guard: an approval is checked against a new plan.
    if (approval !== undefined || isAsked) this.#last = undefined;
    const plan = this.#last?.rendered === rendered ? this.#last.plan : await this.#plan(commit.id, rendered, signal);
    if (!plan) return undefined;
    // Guard: only the plan that was approved is applied.
    if (plan.id === approval) {
      this.#parts.onApproved(plan.id, commit.id);
      return undefined;
    }
    this.#last = plan.errors.length === 0 ? { rendered, plan } : undefined;
    const shown = { ...plan, commit: summariseCommit(commit) };
    const message = describePlan(shown);
    return { reason: "ApprovalNeeded", id: plan.id, message, untilMs: Infinity, plan: shown };
  }

  /**
   * What an approval has let in. The output counts only if it may come from outside the commit, so that a new value in a
   * Secret that a sync reads does not wait.
   */
  async digestOf({ commit, rendered }: Loaded, signal: AbortSignal): Promise<string | undefined> {
    const { apply, submodules } = this.#parts.settings;
    if (apply === "auto") return undefined;
    const mayFetch = eachSource(this.#parts.settings).some(
      ({ kustomize, plugin }) => kustomize?.remoteBases || kustomize?.helmCharts || plugin,
    );
    return hexOf([commit.id, submodules, mayFetch ? await this.#parts.outputOf(rendered, signal) : ""]);
  }

  /** The id names no commit, so one that leaves the output alone leaves the id alone. */
  async #plan(commitId: string, rendered: Rendered, signal: AbortSignal): Promise<PendingPlan | undefined> {
    const plan = await this.#parts.plan(commitId, signal);
    const steps = plan.objects.filter(({ action }) => !ASIDE.has(action)).map((it) => `${it.action} ${keyOf(it)}`);
    if (steps.length === 0 && plan.errors.length === 0) return undefined;
    const covered = [
      renderSettingsHash(this.#parts.inForce()),
      steps.toSorted(),
      await this.#parts.outputOf(rendered, signal),
    ];
    return { ...summarise(plan), id: PLAN_ID_PREFIX + hexOf(covered) };
  }
}

function hexOf(parts: readonly unknown[]): string {
  return digest(canonicalJson(parts)).toString("hex", 0, 6);
}
