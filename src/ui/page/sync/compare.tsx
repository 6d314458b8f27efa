import { uniqBy } from "es-toolkit";
import { CircleX, Equal, FileDiff, Info, X } from "lucide";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { shortId } from "../../../model/source.ts";
import type { TimelineEntry } from "../../../steer/timeline.ts";
import type { ComparedRevisions, SyncRow } from "../../protocol.ts";
import { server, useServerCall } from "../live.ts";
import { CommitLink, Outside } from "../parts/commit-link.tsx";
import { Empty, Hints, Icon, Loading, Notice } from "../parts/indicators.tsx";
import { amend, params } from "../route.ts";
import { ChangeList } from "./changes.tsx";

/** A revision as the address and `setpoint diff --from` name it. */
export function endOf({ revision, settings }: TimelineEntry): string {
  return settings ? `${revision}/${settings}` : revision;
}

interface Props {
  readonly row: SyncRow;
  readonly revisions: readonly TimelineEntry[];
}

/** The choice of two revisions, and the comparison of those that the address names. */
export function Compare({ row, revisions }: Props): VNode | null {
  const { from, to } = params.value;
  const choices = uniqBy(revisions, endOf);
  const [newest, before] = choices.map(endOf);
  const [chosen, choose] = useState<{ from?: string; to?: string }>({});
  const button = useRef<HTMLButtonElement>(null);
  useEffect(() => choose({}), [from, to]);
  // An address may name a commit alone, as all do until the settings first change.
  const choiceOf = (end: string | undefined): string | undefined =>
    end && (choices.map(endOf).find((it) => it.startsWith(end)) ?? end);
  const ends = { from: chosen.from ?? choiceOf(from) ?? before, to: chosen.to ?? choiceOf(to) ?? newest };
  const select = (end: "from" | "to", label: string): VNode => (
    <label>
      <span class="muted">{label}</span>
      <select
        aria-label={label}
        value={ends[end]}
        onChange={(it) => choose({ ...chosen, [end]: it.currentTarget.value })}
      >
        {choices.map((it) => (
          <option key={endOf(it)} value={endOf(it)}>
            {optionFor(it)}
          </option>
        ))}
      </select>
    </label>
  );
  const close = (): void => {
    amend({ from: undefined, to: undefined });
    button.current?.focus();
  };
  return (
    <>
      {choices.length > 1 && (
        <div class="toolbar ends wrap" role="group" aria-label="Compare two revisions">
          {select("from", "From")}
          {select("to", "To")}
          <button ref={button} type="button" onClick={() => amend(ends)}>
            <Icon shape={FileDiff} />
            Compare
          </button>
        </div>
      )}
      {from && <Comparison key={`${from} ${to}`} row={row} from={from} to={to} close={close} />}
    </>
  );
}

/** What tells two apart comes first, since a long subject is cut off. */
function optionFor({ revision, subject, settings }: TimelineEntry): string {
  return `${shortId(revision)}${settings ? `/${settings}` : ""} ${subject}`;
}

interface ComparisonProps {
  readonly row: SyncRow;
  readonly from: string;
  readonly to: string | undefined;
  readonly close: () => void;
}

function Comparison({ row, from, to, close }: ComparisonProps): VNode {
  const { value, error } = useServerCall(() => server.compare(row.id, { from, to }), []);
  const section = useRef<HTMLElement>(null);
  useEffect(() => section.current?.focus(), []);
  return (
    <section
      ref={section}
      class="comparison"
      aria-label="Comparison"
      tabIndex={-1}
      onKeyDown={(event) => {
        if (event.key !== "Escape") return;
        event.stopPropagation();
        close();
      }}
    >
      <header>
        <h2>
          {value ? (
            <>
              From <CommitLink id={value.from.commit} forges={undefined} /> to{" "}
              <CommitLink id={value.to.commit} forges={undefined} />
            </>
          ) : (
            "Comparison"
          )}
        </h2>
        <button type="button" class="quiet" aria-label="Close the comparison" onClick={close}>
          <Icon shape={X} />
        </button>
      </header>
      {value && <Findings row={row} {...value} />}
      {error && (
        <Notice tone="bad" icon={CircleX} title="They cannot be compared">
          {error}
        </Notice>
      )}
      {!value && !error && <Loading>Rendering both revisions</Loading>}
    </section>
  );
}

function Findings(props: ComparedRevisions & { readonly row: SyncRow }): VNode {
  const { row, between, isBackwards, facts, urls, changes, obstacle } = props;
  return (
    <>
      {between.length > 0 && <p class="muted">{isBackwards ? "It goes back, and takes away:" : "It brings:"}</p>}
      <ul class="between">
        {between.map(({ label, revision, title, time, isLinked }) => (
          <li key={time + revision}>
            <span class="kind">{label}</span> <CommitLink id={revision} forges={isLinked ? row.forges : undefined} />{" "}
            {title}
          </li>
        ))}
        {facts.map((fact) => (
          <li key={fact}>{fact}</li>
        ))}
        {urls.map((url) => (
          <li key={url}>
            <Outside url={url}>{`All commits between them, on ${new URL(url).host}`}</Outside>
          </li>
        ))}
      </ul>
      {obstacle && (
        <Notice tone="warn" icon={Info} title="The objects were not compared">
          {obstacle}
        </Notice>
      )}
      {changes && changes.objects.length > 0 && <ChangeList {...changes} />}
      {changes?.objects.length === 0 && (
        <>
          <Empty icon={Equal} title="No object differs">
            Both revisions render to the same objects.
          </Empty>
          <Hints icon={Info} notes={changes.notes} />
        </>
      )}
    </>
  );
}
