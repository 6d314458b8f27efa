import { omit, sum } from "es-toolkit";
import { ChevronRight, Pin } from "lucide";
import type { VNode } from "preact";
import { memo } from "preact/compat";
import { lastPartOf } from "../../../model/app-revisions.ts";
import { describeSyncs, lossOf } from "../../../model/deployment.ts";
import { withTimes } from "../../../model/phrase.ts";
import { shortId } from "../../../model/source.ts";
import type { PlanSummary } from "../../../state/report.ts";
import type { SyncRow } from "../../protocol.ts";
import { CommitLink } from "../parts/commit-link.tsx";
import { Link } from "../parts/controls.tsx";
import { Attention, Icon } from "../parts/indicators.tsx";
import { Ago, Commit, ObjectName, Release } from "../parts/text.tsx";
import { Words } from "../parts/words.tsx";
import { amend, params } from "../route.ts";
import { TONES } from "../sync/changes.tsx";
import { toggled } from "./filter.ts";
import type { Fold, Line } from "./lines.ts";
import { HealthOf, PhaseOf } from "./states.tsx";

interface RowProps extends Line {
  readonly hasCluster: boolean;
  readonly canClose: boolean;
  /** Whether a plan comes with the names of its objects. */
  readonly hasWholePlan: boolean;
}

export const Row = memo((props: RowProps): VNode => {
  const { row, depth, syncs, isClosed, hasCluster, canClose } = props;
  const { repo, ref, path } = row.source;
  const [repoName, name, isBranch] = [lastPartOf(repo), row.object ?? row.id, canClose && syncs > 0];
  const toggle = (): void => amend({ closed: toggled(params.value.closed, row.id) });
  const onKeyDown = ({ key, altKey, metaKey }: KeyboardEvent): void => {
    if (isBranch && !altKey && !metaKey && key === (isClosed ? "ArrowRight" : "ArrowLeft")) toggle();
  };
  return (
    <tbody style={{ "--depth": depth }}>
      <tr>
        <th scope="row" class="name">
          <span>
            {isBranch && (
              <button
                type="button"
                class="plain branch"
                tabIndex={-1}
                aria-label={`What ${name} declares`}
                aria-expanded={!isClosed}
                onClick={toggle}
              >
                <Icon shape={ChevronRight} />
              </button>
            )}
            <Link
              to={{ sync: row.id }}
              title={name}
              data-row
              aria-expanded={isBranch ? !isClosed : undefined}
              onKeyDown={onKeyDown}
            >
              {row.object ? <ObjectName of={row.object} /> : row.id}
            </Link>
            <Attention needsAttention={row.needsAttention || (isClosed && props.attention > 0)} />
          </span>
        </th>
        <td class="phase">
          <PhaseOf {...row} />
        </td>
        <td class="health">
          <HealthOf {...row} />
        </td>
        <td class="revision">
          {row.revision && <CommitLink id={row.revision} forges={row.forges} />}
          {row.pin && (
            <span class="tag">
              <Icon shape={Pin} />
              Pinned
            </span>
          )}
          {row.subject}
        </td>
        <td class="source muted" title={[repo, ref, path].filter(Boolean).join(" · ")}>
          {hasCluster ? row.cluster : path === "." || repo === "" ? repoName : `${repoName}/${path}`}
        </td>
        <td class="objects muted">{row.objects.toLocaleString()}</td>
        <td class="changed muted">
          <Ago time={row.changed} />
        </td>
      </tr>
      <Why {...props} />
    </tbody>
  );
});

export function FoldRow({ parent, depth, amount, isOpen }: Fold): VNode {
  const toggle = (): void => amend({ open: toggled(params.value.open, parent) });
  return (
    <tbody style={{ "--depth": depth }}>
      <tr class="why fold">
        <td colSpan={7}>
          <button type="button" class="plain" aria-expanded={isOpen} data-row onClick={toggle}>
            {`${isOpen ? "Hide" : "Show"} ${amount.toLocaleString()} more that need no attention`}
          </button>
        </td>
      </tr>
    </tbody>
  );
}

function Why({ row, syncs, attention, isClosed, hasWholePlan }: RowProps): VNode | null {
  const { unsupported, plan } = row;
  const [message, hidesSome] = [messageOf(row), isClosed && syncs > 0];
  if (!message && !plan && !hidesSome && unsupported === 0) return null;
  return (
    <tr class="why">
      <td colSpan={7}>
        {hidesSome && (
          <span class={attention > 0 ? "tag warn" : "tag"}>Declares {describeSyncs({ syncs, attention })}</span>
        )}{" "}
        {unsupported > 0 && <span class="tag warn">{unsupported} not honoured</span>}{" "}
        {row.phase === "Failed" && row.trying && <span class="tag bad">Tried {shortId(row.trying)}</span>}{" "}
        {message && <Words of={withTimes(message)} />}
        {plan && <Plan plan={plan} hasObjects={hasWholePlan} />}
      </td>
    </tr>
  );
}

function messageOf(row: SyncRow): string | undefined {
  const { needsAttention, phase, reason, message, plan } = row;
  // An outage is told once, above the table.
  if (lossOf(row) || (plan && reason === "ApprovalNeeded")) return undefined;
  if (!needsAttention && (phase === "Synced" || reason === "Applying")) return undefined;
  // The columns above already say that much.
  return message.replace(/^(Applied \w+: \d+ objects?\.|Suspended:) /, "");
}

function Plan({ plan, hasObjects }: { readonly plan: PlanSummary; readonly hasObjects: boolean }): VNode {
  const { commit, errors, objects } = plan;
  const counts = omit(plan.counts, ["unchanged"]);
  const unlisted = sum(Object.values(counts)) - objects.length;
  return (
    <div class="awaiting">
      <p class="wrap">
        <strong>Awaits approval:</strong>
        {commit && (
          <span>
            <Commit id={commit.id} /> {commit.subject}
          </span>
        )}
        {Object.entries(counts).map(([action, amount]) => (
          <span key={action} class={`tag ${TONES[action] ?? ""}`}>
            {action} {amount.toLocaleString()}
          </span>
        ))}
        {errors.length > 0 && <span class="tag warn">not all could be planned</span>}
        <Release {...plan} />
      </p>
      {hasObjects && (
        <ul aria-label="What it would change">
          {objects.map(({ action, object }) => (
            <li key={object}>
              <span class={`tag ${TONES[action] ?? ""}`}>{action}</span> <ObjectName of={object} />
            </li>
          ))}
          {unlisted > 0 && <li>Open the sync for {unlisted.toLocaleString()} more.</li>}
        </ul>
      )}
    </div>
  );
}
