import { partition } from "es-toolkit";
import { applyInStages } from "../apply/stages.ts";
import { blindTo, observeScope, type Blind } from "../applyset/observe.ts";
import type { Call } from "../kube/client.ts";
import type { Desired } from "../model/desired.ts";
import type { Outcome } from "../model/outcome.ts";
import type { SyncParts } from "./parts.ts";

export type OnProgress = (done: number, total: number) => void;

export interface ApplyOptions {
  readonly isResync: boolean;
  readonly onProgress: OnProgress;
}

/** Applies what the enforced commit changed, and whatever else does not match it. `unscoped` is what the scope left out. */
export async function applyStep(
  parts: SyncParts,
  { isResync, onProgress }: ApplyOptions,
  unscoped: Blind,
  call: Call,
): Promise<{ outcomes: Outcome[]; blind: Blind }> {
  const { session, settings, parent, reporter, enforcer } = parts;
  const { desired } = enforcer;
  let blind: Blind = new Map();
  const observe = async (): Promise<Blind> =>
    (blind = await observeScope(session, parent.setId, reporter.record.scope));
  await observe();

  const [settled, pending] = partition([...desired.values()], (it) => !isResync && enforcer.isSettled(it));
  let done = 0;
  const converge = async (it: Desired, unlisted: Blind, sinceMs: number): Promise<Outcome> => {
    const unknown = blindTo(unscoped, it) ?? blindTo(unlisted, it);
    const outcome = unknown
      ? enforcer.failure(it, unknown)
      : await enforcer.converge(it, { ...call, sinceMs, force: isResync ? "apply" : undefined });
    onProgress(Math.min(++done, pending.length), pending.length);
    return outcome;
  };
  const isAbsent = ({ key }: Desired): boolean => !session.members.index.get(key);
  const rollout = {
    cluster: session.cluster,
    members: session.members,
    desired,
    targetNamespace: settings.targetNamespace,
    isAbsent,
    observe,
    converge,
  };
  const outcomes = await applyInStages(pending, blind, rollout, call);
  return { outcomes: [...outcomes, ...settled.map((ref): Outcome => ({ ref, action: "unchanged" }))], blind };
}
