import { isEqual } from "es-toolkit";
import { CircleX, TriangleAlert } from "lucide";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { count } from "../../../model/text.ts";
import type { PassAction, SyncDetail } from "../../protocol.ts";
import { server, useServerCall } from "../live.ts";
import { useFirstRows } from "../parts/controls.tsx";
import { Loading, Notice } from "../parts/indicators.tsx";
import { Words } from "../parts/words.tsx";
import { intent, refusal, type Intent } from "./actions.tsx";
import { PlanBody } from "./changes.tsx";
import { ModalForm } from "./modal-form.tsx";
import { Paragraphs } from "./notices.tsx";
import { ApprovePlanForm } from "./plan.tsx";

const PASS_ACTIONS: Readonly<Record<PassAction, { readonly label: string; readonly effect: string }>> = {
  resync: {
    label: "Resync",
    effect: "Fetches, renders afresh and applies every object again, which also undoes drift that was left in place.",
  },
  resume: { label: "Resume", effect: "The agent applies commits again, and deals with drift as its settings say." },
  unpin: { label: "Unpin", effect: "The sync follows its ref and its declared settings again." },
  rollback: {
    label: "Roll back",
    effect: "Pins the sync to this commit and its settings until you unpin it. No hook runs again.",
  },
  promote: {
    label: "Promote",
    effect: "Takes this revision now, and ends a pin. The sync follows later promotions as before.",
  },
};

const DURATIONS = { "Until resumed": "", "30 minutes": "30m", "1 hour": "1h", "4 hours": "4h", "1 day": "24h" };

export function ActionDialog(sync: SyncDetail): VNode | null {
  if (!intent.value) return null;
  const { verb, to } = intent.value;
  if (verb === "suspend") return <SuspendForm sync={sync.row.id} />;
  if (verb === "approvePlan") return <ApprovePlanForm {...sync} />;
  return verb === "approve" ? <ApproveForm {...sync} /> : <PassForm sync={sync.row.id} verb={verb} to={to} />;
}

function SuspendForm({ sync }: { readonly sync: string }): VNode {
  const [reason, setReason] = useState("");
  const [duration, setDuration] = useState("");
  return (
    <ModalForm sync={sync} title={`Suspend ${sync}`} confirm="Suspend" action={{ verb: "suspend", reason, duration }}>
      <p>No commit is applied and no drift is repaired. What runs keeps running.</p>
      <label class="field">
        Reason
        <input maxLength={200} placeholder="Shown in the status" onInput={(it) => setReason(it.currentTarget.value)} />
      </label>
      <label class="field">
        For
        <select onChange={(it) => setDuration(it.currentTarget.value)}>
          {Object.entries(DURATIONS).map(([label, value]) => (
            <option value={value}>{label}</option>
          ))}
        </select>
      </label>
    </ModalForm>
  );
}

function ApproveForm({ row, report, notices }: SyncDetail): VNode {
  const notice = notices.find(({ topic, steps }) => topic !== "plan" && steps.some(({ verb }) => verb === "approve"));
  // The list must not change between the reading and the click.
  const [shown] = useState({ heldId: report.heldId, notice });
  const { heldId } = shown;
  const { items = [], unlisted = 0 } = shown.notice?.list ?? {};
  const isCurrent = heldId !== undefined && heldId === report.heldId && isEqual(shown.notice?.list, notice?.list);
  const applies = shown.notice?.topic === "withheld";
  const amount = items.filter(({ action }) => action === undefined).length + unlisted;
  const [first, more] = useFirstRows(items);
  return (
    <ModalForm
      sync={row.id}
      title={`Approve the ${applies ? "manifests beside the chart" : "held prunes"} of ${row.id}`}
      confirm={
        amount === 0
          ? "Approve"
          : `${applies ? "Apply" : unlisted > 0 ? "Delete up to" : "Delete"} ${count(amount, "object")}`
      }
      isDestructive={!applies && amount > 0}
      action={isCurrent ? { verb: "approve", heldId } : undefined}
    >
      {!isCurrent && (
        <Notice tone="warn" icon={TriangleAlert} title="The objects that wait have changed" isAlert>
          Close this, and review them again.
        </Notice>
      )}
      {!applies && amount > 0 && <p>Deleting an object cannot be undone, and takes all that it contains.</p>}
      {shown.notice && <Paragraphs {...shown.notice} />}
      <div class="card changes">
        {first.map(({ action, text }) => (
          <div class="change wrap">
            <span class={`tag action ${action || applies ? "calm" : "bad"}`}>
              {action ?? (applies ? "apply" : "delete")}
            </span>{" "}
            <span class="reason">
              <Words of={text} isInert />
            </span>
          </div>
        ))}
        {more}
      </div>
    </ModalForm>
  );
}

function PassForm({ sync, verb, to }: Intent & { readonly sync: string; readonly verb: PassAction }): VNode {
  const { value, error, isLoading } = useServerCall(() => server.propose(sync, verb, to ?? null), []);
  const { label, effect } = PASS_ACTIONS[verb];
  const loss = value?.deletions ? ` and delete ${count(value.deletions, "object")}` : "";
  return (
    <ModalForm
      sync={sync}
      title={`${label} ${sync}`}
      confirm={value?.whyUnknown ? `${label} unseen` : label + loss}
      isDestructive={loss !== "" || value?.whyUnknown !== undefined}
      action={value && { verb, proposal: value.id }}
    >
      <p>{effect}</p>
      {isLoading && <Loading>Working out what would change</Loading>}
      {value?.changes && <PlanBody {...value.changes} />}
      {value?.whyUnknown && (
        <Notice tone="warn" icon={TriangleAlert} title="What would change is unknown" isAlert>
          {value.whyUnknown}
        </Notice>
      )}
      {error && !refusal.value && (
        <Notice tone="bad" icon={CircleX} title="It cannot be done" isAlert>
          {error}
        </Notice>
      )}
    </ModalForm>
  );
}
