import { signal } from "@preact/signals";
import { ChevronsRight, Lock, Pause, PinOff, Play, RefreshCw, TriangleAlert, Undo2, X, type IconNode } from "lucide";
import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { messageOf } from "../../../model/errors.ts";
import { withTimes } from "../../../model/phrase.ts";
import type { Revision } from "../../../model/revision.ts";
import type { Tone } from "../../../steer/notices/notice.ts";
import type { Offer } from "../../../steer/notices/notices.ts";
import type { Action, ActionResult, SyncDetail } from "../../protocol.ts";
import { isLive, server, useServerCall, viewed } from "../live.ts";
import { Icon, Loading, Badge, STATES } from "../parts/indicators.tsx";
import { Words } from "../parts/words.tsx";

export interface Intent {
  readonly verb: Action["verb"];
  readonly to?: Revision | undefined;
}

/** What the dialog is open for. */
export const intent = signal<Intent | undefined>(undefined);
// After Back, a dialog about one sync must not open on another.
viewed.subscribe(() => (intent.value = undefined));

const DONE_SHOWN_MS = 15_000;
const latest = signal<{ readonly sync: string; readonly answer?: ActionResult } | undefined>(undefined);

export async function perform(sync: string, action: Action): Promise<void> {
  const mine = (latest.value = { sync });
  const answer = await server
    .act(sync, action)
    .catch((error: unknown): ActionResult => ({ isDone: false, tone: "bad", message: messageOf(error) }));
  if (latest.value !== mine) return;
  const told = (latest.value = { sync, answer });
  if (answer.isDone) setTimeout(() => latest.value === told && (latest.value = undefined), DONE_SHOWN_MS);
}

const OFFERS: Readonly<Record<Offer, { readonly icon: IconNode; readonly label: string }>> = {
  promote: { icon: ChevronsRight, label: "Promote" },
  rollback: { icon: Undo2, label: "Roll back" },
  unpin: { icon: PinOff, label: "Unpin" },
  resume: { icon: Play, label: "Resume" },
  suspend: { icon: Pause, label: "Suspend" },
  resync: { icon: RefreshCw, label: "Resync" },
};

/** Why the user may not steer the sync in view. */
export const refusal = signal<string | undefined>(undefined);

export function ActionBar({ row, offers }: SyncDetail): VNode {
  // A right may come or go while the page is open, so each dialog asks again.
  const { value } = useServerCall(() => server.refusal(row.id), [row.id, isLive.value, intent.value]);
  useEffect(() => void (refusal.value = value), [value]);
  return (
    <div class="actions wrap">
      {value && (
        <span class="muted state" title={value}>
          <Icon shape={Lock} />
          You may only read
        </span>
      )}
      {offers.map((verb) => (
        // One button turns from Suspend into Resume, and keeps the focus.
        <Ask key={verb === "resume" ? "suspend" : verb} verb={verb} {...OFFERS[verb]} />
      ))}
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

const ANSWER_ICONS: Partial<Record<Tone, IconNode>> = { good: STATES.Synced.icon, busy: STATES.Progressing.icon };

export function LastAnswer({ sync }: { readonly sync: string }): VNode {
  const { answer, sync: about } = latest.value ?? {};
  return (
    <div aria-live="polite">
      {about === sync && (
        <div class="toast">
          {answer ? (
            <p>
              <Badge tone={answer.tone} icon={ANSWER_ICONS[answer.tone] ?? TriangleAlert} />
              <span>
                <Words of={withTimes(answer.message)} />
              </span>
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
