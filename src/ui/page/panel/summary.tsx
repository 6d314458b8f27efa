import { compact } from "es-toolkit";
import { EyeOff, Info } from "lucide";
import type { ComponentChildren, VNode } from "preact";
import { formatExit, type Container } from "../../../inspect/containers.ts";
import { count } from "../../../model/text.ts";
import { podsOf } from "../../panel/family.ts";
import type { Condition } from "../../panel/protocol.ts";
import type { TreeNode } from "../../protocol.ts";
import { Link, useFirstRows } from "../parts/controls.tsx";
import { Empty, Hints, Loading, State } from "../parts/indicators.tsx";
import { Ago } from "../parts/text.tsx";
import { addressOf } from "./address.ts";
import { EventRows } from "./events.tsx";
import type { PartProps } from "./part.ts";
import { Yaml } from "./yaml.tsx";

const MOST_WARNINGS = 5;

export function Summary({ family, state }: PartProps): VNode {
  const { node } = family;
  const pods = podsOf(family).filter((it) => it !== node);
  const { conditions = [], images = {} } = state?.live ?? {};
  const warnings = state?.events.filter(({ type }) => type === "Warning").slice(-MOST_WARNINGS) ?? [];
  return (
    <>
      {node.created && (
        <p class="muted">
          Created <Ago time={node.created} />
        </p>
      )}
      <Hints icon={EyeOff} notes={compact([state?.problem, ...(state?.notes ?? [])])} />
      {warnings.length > 0 && (
        <>
          <h3>Latest warnings</h3>
          <EventRows events={warnings} node={node} />
        </>
      )}
      <Section title="Containers" items={node.containers ?? []}>
        {(it) => <ContainerRow container={it} image={images[it.name]} />}
      </Section>
      <Section title="Pods" items={pods}>
        {(it) => <PodRow {...it} />}
      </Section>
      <Section title="Conditions" items={conditions}>
        {(it) => <ConditionRow {...it} />}
      </Section>
      {state?.live && conditions.length + pods.length === 0 && !node.containers && (
        <>
          <h3>Manifest</h3>
          <Yaml text={state.live.yaml} label="The live manifest" />
        </>
      )}
    </>
  );
}

export function Live({ state, isGone }: PartProps & { readonly isGone: boolean }): VNode {
  if (state?.problem) {
    return (
      <Empty icon={EyeOff} title="It cannot be read">
        {state.problem}
      </Empty>
    );
  }
  if (!state?.live) return isGone ? <Empty icon={Info} title="It is gone" /> : <Loading>Reading it</Loading>;
  return <Yaml text={state.live.yaml} label="The live manifest" />;
}

type SectionProps<T> = { title: string; items: readonly T[]; children: (item: T) => ComponentChildren };

function Section<T>({ title, items, children }: SectionProps<T>): VNode | null {
  const [first, more] = useFirstRows(items);
  if (items.length === 0) return null;
  return (
    <>
      <h3>{title}</h3>
      <div class="card">
        <ul class="rows" aria-label={title}>
          {first.map((it) => (
            <li>{children(it)}</li>
          ))}
        </ul>
        {more}
      </div>
    </>
  );
}

function ContainerRow({
  container,
  image,
}: {
  readonly container: Container;
  readonly image?: string | undefined;
}): VNode {
  const { name, role, state, reason, isReady, restarts, exit, previous } = container;
  const now = exit ? formatExit(exit) : state === "running" ? (isReady ? "ready" : "not ready") : (reason ?? "waiting");
  const isWell = exit ? exit.code === 0 : isReady;
  return (
    <>
      <p class="wrap">
        <strong>{name}</strong>
        {role !== "ordinary" && <span class="tag">{role}</span>}
        <span class={`tag ${isWell ? "good" : "warn"}`}>{now}</span>
        <code class="muted grow">{image}</code>
        <Link amends to={{ part: "logs", container: name, run: "" }} aria-label={`Log of ${name}`}>
          Log
        </Link>
      </p>
      {previous && (
        <p class="muted">
          {count(restarts, "restart")}. It last {formatExit(previous)} <Ago time={previous.time ?? ""} />.
        </p>
      )}
    </>
  );
}

function PodRow(pod: TreeNode): VNode {
  return (
    <p class="wrap">
      <Link amends to={addressOf(pod)}>
        {pod.name}
      </Link>
      <State of={pod.health} />
      <span class="muted grow">{pod.summary}</span>
    </p>
  );
}

function ConditionRow({ type, status, reason, message, since }: Condition): VNode {
  return (
    <>
      <p class="wrap">
        <strong>{type}</strong>
        <span class="tag">{status}</span>
        <span class="muted grow">{reason}</span>
        <span class="muted">
          <Ago time={since} />
        </span>
      </p>
      {message && <p class="message">{message}</p>}
    </>
  );
}
