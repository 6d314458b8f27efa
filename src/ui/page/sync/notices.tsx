import { Check, Clock, Hand, Pin, Trash2, TriangleAlert, Unplug, type IconNode } from "lucide";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Item, List, Notice as Typed, Step, Topic } from "../../../steer/notices/notice.ts";
import type { SyncDetail } from "../../protocol.ts";
import { fleet } from "../live.ts";
import { Link, useFirstRows } from "../parts/controls.tsx";
import { Notice, STATES } from "../parts/indicators.tsx";
import { Words } from "../parts/words.tsx";
import { Ask } from "./actions.tsx";
import { TONES } from "./changes.tsx";

const SHOWN_AT_FIRST = 4;

const ICONS: Partial<Record<Topic, IconNode>> = {
  agent: Unplug,
  outage: Unplug,
  suspension: STATES.Suspended.icon,
  wait: Clock,
  errors: STATES.Failed.icon,
  health: STATES.Degraded.icon,
  drift: STATES.OutOfSync.icon,
  plan: Hand,
  held: Hand,
  withheld: Hand,
  pin: Pin,
};

export function Notices(sync: SyncDetail): VNode[] {
  const urgent = sync.notices.filter(({ isAside }) => !isAside);
  return urgent.map((notice) => {
    const { topic, tone, title, steps } = notice;
    const review = steps.some(({ verb }) => verb === "approve") && (
      <Ask
        verb={topic === "plan" ? "approvePlan" : "approve"}
        icon={topic === "held" ? Trash2 : Check}
        label="Review"
      />
    );
    return (
      <Notice key={topic} tone={tone} icon={ICONS[topic] ?? TriangleAlert} title={title} action={review}>
        <Paragraphs {...notice} />
        {notice.list && <Some list={notice.list} topic={topic} sync={sync.row.id} />}
        <Steps steps={steps} commands={sync.commands} />
      </Notice>
    );
  });
}

/** What asks for nobody stands below the members, folded. */
export function Asides({ notices, row }: SyncDetail): VNode[] {
  const asides = notices.filter(({ isAside }) => isAside);
  return asides.map(({ topic, title, list }) => (
    <Folded key={topic} class="left-out" summary={title}>
      {() => list && <All list={list} topic={topic} sync={row.id} />}
    </Folded>
  ));
}

export function Paragraphs({ paragraphs }: Typed): VNode[] {
  return paragraphs.map((it) => (
    <p>
      <Words of={it} />
    </p>
  ));
}

/** The steps that no button or tab of the page stands for. */
function Steps({ steps, commands }: { readonly steps: readonly Step[] } & Pick<SyncDetail, "commands">): VNode {
  const awaited = steps.flatMap(({ verb, args: [sync] }) => (verb === "status" && sync) || []);
  return (
    <>
      {awaited.length > 0 && (
        <p class="wrap steps">
          <span class="muted">It waits for</span>
          {awaited.map((sync) => (
            <Link to={{ sync }}>{fleet.value.rows.get(sync)?.object ?? sync}</Link>
          ))}
        </p>
      )}
      {steps.map(
        ({ verb, why }) =>
          commands[verb] && (
            <p class="steps">
              <span class="muted">To {why}:</span> <code class="command">{commands[verb]}</code>
            </p>
          ),
      )}
    </>
  );
}

interface ListProps {
  readonly list: List;
  readonly topic: Topic;
  readonly sync: string;
}

function Some({ list, ...rest }: ListProps): VNode {
  const { items, unlisted } = list;
  const later = items.slice(SHOWN_AT_FIRST);
  return (
    <>
      <ul>{items.slice(0, SHOWN_AT_FIRST).map(itemLine)}</ul>
      {later.length + unlisted > 0 && (
        <Folded summary={`${(later.length + unlisted).toLocaleString()} more`}>
          {() => <All {...rest} list={{ items: later, unlisted }} />}
        </Folded>
      )}
    </>
  );
}

function All({ list: { items, unlisted }, topic, sync }: ListProps): VNode {
  const [first, more] = useFirstRows(items);
  return (
    <div class="all">
      <ul>{first.map(itemLine)}</ul>
      {more}
      {unlisted > 0 && (
        <p class="muted unlisted">
          The status has no room for the other {unlisted.toLocaleString()}.{" "}
          {topic === "health" && <Link to={{ sync }}>The tree has them all, the worst first.</Link>}
        </p>
      )}
    </div>
  );
}

/** Its content is drawn only while it is open. */
function Folded(props: { class?: string; summary: string; children: () => VNode | undefined }): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class={props.class} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{props.summary}</summary>
      {isOpen && props.children()}
    </details>
  );
}

function itemLine({ action, code, text }: Item): VNode {
  return (
    <li>
      {action && <span class={`tag action ${TONES[action] ?? (action === "error" ? "bad" : "calm")}`}>{action}</span>}{" "}
      <Words of={text} /> {code && <span class="tag bad">{code}</span>}
    </li>
  );
}
