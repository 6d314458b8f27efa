import { CircleHelp } from "lucide";
import type { VNode } from "preact";
import { healthOf } from "../../../model/deployment.ts";
import type { SyncRow } from "../../protocol.ts";
import { Badge, State, type StateName } from "../parts/indicators.tsx";

export function PhaseOf({ phase, isAgentUnknown }: SyncRow): VNode | null {
  return <Reported state={phase} isAgentUnknown={isAgentUnknown} />;
}

export function HealthOf(row: SyncRow): VNode | null {
  return <Reported state={healthOf(row)} isAgentUnknown={row.isAgentUnknown} />;
}

/** Good news from an agent that may be dead gets no green tick. */
function Reported({ state, isAgentUnknown }: { state: StateName | undefined; isAgentUnknown: boolean }): VNode | null {
  if (!isAgentUnknown || (state !== "Synced" && state !== "Healthy")) return <State of={state} />;
  return (
    <span title="As last reported. The agent is unknown.">
      <Badge tone="calm" icon={CircleHelp}>
        {state}?
      </Badge>
    </span>
  );
}
