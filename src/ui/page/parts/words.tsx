import type { VNode } from "preact";
import { clockTime, type Part, type Phrase } from "../../../model/phrase.ts";
import { detail, nowMs } from "../live.ts";
import { addressByName } from "../panel/address.ts";
import { CommitLink } from "./commit-link.tsx";
import { Link } from "./controls.tsx";
import { Ago, fromNow, ObjectName, Prose } from "./text.tsx";

/** Times follow the clock, and names lead to what they name. Objects are those of the sync in view, and no links if it `isInert`. */
export function Words({ of, isInert = false }: { readonly of: Phrase; readonly isInert?: boolean }): VNode {
  return <>{of.map((part) => word(part, isInert))}</>;
}

function word(part: Part, isInert: boolean): VNode {
  if (typeof part === "string") return <Prose text={part} />;
  if ("time" in part) return <Ago time={part.time} />;
  if ("at" in part) {
    return (
      <>
        {clockTime(part.at)} (<Relative time={part.at} />)
      </>
    );
  }
  if ("commit" in part) return <SyncCommit id={part.commit} />;
  if ("code" in part) return <code>{part.code}</code>;
  if ("sync" in part) return <Link to={{ sync: part.sync }}>{part.label}</Link>;
  const { object, label = object, hasLogs } = part;
  if (isInert) return <ObjectName of={object} />;
  return <Link to={addressByName(object, hasLogs ? "logs" : "")}>{label}</Link>;
}

/** A commit of the sync in view. */
export function SyncCommit({ id }: { readonly id: string }): VNode {
  return <CommitLink id={id} forges={detail.value?.row.forges} />;
}

function Relative({ time }: { readonly time: string }): VNode {
  return Date.parse(time) > nowMs.value ? <time dateTime={time}>{fromNow(time)}</time> : <Ago time={time} />;
}
