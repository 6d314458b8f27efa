import type { VNode } from "preact";
import { clockTime, type Part, type Phrase } from "../../../model/phrase.ts";
import { nowMs, viewed } from "../live.ts";
import { Link } from "./controls.tsx";
import { Ago, Commit, fromNow, ObjectName, Prose } from "./text.tsx";

/** Times follow the clock, and names lead to what they name. Objects are those of the sync in view, and no links if it `isInert`. */
export function Words({ of, isInert = false }: { readonly of: Phrase; readonly isInert?: boolean }): VNode {
  return <>{of.map((part) => word(part, isInert))}</>;
}

function word(part: Part, isInert: boolean): VNode {
  if (typeof part === "string") return <Prose text={part} />;
  if ("time" in part) return <Relative time={part.time} />;
  if ("at" in part) {
    return (
      <>
        {clockTime(part.at)} (<Relative time={part.at} />)
      </>
    );
  }
  if ("commit" in part) return <Commit id={part.commit} />;
  if ("code" in part) return <code>{part.code}</code>;
  if ("sync" in part) return <Link to={{ sync: part.sync }}>{part.label}</Link>;
  const { object, label = object, hasLogs } = part;
  if (isInert) return <ObjectName of={object} />;
  return <Link to={{ sync: viewed.peek(), object, part: hasLogs ? "logs" : undefined }}>{label}</Link>;
}

/** The page's clock moves in steps, so what has just happened may lie a little ahead of it. */
function Relative({ time }: { readonly time: string }): VNode {
  return Date.parse(time) > nowMs.value + 15_000 ? <time dateTime={time}>{fromNow(time)}</time> : <Ago time={time} />;
}
