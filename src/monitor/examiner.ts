import { memoize } from "es-toolkit";
import { hasHealth, type Judge } from "../health/assess.ts";
import { failed, HEALTHY, progressing, type Assessment } from "../health/assessment.ts";
import { isExempt, ruleFor } from "../health/policy.ts";
import { hasCode } from "../kube/errors.ts";
import { needsOnlyExist, type Desired, type KindInfo } from "../model/desired.ts";
import type { SyncError } from "../model/errors.ts";
import type { HealthPolicy } from "../model/health.ts";
import { kindId, type ObjectRef } from "../model/identity.ts";
import { hasTtl } from "../objects/kinds.ts";
import type { SetRecord } from "../state/record.ts";
import type { StateStore } from "../state/store.ts";
import { PODS, REFUSALS, type ClueQuery } from "./clue-watches.ts";
import type { Informer } from "./informer.ts";
import { asOf, isHealthy, withClue, type ObjectHealth } from "./object-health.ts";
import type { HealthWatches } from "./watches.ts";

export interface Viewpoint {
  readonly setId: string;
  readonly policy: HealthPolicy;
  /** The user to impersonate for every read. */
  readonly as?: string | undefined;
  /** Tells a Job that its TTL has removed from one that is still to be created. */
  readonly store: StateStore;
  /** Decides in place of the policy's rules and of what is known about a kind. */
  readonly judge?: Judge | undefined;
  /** No exemption holds for these. */
  readonly mustRun?: (ref: ObjectRef) => boolean;
}

/** Undefined for an object that is known to be Healthy without a watch. */
export type InformerOf = (kind: KindInfo, ref: ObjectRef) => Informer<Assessment> | undefined;

export const PENDING = { ...unread("its status has not been read yet"), isPending: true };
const DELETED = unknowable("it was deleted before it finished");

