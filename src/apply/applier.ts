import type { Members } from "../applyset/members.ts";
import { ObjectHandle, type Seen } from "../applyset/objects.ts";
import type { DesiredSet } from "../desired/desired.ts";
import { ownParts } from "../guards/own-parts.ts";
import { ownedStorage } from "../guards/owned-storage.ts";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasCode, isInvalid } from "../kube/errors.ts";
import { needsOnlyExist, type Desired, type SyncPolicy } from "../model/desired.ts";
import { SyncError } from "../model/errors.ts";
import { objectAt, type JsonObject } from "../model/json.ts";
import type { Live } from "../model/live.ts";
import type { Manifest } from "../model/manifest.ts";
import type { Outcome } from "../model/outcome.ts";
import { tenancyOf, type Tenancy } from "../model/tenancy.ts";
import type { Monitor } from "../monitor/monitor.ts";
import { bodyOf } from "../objects/body.ts";
import { isProven } from "../objects/hash.ts";
import { isBuiltIn } from "../objects/kinds.ts";
import { hasNull, withoutNullsBy } from "../objects/nulls.ts";
import { isToolManager } from "../objects/ownership/tool-marks.ts";
import { CLUSTER_CHANGED } from "../state/move.ts";
import type { SetRecord } from "../state/record.ts";
import type { StateStore } from "../state/store.ts";
import { autoscalingIn, type IsScaled } from "./autoscalers.ts";
import { isInherited } from "./forerunner.ts";
import { perform, replacementOf, SilentlyRefused, type MemberJob, type Reading } from "./member.ts";
import { isOnlyCreated, planHandOver, planMember, type MemberContext, type Step } from "./plan.ts";
import { PreservedFields } from "./preserved-fields.ts";
import { planRecreation, refusedFields, type Protection } from "./recreate-plan.ts";
import { ownedByOther, type OtherSet } from "./refusal.ts";
import { replace, validateReplacement } from "./replace.ts";
import { servedKind } from "./served.ts";

export interface ApplierParts {
  readonly cluster: Cluster;
  readonly members: Members;
  /** The agent's own. */
  readonly namespace: string;
  /** A dry run has none, since nothing lingers there. */
  readonly monitor?: Pick<Monitor, "untilGone">;
  readonly setId: string;
  readonly policy: SyncPolicy;
  readonly store: StateStore;
  readonly hashKey: () => Promise<Uint8Array>;
  readonly declared: () => DesiredSet;
  /** Asks the set that has the object whether it lets go of it. */
  readonly askOwner: (live: Live, attempt: Attempt, taker: Taker) => Promise<OtherSet>;
}

export interface Attempt extends Call {
  readonly force?: MemberContext["force"];
  /** What is looked up along the way may be shared with others, if it is no older than this. */
  readonly sinceMs: number;
}

/** The sync that wants an object of another set. */
export type Taker = Tenancy & Pick<SetRecord, "cluster">;

const MOST_ROUNDS = 12;
const FINALIZER_PATIENCE_MS = 15_000;

/** Brings one object to its desired state. Each write demands the version that its decision was based on. */
export class Applier {
  readonly preserved: PreservedFields;
  readonly #parts: ApplierParts;
  readonly #isScaled: IsScaled;

  constructor(parts: ApplierParts) {
    this.#parts = parts;
    this.preserved = new PreservedFields(parts.store, parts.hashKey);
    this.#isScaled = autoscalingIn(parts.cluster.api, parts.declared);
  }

