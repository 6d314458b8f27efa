import { Eye, EyeOff, SearchX, X } from "lucide";
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatRef, parseKey } from "../../../model/identity.ts";
import { familyOf, isNamed, worstContainer, type Family } from "../../panel/family.ts";
import type { Hidden, ObjectName as Name } from "../../panel/protocol.ts";
import type { SyncDetail } from "../../protocol.ts";
import { panel, server, tree } from "../live.ts";
import { Link } from "../parts/controls.tsx";
import { Empty, Icon, Loading, State } from "../parts/indicators.tsx";
import { ObjectName } from "../parts/text.tsx";
import { params } from "../route.ts";
import { addressOf, closePanel } from "./address.ts";
import { EventList } from "./events.tsx";
import { Declared, Diff, Origin } from "./git.tsx";
import { Logs } from "./logs.tsx";
import type { PartProps } from "./part.ts";
import { Live, Summary } from "./summary.tsx";

const HIDDEN_BECAUSE: Readonly<Record<Exclude<Hidden, "none">, string>> = {
  fields: "What comes from a secret input is hidden.",
  all: "Some of it may come from a secret input. No render on this machine tells what, so all is hidden.",
};

/** One member or child, beside the rest of the page. */
export function ObjectPanel(sync: SyncDetail): VNode | null {
  const { object, group } = params.value;
  if (!object) return null;
  return <Frame key={`${object} ${group}`} sync={sync} name={{ sync: sync.row.id, object, group }} />;
}

function Frame({ sync, name }: { readonly sync: SyncDetail; readonly name: Name }): VNode {
  const { nodes, isComplete, obstacle, notes } = tree.value;
  const family = useMemo(() => familyOf([...nodes.values()], (it) => isNamed(it, name)), [nodes]);
  // A pod that is replaced while its log is read stays on the screen.
  const last = useRef(family);
  const shown = (last.current = family ?? last.current);
  // With a kind that cannot be listed, it may only be out of sight.
  const isGone = family ? family.node.isGone === true : isComplete === true && notes.length === 0;
  const frame = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    frame.current?.focus({ preventScroll: true });
    return () => {
      const row = document.querySelector(`[data-object="${CSS.escape(name.object)}"]`) ?? opener;
      if (row instanceof HTMLElement && !params.peek().object) row.focus();
    };
  }, []);
  return (
    <aside ref={frame} class="panel" aria-label={name.object} tabIndex={-1} onKeyDown={onKey}>
      <header>
        <div>
          {shown?.above.map((it) => (
            <Link amends key={it.id} to={addressOf(it)} class="above">
              {it.kind} {it.name}
            </Link>
          ))}
          <h2 class="wrap">
            <ObjectName of={name.object} />
            {family ? <State of={family.node.health} /> : shown && isGone && <span class="tag warn">Gone</span>}
          </h2>
          {family?.node.summary && <p class="muted">{family.node.summary}</p>}
          {shown && obstacle && <p class="error">{obstacle} What you see may be out of date.</p>}
          {shown && !family && notes.length > 0 && (
            <p class="error">{notes.join(" ")} What you see may be out of date.</p>
          )}
          <Errors {...sync} object={name.object} />
          {(shown ?? isComplete) && <Origin sync={sync} name={shown?.above[0] ? nameOf(shown.above[0], name) : name} />}
        </div>
        <button type="button" class="quiet" aria-label="Close" title="Close (Esc)" onClick={closePanel}>
          <Icon shape={X} />
        </button>
      </header>
      {obstacle && !shown ? (
        <Empty icon={EyeOff} title="It cannot be read">
          {obstacle}
        </Empty>
      ) : shown && (isComplete || params.value.part) ? (
        <Parts sync={sync} name={name} family={shown} isGone={isGone} />
      ) : isComplete ? (
        <div class="part">
          <Empty icon={SearchX} title={`It is not among the members of ${sync.row.id} that you can see`}>
            {notes.join(" ") || "It has not been applied, or is gone."}
          </Empty>
          <Declared sync={sync} name={name} />
        </div>
      ) : (
        <Loading>Reading the members</Loading>
      )}
    </aside>
  );
}

