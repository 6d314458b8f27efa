import { Clock, Lock } from "lucide";
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Action } from "../../protocol.ts";
import { cluster, detail, isLive } from "../live.ts";
import { Hints, Notice } from "../parts/indicators.tsx";
import { intent, perform, refusal } from "./actions.tsx";

interface FormProps {
  readonly sync: string;
  readonly title: string;
  readonly confirm: string;
  readonly isDestructive?: boolean;
  /** Undefined while there is nothing to confirm. */
  readonly action: Action | undefined;
  readonly children: ComponentChildren;
}

/** The browser's own modal dialog, which traps focus, closes on Escape and gives focus back. */
export function ModalForm({ sync, title, confirm, isDestructive, action, children }: FormProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const opened = useRef(intent.peek());
  // The close event comes a frame late, when the next dialog may already have been asked for.
  const dismiss = (): void => {
    dialog.current?.close();
    if (intent.value === opened.current) intent.value = undefined;
  };
  const waitsForPass = action && action.verb !== "suspend" && action.verb !== "resume";
  // The agent retires an orphan with no pass of its own.
  const delay = waitsForPass && detail.value?.report.activity !== "orphaned" && detail.value?.delay;
  const submit = (event: Event): void => {
    event.preventDefault();
    dismiss();
    if (action) void perform(sync, action);
  };
  return (
    <dialog ref={dialog} aria-labelledby="dialog-title" onCancel={dismiss} onClose={dismiss}>
      <form onSubmit={submit}>
        <h2 id="dialog-title">{title}</h2>
        <div class="body">
          {refusal.value && (
            <Notice tone="warn" icon={Lock} title="You may not do this" isAlert>
              {refusal.value}
            </Notice>
          )}
          {children}
          <Hints icon={Clock} notes={delay ? [`The request is saved now, and takes effect ${delay}.`] : []} />
        </div>
        <footer class="wrap">
          <span class="muted clip grow">Cluster: {detail.value?.report.cluster ?? cluster.value?.context}</span>
          <button type="button" onClick={dismiss}>
            Cancel
          </button>
          <button
            type="submit"
            class={isDestructive ? "danger" : "primary"}
            disabled={!action || !isLive.value || refusal.value !== undefined}
          >
            {confirm}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
