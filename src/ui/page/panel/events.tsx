import { EyeOff, Inbox } from "lucide";
import type { VNode } from "preact";
import type { ObjectEvent } from "../../../inspect/events.ts";
import type { TreeNode } from "../../protocol.ts";
import { useFirstRows } from "../parts/controls.tsx";
import { Empty, Hints, Loading } from "../parts/indicators.tsx";
import { Ago } from "../parts/text.tsx";
import type { PartProps } from "./part.ts";

export function EventList({ family, state }: PartProps): VNode {
  if (!state?.isLoaded) return <Loading>Reading the Events</Loading>;
  return (
    <>
      <Hints icon={EyeOff} notes={state.notes} />
      {state.events.length > 0 && <EventRows events={state.events} node={family.node} />}
      {state.events.length + state.notes.length === 0 && (
        <Empty icon={Inbox} title="No Events">
          A cluster usually keeps them for an hour.
        </Empty>
      )}
    </>
  );
}

/** The newest first. One that is not of `node` itself names its object. */
export function EventRows({
  events,
  node,
}: {
  readonly events: readonly ObjectEvent[];
  readonly node: TreeNode;
}): VNode {
  const [first, more] = useFirstRows(events.toReversed());
  return (
    <div class="card">
      <ul class="rows" aria-label="Events">
        {first.map(({ id, object, type, reason, message, source, count, last }) => (
          <li key={id}>
            <p class="wrap">
              <span class={type === "Warning" ? "tag warn" : "tag"}>{reason || type}</span>
              <span class="muted grow">
                {object.kind === node.kind && object.name === node.name ? source : `${object.kind} ${object.name}`}
              </span>
              <span class="muted">
                {count > 1 && `${count.toLocaleString()} times, last `}
                <Ago time={last} />
              </span>
            </p>
            <p class="message">{message}</p>
          </li>
        ))}
      </ul>
      {more}
    </div>
  );
}