function nameOf(member: Family["node"], { sync }: Name): Name {
  return { sync, object: formatRef(member), group: member.group };
}

function Errors({ report, object }: SyncDetail & { readonly object: string }): VNode[] {
  const own = report.errors.filter(({ hook, ...it }) => object === (hook ? formatRef(parseKey(hook)) : it.object));
  return own.map(({ message }) => <p class="error">{message}</p>);
}

/** The keys that walk the list behind it stop here. */
function onKey(event: KeyboardEvent & { readonly currentTarget: HTMLElement }): void {
  const { key, target, currentTarget } = event;
  const isTyping = target instanceof HTMLInputElement && target.type === "search";
  event.stopPropagation();
  if (key === "Escape" && !(isTyping && target.value)) closePanel();
  if (key !== "/" || isTyping) return;
  event.preventDefault();
  currentTarget.querySelector<HTMLElement>("input[type=search]")?.focus();
}

type PartsProps = Omit<PartProps, "state"> & { readonly sync: SyncDetail; readonly isGone: boolean };

function Parts({ sync, name, family, isGone }: PartsProps): VNode {
  const [showsSecrets, setShowsSecrets] = useState(false);
  useEffect(() => {
    void server.inspect({ ...name, showsSecrets });
    return () => {
      void server.inspect(null);
      panel.value = undefined;
    };
  }, [showsSecrets]);
  const { wish } = panel.value ?? {};
  const told = wish?.object === name.object && wish.showsSecrets === showsSecrets ? panel.value : undefined;
  // The command stops following an object that has left the tree, and may not have seen it go.
  const state = told && isGone ? { ...told, live: undefined } : told;
  const props = { name, family, state };
  const hasPods = useRef(false);
  hasPods.current ||= family.below.some(({ containers }) => containers) || params.value.part === "logs";
  const isMember = family.above.length === 0;
  const warnings = state?.events.filter(({ type }) => type === "Warning").length ?? 0;
  const parts = [
    { id: "summary", label: "Summary", draw: () => <Summary {...props} /> },
    hasPods.current && { id: "logs", label: "Logs", draw: () => <Logs {...props} /> },
    { id: "events", label: "Events", draw: () => <EventList {...props} /> },
    { id: "manifest", label: "Manifest", draw: () => <Live {...props} isGone={isGone} /> },
    isMember && { id: "git", label: "In Git", draw: () => <Declared sync={sync} name={name} /> },
    isMember &&
      !family.node.isHook && { id: "diff", label: "Diff", draw: () => <Diff sync={sync} name={name} state={state} /> },
  ].filter((it) => it !== false);
  // It is chosen once, so that the part does not change under the reader.
  const [usual] = useState(() => (worstContainer(family) ? "logs" : "summary"));
  const part = parts.find(({ id }) => id === (params.value.part ?? usual)) ?? parts[0];
  const hidden = state?.hidden ?? "none";
  return (
    <>
      <nav class="tabs" aria-label="About this object">
        {parts.map(({ id, label }) => (
          <Link amends key={id} to={{ part: id }} aria-current={id === part?.id ? "page" : undefined}>
            {label} {id === "events" && warnings > 0 && <span class="tag warn">{warnings}</span>}
          </Link>
        ))}
      </nav>
      <div class={`part ${part?.id}`}>
        {["summary", "events", "manifest"].includes(part?.id ?? "") && (hidden !== "none" || showsSecrets) && (
          <p class="hint cover" role="note">
            <Icon shape={showsSecrets ? Eye : EyeOff} />
            <span>
              {showsSecrets || hidden === "none" ? "It is shown as the cluster has it." : HIDDEN_BECAUSE[hidden]}
            </span>
            <button type="button" onClick={() => setShowsSecrets(!showsSecrets)}>
              {showsSecrets ? "Hide secrets" : "Show secrets"}
            </button>
          </p>
        )}
        {part?.draw()}
      </div>
    </>
  );
}