  get #taker(): Taker {
    const { cluster, store } = this.#parts;
    return { ...tenancyOf(cluster.tenant ?? {}), cluster: store.state.record.cluster };
  }

  /** What the member index suggests, at no request. */
  plan(desired: Desired, force?: MemberContext["force"]): Step {
    return this.#plan(desired, this.#known(desired), force);
  }

  async converge(desired: Desired, attempt: Attempt): Promise<Outcome> {
    const job = this.#job(desired, attempt);
    let reading: Reading | undefined;
    for (let round = 1; round <= MOST_ROUNDS; round++) {
      const live = reading ? reading.seen?.live : this.#known(desired);
      let conflict: unknown;
      try {
        const step = await this.#decide(desired, live, attempt);
        const outcome = await perform(job, step, reading).catch((error: unknown) => {
          if (!reading?.seen) throw error;
          return this.#recreate(job, step, reading.seen, error, attempt);
        });
        if (outcome?.action === "created" || outcome?.action === "recreated" || outcome?.action === "repaired")
          this.preserved.dropIf((key) => key === desired.key);
        if (outcome) return outcome;
      } catch (error) {
        const needsCloserLook = isInvalid(error) && live !== undefined && !reading;
        if (!hasCode(error, 409) && !needsCloserLook) throw error;
        if (hasCode(error, 409) && reading) conflict = error;
      }
      reading = { seen: await job.handle.read() };
      // Nothing has changed, so that 409 was a webhook's own.
      if (conflict && reading.seen?.live.resourceVersion === live?.resourceVersion) throw conflict;
    }
    throw new SyncError("ObjectRefused", "it keeps changing faster than it can be written.", { retry: true });
  }

  handleFor(desired: Desired, call: Call): ObjectHandle {
    const kind = servedKind(this.#parts.cluster.discovery, desired);
    return new ObjectHandle(this.#parts, kind, desired, call, desired.manifest.apiVersion);
  }

  /** Whether it was deployed by the very object of Flux or Argo CD that this sync stands for. */
  inherits(live: Live, call: Call, declared = this.#parts.declared()): Promise<boolean> {
    const { policy, cluster } = this.#parts;
    const copies = (): Manifest[] =>
      [...declared.values()].flatMap(({ manifest }) => (manifest.copyOf ? manifest : []));
    return isInherited(live, policy, copies, cluster, call);
  }

  async isInOtherSet(desired: Desired, call: Call): Promise<boolean> {
    const setId = (await this.handleFor(desired, call).read({ metadataOnly: true }))?.live.setId;
    return setId !== undefined && setId !== this.#parts.setId;
  }

  /** What is sent to create it. */
  async bodyOf(desired: Desired): Promise<JsonObject> {
    const body = bodyOf(desired, this.#parts.setId);
    if (isBuiltIn(body) || !hasNull(body)) return body;
    const schema = await this.#parts.cluster.discovery.schemas.of(desired.manifest.apiVersion, desired.kind);
    return objectAt(withoutNullsBy(schema, body));
  }

  /** What the guards need to know before they let a declared object be deleted. */
  async protectionOf(live: Live, call: Call): Promise<Protection> {
    return {
      protectKinds: this.#parts.policy.protectKinds,
      ownPart: await ownParts([live], this.#parts, [], call),
      // Guard: a declared object is not deleted if storage would go with it.
      ownsStorage: await ownedStorage([live], this.#parts.cluster, call),
    };
  }

  /** Gives finalizers a moment, so that the usual case ends in one pass. */
  async untilGone(live: Live, call: Call): Promise<void> {
    await this.#parts.monitor?.untilGone([live], { signal: call.signal, timeoutMs: FINALIZER_PATIENCE_MS });
  }

  /** Recreates the object if the step has failed over an immutable field. Undefined if it has to be judged again. */
  async #recreate(job: MemberJob, step: Step, seen: Seen, error: unknown, call: Call): Promise<Outcome | undefined> {
    const { desired, handle, setId, ledger } = job;
    if (!(error instanceof SilentlyRefused || isInvalid(error))) throw error;
    const body = await replacementOf(job, seen.object);
    const fields = refusedFields(desired, body, seen.object, error);
    if (fields.length === 0) throw error;
    const isUpdate = step.do === "update" && isProven(setId, seen.live) && !ledger.has(desired.hashTag);
    const isAllowed = job.policy.recreate && isProven(setId, seen.live);
    const plan = planRecreation(desired, seen, { ...(await this.protectionOf(seen.live, call)), isUpdate, isAllowed });
    if (plan.do !== "recreate") {
      // A typo in a selector is refused in the same words, and is no reason to advise recreation.
      await validateReplacement(handle, seen, body).catch((refusal: unknown) => {
        if (hasCode(refusal, 422)) throw refusal;
      });
      const verb = fields.length > 1 ? "are" : "is";
      throw new SyncError("ImmutableField", `${fields.join(", ")} ${verb} immutable. ${plan.advice}`, { retry: true });
    }
    // Guard: nothing is recreated in a cluster that a sync has moved to, until that is approved.
    if (this.#parts.store.state.record.left) {
      const advice = `It is not recreated until a person has approved that ${CLUSTER_CHANGED}.`;
      throw new SyncError("ImmutableField", `${fields.join(", ")} cannot be changed. ${advice}`, { retry: true });
    }
    const after = await replace(handle, seen, {
      body,
      how: plan.how,
      untilGone: (live) => this.untilGone(live, call),
      beforeDelete: async () => this.preserved.keep(desired.key, body, await job.body(), call),
    });
    if (!after) return undefined;
    ledger.set(desired.hashTag, after.live.stamp);
    return { ref: desired, action: "recreated" };
  }

  /** The index is the agent's. Of other sets' objects, a tenant learns only what its own account can read. */
  #known({ key }: Desired): Live | undefined {
    const { cluster, members, setId } = this.#parts;
    const live = members.index.get(key);
    return cluster.tenant && live?.setId !== setId ? undefined : live;
  }

  #plan(desired: Desired, live: Live | undefined, force: MemberContext["force"]): Step {
    const { setId, store, policy } = this.#parts;
    return planMember(desired, live, { setId, ledger: store.state.record.ledger, adopt: policy.adopt, force });
  }

  async #decide(desired: Desired, live: Live | undefined, attempt: Attempt): Promise<Exclude<Step, { do: "refuse" }>> {
    const step = this.#plan(desired, live, attempt.force);
    const isContested =
      live?.setId !== undefined && live.setId !== this.#parts.setId && !live.controller && "live" in step;
    const other = isContested ? await this.#parts.askOwner(live, attempt, this.#taker) : undefined;
    const isGivenUp = live && other && this.#parts.policy.adopt !== "never" && isOnlyCreated(desired, live);
    if (live && (other?.answer === "yields" || isGivenUp)) return planHandOver(desired, live);
    const isTools = step.do === "refuse" && step.owner.type === "tool";
    // The tool has been back for a while, and its marks would hold the member's prune.
    const isRetaken = (step.do === "inspect" || step.do === "update") && step.live.managers.some(isToolManager);
    if (live && (isTools || isRetaken) && (await this.inherits(live, attempt)))
      return planHandOver(desired, live, "adopt");
    if ((step.do === "refuse" || other) && needsOnlyExist(desired))
      return { do: "ignore", reason: "it exists, and with `helm.crds: create` that is enough" };
    if (step.do === "refuse") throw ownedByOther(step.owner, other);
    // Even `adopt: force` leaves an object to another sync that keeps it, or the two would flap.
    if (other && other.answer !== "unknown") throw ownedByOther({ type: "set", setId: other.setId }, other);
    return step;
  }

  #job(desired: Desired, attempt: Attempt): MemberJob {
    const { setId, policy, store } = this.#parts;
    return {
      desired,
      body: () => this.bodyOf(desired),
      handle: this.handleFor(desired, attempt),
      setId,
      policy,
      ledger: store.state.record.ledger,
      isAutoscaled: () => this.#isScaled(desired, attempt.sinceMs, attempt),
      carried: () => this.preserved.recall(desired.key),
    };
  }
}
