import { Applier } from "../apply/applier.ts";
import type { Parent } from "../applyset/parent.ts";
import { DeleteHookStore } from "../hooks/deletion-store.ts";
import { DeleteHooks, type CarryOut, type Plan } from "../hooks/deletion.ts";
import type { HookWaits } from "../hooks/results.ts";
import type { Call } from "../kube/client.ts";
import { hasCode, tolerate } from "../kube/errors.ts";
import type { Outcome } from "../model/outcome.ts";
import { userOf } from "../model/tenancy.ts";
import { Monitor } from "../monitor/monitor.ts";
import type { StateStore } from "../state/store.ts";
import { MemberSet } from "../target/member-set.ts";
import { parseDuration } from "../time/duration.ts";
import { untilDeadline } from "../time/waits.ts";
import type { Destination } from "./destination.ts";
import type { Manager } from "./manager.ts";

/** What a person who removes a sync by hand asks of its delete hooks. The agent asks nothing. */
export interface HookRequest {
  readonly skipsHooks: boolean;
  readonly onWait: (message: string) => void;
}

/** A hook that is past its timeout already gets no more than a look, which leaves the status free for a person. */
const LOOK_MS = 1000;

/** Deletes the members of a sync that is removed, with its delete hooks around that. A failed one is among the outcomes. */
export async function withDeleteHooks(
  manager: Manager,
  { parent, store, where }: { readonly parent: Parent; readonly store: StateStore; readonly where: Destination },
  request: HookRequest | undefined,
  { plan, carryOut }: { readonly plan: Plan; readonly carryOut: CarryOut },
  call: Call,
): Promise<Outcome[]> {
  const { sync, controls } = parent;
  const saved = new DeleteHookStore(manager.cluster.api, manager.namespace, sync);
  const known = await saved.read(call).catch((error: unknown) => {
    const isNeeded = store.state.record.hasDeleteHooks === true || !hasCode(error, 403);
    if (isNeeded && !request?.skipsHooks) throw error;
  });
  if (!known) return carryOut(plan);

  // Guard: delete hooks run as the account that was saved with them, whatever the status says.
  const tenancy = known.settings;
  const { cluster, members, namespace, setId, hashKey } = new MemberSet(where, sync, tenancy);
  const { settings } = known;
  const desired = new Map();
  const monitor = new Monitor(where.healthWatches, { setId, as: userOf(tenancy), policy: settings, store });
  const shared = { cluster, members, setId, store, monitor };
  const { askOwner } = manager.board;
  const applier = new Applier({ ...shared, namespace, hashKey, askOwner, policy: settings, declared: () => desired });
  const isLate = !request && known.hooked.some(({ state }) => state?.failure?.isFinal === false);
  const timeoutMs = isLate ? LOOK_MS : (parseDuration(settings.timeout) ?? 0);
  const wait: HookWaits["wait"] = ({ message }, work) => {
    if (request) request.onWait(message);
    else if (!isLate) manager.audience.onNews(sync, { isWarning: false, reason: "WaitingForHook", message });
    return untilDeadline(work, timeoutMs, call.signal);
  };
  const hooks = new DeleteHooks({
    ...shared,
    applier,
    desired,
    settings,
    saved,
    wait,
    call,
    untilHealthy: () => Promise.resolve(),
    trigger: {
      resync: controls.resync,
      skip: controls.skipHooks,
      removal: { retry: request !== undefined, skipsHooks: request?.skipsHooks ?? false },
    },
    advice: () => `Run "setpoint remove ${sync} --prune" to try again, or with --no-hooks to go on without it.`,
  });
  return hooks.around(plan, carryOut).finally(() => monitor.close());
}

/** For when a sync's status goes. Someone who may not read Secrets can still release its members. */
export async function forgetDeleteHooks({ cluster, namespace }: Manager, sync: string, call: Call): Promise<void> {
  await new DeleteHookStore(cluster.api, namespace, sync).delete(call).catch(tolerate(403));
}