/** Combines what the watches know into findings, and keeps open the watches that explain them. */
export class Examiner {
  readonly #watches: HealthWatches;
  readonly #viewpoint: Viewpoint;
  readonly #onChange: () => void;
  readonly #hasReports = memoize((informer: Informer<Assessment>) =>
    [...informer.values()].some((it) => it.controller === "reports"),
  );
  #needsClasses = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(watches: HealthWatches, viewpoint: Viewpoint, onChange: () => void) {
    this.#watches = watches;
    this.#viewpoint = viewpoint;
    this.#onChange = () => onChange();
  }

  /** Whether the object's body has to be read. */
  needsBody(kind: KindInfo, ref: ObjectRef): boolean {
    const { policy, judge } = this.#viewpoint;
    return judge !== undefined || hasHealth(kind) || ruleFor(policy, ref) !== undefined;
  }

  examine(refs: readonly ObjectRef[], informerOf: InformerOf): ObjectHealth[] {
    const nowMs = Date.now();
    this.#hasReports.cache.clear();
    this.#needsClasses = false;
    const own = refs.map((ref) => asOf({ ...this.#assess(ref, informerOf), ref }, nowMs));
    if (!this.#needsClasses) this.#watches.classes.leave(this.#viewpoint.as, this.#onChange);
    const questions = own.map((finding) => this.#questions(finding));
    this.#watches.clues.ask(this.#onChange, questions.flat());
    const findings = own.map((finding, at) => this.#explain(finding, questions[at] ?? [], nowMs));
    const nextMs = findings.reduce((soonest, it) => Math.min(soonest, it.later?.atMs ?? Infinity), Infinity);
    clearTimeout(this.#timer);
    if (nextMs < Infinity) this.#timer = setTimeout(this.#onChange, Math.min(nextMs - nowMs + 1, 60_000)).unref();
    return findings;
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#watches.classes.leave(this.#viewpoint.as, this.#onChange);
    this.#watches.clues.ask(this.#onChange, []);
  }

  #assess(ref: ObjectRef | Desired, informerOf: InformerOf): Omit<ObjectHealth, "ref"> {
    if (!this.#viewpoint.mustRun?.(ref) && isExempt(this.#viewpoint.policy, ref)) return HEALTHY;
    const kind = this.#watches.cluster.discovery.kind(kindId(ref));
    if (!kind) return progressing("the cluster does not serve its kind");
    const informer = informerOf(kind, ref);
    if (!informer) return HEALTHY;
    if (informer.failure) return unreadable(informer.failure);
    if (informer.isBehind(ref)) return PENDING;
    const found = informer.get(ref);
    // It is another sync's member, which this one does not watch.
    if (!found && "manifest" in ref && needsOnlyExist(ref)) return HEALTHY;
    const { store } = this.#viewpoint;
    if (isExpiring(ref, store.state.record)) return assessExpiring(ref, found, store);
    if (!found && this.#viewpoint.mustRun?.(ref)) return DELETED;
    if (!found) return progressing(`it does not exist${"manifest" in ref ? ", or is not a member" : ""}`);
    if (found.unusedClaimOf) return this.#unusedClaim(found, found.unusedClaimOf);
    // A controller that reports on others of the kind will come to this one too.
    const isExpected = found.controller === "silent" && this.#hasReports(informer);
    return isExpected ? { verdict: found.verdict } : found;
  }

  #unusedClaim(claim: Assessment, name: string): Omit<ObjectHealth, "ref"> {
    this.#needsClasses = true;
    const classes = this.#watches.classes.join(this.#viewpoint.as, this.#onChange);
    if (!classes) return claim;
    // Under a class that binds at once, the claim would have been marked for its provisioner by now.
    if (hasCode(classes.failure, 403)) return HEALTHY;
    if (classes.failure) return claim;
    if (classes.isListing) return PENDING;
    const mode = classes.get({ namespace: "", name });
    if (mode === undefined) return progressing(`its StorageClass ${name} does not exist`);
    return mode === "WaitForFirstConsumer" ? HEALTHY : claim;
  }

  #questions(finding: ObjectHealth): ClueQuery[] {
    if (isHealthy(finding)) return [];
    const { ref, podSelector, lacksPods } = finding;
    const about = { as: this.#viewpoint.as, namespace: ref.namespace, workload: `${ref.kind}/${ref.name}` };
    return [
      ...(podSelector === undefined ? [] : [{ ...about, source: PODS, selector: podSelector }]),
      ...(lacksPods ? [{ ...about, source: REFUSALS, selector: "" }] : []),
    ];
  }

  #explain(finding: ObjectHealth, questions: readonly ClueQuery[], nowMs: number): ObjectHealth {
    for (const question of questions) {
      const answer = this.#watches.clues.answer(question);
      if (answer) return answer === "pending" ? { ...finding, isPending: true } : withClue(finding, answer, nowMs);
    }
    return finding;
  }
}

function unread(why: string): Assessment {
  return { verdict: { health: "Progressing", why, isUnread: true } };
}

function unknowable(why: string): Assessment {
  return { verdict: { health: "Degraded", why, isUnknown: true }, isFinal: true };
}

export function unreadable(error: SyncError): Assessment {
  if (!hasCode(error, 403, 405)) return unread(`its status cannot be read: ${error.message}`);
  return unknowable(`its status cannot be read: ${error.message}. Allow list and watch, or add it to healthIgnore`);
}

/** A Job that has been applied as Git has it now, and that its TTL removes once it has ended. */
function isExpiring(ref: ObjectRef | Desired, { ledger }: SetRecord): ref is Desired {
  return "manifest" in ref && kindId(ref) === "Job.batch" && hasTtl(ref.manifest.body) && ledger.has(ref.hashTag);
}

/** Notes a failure in the record, or the Job would pass for a success after a restart. */
function assessExpiring({ hashTag }: Desired, found: Assessment | undefined, store: StateStore): Assessment {
  const { ledger, failedJobs = [] } = store.state.record;
  const hadFailed = failedJobs.includes(hashTag);
  if (!found) return hadFailed ? failed("it failed, and its TTL has removed it") : HEALTHY;
  const hasFailed = found.expires === true;
  if (hasFailed !== hadFailed) {
    const others = failedJobs.filter((tag) => tag !== hashTag && ledger.has(tag));
    store.dispatch({ type: "JobsEnded", failedJobs: hasFailed ? [...others, hashTag] : others });
  }
  return found;
}
