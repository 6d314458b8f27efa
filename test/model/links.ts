import { setTimeout as sleep } from "node:timers/promises";
import type { Access } from "../harness/access.ts";
import type { ProxiedRequest, Rule } from "../harness/proxy.ts";
import { openRemote } from "../harness/remote.ts";
import { POLL_MS, type Rig } from "./rig.ts";

export const CUT_OFF = "cluster cut off";
const CUT_OFF_MS = 3 * POLL_MS;

/** An address at which the agent reaches another cluster. `rule` gets each request that is not cut off. */
export async function openLink(rig: Rig, name: string, plane: Access, rule: Rule) {
  const remote = await openRemote(name, plane, rig.setpoint.namespace, rig.home);
  rig.proxies.push(remote.proxy);
  remote.proxy.intercept(rule);
  return {
    ...remote,
    /** Resolves when it is back. */
    async cutOffAWhile(request?: ProxiedRequest, forMs = CUT_OFF_MS) {
      remote.cutOff();
      await request?.loseAnswer();
      await sleep(forMs);
      remote.proxy.intercept(rule);
      rig.note(`${name} is back`);
    },
  };
}

export type Link = Awaited<ReturnType<typeof openLink>>;
