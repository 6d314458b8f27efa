import { TriangleAlert } from "lucide";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { count } from "../../../model/text.ts";
import type { SyncDetail } from "../../protocol.ts";
import { server, useServerCall } from "../live.ts";
import { Loading, Notice } from "../parts/indicators.tsx";
import { PlanBody } from "./changes.tsx";
import { ModalForm } from "./modal-form.tsx";

export function ApprovePlanForm({ row, report }: SyncDetail): VNode {
  const [planId = ""] = useState(report.plan?.id);
  const { value, error, isLoading } = useServerCall(() => server.plan(row.id, planId), []);
  const isCurrent = planId === report.plan?.id;
  const loss = value?.deletions ? ` and delete ${count(value.deletions, "object")}` : "";
  return (
    <ModalForm
      sync={row.id}
      title={`Approve the plan of ${row.id}`}
      confirm={`Apply${loss}`}
      isDestructive={loss !== ""}
      action={value && isCurrent ? { verb: "approvePlan", planId } : undefined}
    >
      {(!isCurrent || error) && (
        <Notice tone="warn" icon={TriangleAlert} title="This plan cannot be approved" isAlert>
          {error ?? "It has changed. Close this, and review it again."}
        </Notice>
      )}
      {isLoading && <Loading>Comparing Git with the cluster</Loading>}
      {value?.changes && <PlanBody {...value.changes} />}
    </ModalForm>
  );
}
