import { signal } from "@preact/signals";
import { ChevronsRight, Pause, PinOff, Play, RefreshCw, TriangleAlert, Undo2, X, type IconNode } from "lucide";
import type { VNode } from "preact";
import { messageOf } from "../../../model/errors.ts";
import type { Revision } from "../../../model/revision.ts";
import type { Action, ActionResult, SyncDetail } from "../../protocol.ts";
import { isLive, server, viewed } from "../live.ts";
import { Icon, Loading, Badge, STATES } from "../parts/indicators.tsx";

export interface Intent {
  readonly verb: Action["verb"];
  readonly to?: Revision | undefined;
}

/** What the dialog is open for. */
export const intent = signal<Intent | undefined>(undefined);
// After Back, a dialog about one sync must not open on another.
viewed.subscribe(() => (intent.value = undefined));

const GOOD_NEWS_MS = 15_000;
const latest = signal<{ readonly sync: string; readonly answer?: ActionResult } | undefined>(undefined);

export async function perform(sync: string, action: Action): Promise<void> {
  const mine = (latest.value = { sync });
  const answer = await server
    .act(sync, action)
    .catch((error: unknown) => ({ isDone: false, message: messageOf(error) }));
  if (latest.value !== mine) return;
  const told = (latest.value = { sync, answer });
  if (answer.isDone) setTimeout(() => latest.value === told && (latest.value = undefined), GOOD_NEWS_MS);
}

export function ActionBar({ row, isSuspended, canRollBack }: SyncDetail): VNode {
  const isStage = row.promoteFrom.length > 0 || row.step !== undefined;
  const canPromote = isStage && !isSuspended && (row.waiting !== undefined || row.pin !== undefined);
  return (
    <div class="actions wrap">
      {canPromote && <Ask verb="promote" icon={ChevronsRight} label="Promote" />}
      {canRollBack && <Ask verb="rollback" icon={Undo2} label="Roll back" />}
      {row.pin && <Ask verb="unpin" icon={PinOff} label="Unpin" />}
      <Ask
        verb={isSuspended ? "resume" : "suspend"}
        icon={isSuspended ? Play : Pause}
        label={isSuspended ? "Resume" : "Suspend"}
      />
      {!isSuspended && <Ask verb="resync" icon={RefreshCw} label="Resync" />}
    </div>
  );
}

/** A button that opens the dialog of an action. */
export function Ask({ verb, to, icon, label }: Intent & { readonly icon: IconNode; readonly label: string }): VNode {
  return (
    <button type="button" aria-haspopup="dialog" disabled={!isLive.value} onClick={() => (intent.value = { verb, to })}>
      <Icon shape={icon} />
      {label}
    </button>
  );
}

export function LastAnswer({ sync }: { readonly sync: string }): VNode {
  const { answer, sync: about } = latest.value ?? {};
  return (
    <div aria-live="polite">
      {about === sync && (
        <div class="toast">
          {answer ? (
            <p>
              {answer.isDone ? <Badge {...STATES.Synced} /> : <Badge tone="warn" icon={TriangleAlert} />}
              {answer.message}
            </p>
          ) : (
            <Loading>Waiting for the agent</Loading>
          )}
          <button type="button" class="quiet" aria-label="Dismiss" onClick={() => (latest.value = undefined)}>
            <Icon shape={X} />
          </button>
        </div>
      )}
    </div>
  );
}
