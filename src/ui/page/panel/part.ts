import type { Family } from "../../panel/family.ts";
import type { ObjectName, PanelState } from "../../panel/protocol.ts";

/** What each part of the panel is drawn from. */
export interface PartProps {
  readonly name: ObjectName;
  readonly family: Family;
  /** Undefined until it is in. */
  readonly state: PanelState | undefined;
}
