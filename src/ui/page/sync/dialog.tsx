import { isEqual } from "es-toolkit";
import { CircleX, TriangleAlert } from "lucide";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { count } from "../../../model/text.ts";
import type { PassAction, SyncDetail } from "../../protocol.ts";
import { server, useServerCall } from "../live.ts";
import { Loading, Notice } from "../parts/indicators.tsx";
import { ObjectName, Unlisted } from "../parts/text.tsx";
import { intent, type Intent } from "./actions.tsx";
import { PlanBody } from "./changes.tsx";
import { ModalForm } from "./modal-form.tsx";
import { ApprovePlanForm } from "./plan.tsx";

const PASS_ACTIONS: Readonly<Record<PassAction, { readonly label: string; readonly effect: string }>> = {
  resync: {
    label: "Resync",
    effect: "Fetches, renders afresh and applies every object again, which also undoes drift that was left in place.",
  },
  resume: { label: "Resume", effect: "The agent writes again, and undoes what was changed by hand meanwhile." },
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

function ApproveForm({ row, report }: SyncDetail): VNode {
  // The list must not change between the reading and the click. `heldId` does not tell that one no longer stays.
  const [{ heldId, held, counts }] = useState(report);
  const isCurrent = heldId !== undefined && heldId === report.heldId && isEqual(held, report.held);
  const unlisted = (counts.held ?? 0) - held.length;
  const doomed = count(held.filter((it) => it.approvable).length + unlisted, "object");
  return (
    <ModalForm
      sync={row.id}
      title={`Approve the held prunes of ${row.id}`}
      confirm={`Delete ${unlisted > 0 ? "up to " : ""}${doomed}`}
      isDestructive
      action={isCurrent ? { verb: "approve", heldId } : undefined}
    >
      {!isCurrent && (
        <Notice tone="warn" icon={TriangleAlert} title="The held prunes have changed" isAlert>
          Close this, and review them again.
        </Notice>
      )}
      <p>These have left Git. Deleting them cannot be undone, and takes all that they contain.</p>
      <div class="card changes">
        {held.map(({ object, reason, approvable }) => (
          <div class="change wrap">
            <span class={`tag action ${approvable ? "bad" : "calm"}`}>{approvable ? "delete" : "stays"}</span>{" "}
            <ObjectName of={object} /> <span class="muted reason">{reason}</span>
          </div>
        ))}
      </div>
      <Unlisted amount={unlisted} />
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
      {error && (
        <Notice tone="bad" icon={CircleX} title="It cannot be done" isAlert>
          {error}
        </Notice>
      )}
    </ModalForm>
  );
}
