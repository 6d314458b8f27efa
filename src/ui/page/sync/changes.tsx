import { omit, sum } from "es-toolkit";
import { ChevronRight, CircleCheck, Info, TriangleAlert } from "lucide";
import type { VNode } from "preact";
import type { DiffAction, Hunk } from "../../../diff/result.ts";
import { withTimes } from "../../../model/phrase.ts";
import { count } from "../../../model/text.ts";
import type { Change, Changes } from "../../protocol.ts";
import { useFirstRows } from "../parts/controls.tsx";
import { Icon, Empty, Notice, Hints, STATES, type Tone } from "../parts/indicators.tsx";
import { ObjectName, Prose, Release, Unlisted } from "../parts/text.tsx";
import { SyncCommit, Words } from "../parts/words.tsx";

/** What cannot be undone is listed first. */
export const TONES: Readonly<Record<string, Tone>> = {
  prune: "bad",
  recreate: "bad",
  refuse: "bad",
  unchecked: "warn",
  hold: "warn",
  release: "warn",
  hook: "busy",
  update: "busy",
  repair: "busy",
  adopt: "busy",
  create: "good",
  drift: "calm",
  leave: "calm",
} satisfies Record<DiffAction, Tone>;
const ORDER = Object.keys(TONES);
const MOST_OPEN = 20;

/** The changes, under the revision that they lead to. */
export function PlanBody(changes: Changes): VNode {
  const { commit, charts, changedSettings, passedOver = [] } = changes;
  return (
    <>
      {commit && (
        <p>
          <SyncCommit id={commit.id} /> <strong>{commit.subject}</strong>
        </p>
      )}
      {(charts ?? changedSettings) && (
        <p class="meta wrap">
          <Release {...changes} />
        </p>
      )}
      {passedOver.length > 0 && (
        <Notice tone="warn" icon={TriangleAlert} title={`It passes over ${count(passedOver.length, "gate")}`}>
          <ul>
            {passedOver.map(({ gate, why }) => (
              <li>
                <span class="tag warn">{gate}</span> <Words of={withTimes(why)} />
              </li>
            ))}
          </ul>
        </Notice>
      )}
      <ChangeList {...changes} />
    </>
  );
}

export function ChangeList({ objects, counts, errors, notes }: Changes): VNode {
  const ordered = objects.toSorted((a, b) => ORDER.indexOf(a.action) - ORDER.indexOf(b.action));
  const [first, more] = useFirstRows(ordered);
  const amounts = [...ORDER, "unchanged"].filter((it) => counts[it]).map((it) => `${counts[it]} ${it}`);
  const failure = objects.length > 0 ? "Not all of it could be compared" : "It cannot be compared";
  return (
    <>
      {errors.length > 0 && (
        <Notice {...STATES.Failed} title={failure}>
          <ul>
            {errors.map((error) => (
              <li>
                <Prose text={error} />
              </li>
            ))}
          </ul>
        </Notice>
      )}
      {objects.length > 0 && (
        <>
          <p class="muted tally">{amounts.join(" · ")}</p>
          <div class="card changes">
            {first.map((change, at) => (
              <ChangeEntry key={change.object} change={change} isOpen={at < MOST_OPEN && change.action !== "prune"} />
            ))}
            {more}
          </div>
          <Unlisted amount={sum(Object.values(omit(counts, ["unchanged"]))) - objects.length} />
        </>
      )}
      {objects.length + errors.length === 0 && (
        <Empty icon={CircleCheck} title="Nothing would change">
          The cluster matches this commit.
        </Empty>
      )}
      <Hints icon={Info} notes={notes} />
    </>
  );
}

export function ChangeEntry({ change, isOpen }: { readonly change: Change; readonly isOpen: boolean }): VNode {
  const { object, action, reason, origin, hunks = [] } = change;
  const title = (
    <>
      <span class={`tag action ${TONES[action]}`}>{action}</span> <ObjectName of={object} />{" "}
      <span class="muted reason">{reason}</span> {origin && <code class="muted">{origin}</code>}
    </>
  );
  if (hunks.length === 0) return <div class="change wrap">{title}</div>;
  return (
    <details open={isOpen}>
      <summary class="change wrap">
        {title}
        <Icon shape={ChevronRight} />
      </summary>
      <pre>{hunks.map(hunkLines)}</pre>
    </details>
  );
}

function hunkLines({ header, lines }: Hunk): VNode {
  return (
    <>
      <span class="hunk">{header}</span>
      {lines.map((line) =>
        line[0] === "+" ? <ins>{line}</ins> : line[0] === "-" ? <del>{line}</del> : <span>{line}</span>,
      )}
    </>
  );
}
