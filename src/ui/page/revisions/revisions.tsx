import { groupBy, sortBy, without } from "es-toolkit";
import { SearchX } from "lucide";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import {
  remarksOn,
  revisionsByApp,
  type AppRevisions,
  type Place,
  type RevisionGroup,
} from "../../../model/app-revisions.ts";
import { shortId } from "../../../model/source.ts";
import type { SyncRow } from "../../protocol.ts";
import { fleet } from "../live.ts";
import { Outages } from "../overview/clusters.tsx";
import { filtered } from "../overview/filter.ts";
import { Filters } from "../overview/filters.tsx";
import { HealthOf, PhaseOf } from "../overview/states.tsx";
import { CommitLink } from "../parts/commit-link.tsx";
import { Link, useFirstRows } from "../parts/controls.tsx";
import { Attention, Empty } from "../parts/indicators.tsx";
import { fromNow } from "../parts/text.tsx";
import { params } from "../route.ts";

const PLACES_AT_FIRST = 8;

export function Revisions(): VNode {
  const rows = [...fleet.value.rows.values()];
  const all = params.value.q ? withShownWords(rows) : rows;
  const shown = new Set(filtered(all, params.value));
  const byName = revisionsByApp(all, (it) => shown.has(it));
  const [apps, more] = useFirstRows(sortBy(byName, [quietnessOf]));
  return (
    <>
      <div class="heading wrap">
        <h1>Revisions</h1>
        <span class="muted">Which revision of each app runs where.</span>
      </div>
      <Outages />
      <Filters all={all} />
      {apps.length > 0 ? (
        <div class="card">
          <table class="revisions" aria-label="Revisions">
            <thead>
              <tr>
                <th class="app">App</th>
                <th class="where">Where</th>
                <th class="version">Revision</th>
                <th class="phase">Phase</th>
                <th class="health">Health</th>
                <th class="remarks">Remarks</th>
              </tr>
            </thead>
            {apps.map((app) => (
              <App key={`${app.repo} ${app.name}`} {...app} />
            ))}
          </table>
          {more}
        </div>
      ) : (
        <Empty icon={SearchX} title="No sync matches">
          <Link to={{ view: "revisions" }}>Clear the filters</Link>
        </Empty>
      )}
    </>
  );
}

/** A search also finds what only this view says, such as "behind". */
function withShownWords(rows: readonly SyncRow[]): SyncRow[] {
  const words = new Map(
    revisionsByApp(rows).flatMap(({ name, groups }) =>
      groups.flatMap((group) => {
        const shared = `${name} ${remarksOf(group)}`;
        return group.places.map((place) => [place.sync, `${shared} ${rankOf(place)}`] as const);
      }),
    ),
  );
  return rows.map((row) => ({ ...row, terms: `${row.terms} ${words.get(row.id) ?? ""}` }));
}

/** The phase has a column of its own. */
function remarksOf({ waiting, ...group }: RevisionGroup): string {
  const named = waiting && { ...waiting, sync: fleet.value.rows.get(waiting.sync ?? "")?.object ?? waiting.sync };
  return without(remarksOn({ ...group, waiting: named }, fromNow), group.phase).join("; ");
}

/** Those that need a person come first, and then those with a release on its way or held back. */
function quietnessOf({ groups }: AppRevisions): number {
  if (groups.some(({ needsAttention }) => needsAttention)) return 0;
  return groups.some(({ isBehind, isPinned, waiting }) => isBehind || isPinned || waiting) ? 1 : 2;
}

function App({ name, repo, groups }: AppRevisions): VNode {
  return (
    <tbody>
      {groups.map((group, at) => (
        <tr key={group.places[0]?.sync}>
          {at === 0 && (
            <th scope="row" class="app" rowSpan={groups.length} title={repo}>
              {name}
              <Attention needsAttention={groups.some((it) => it.needsAttention)} />
            </th>
          )}
          <Cells {...group} />
        </tr>
      ))}
    </tbody>
  );
}

function Cells(group: RevisionGroup): VNode | null {
  const { places, version, revision } = group;
  const first = fleet.value.rows.get(places[0]?.sync ?? "");
  if (!first) return null;
  return (
    <>
      <td class="where">
        {Object.entries(groupBy(places, rankOf)).map(([rank, alike]) => (
          <Places key={rank} rank={rank} places={alike} />
        ))}
      </td>
      <td class="version">
        {revision && version === shortId(revision) ? (
          <CommitLink id={revision} forges={first.forges} />
        ) : (
          version && <code title={revision}>{version}</code>
        )}{" "}
        <span class="muted">{version ? first.subject : "Nothing yet"}</span>
      </td>
      <td class="phase">
        <PhaseOf {...first} />
      </td>
      <td class="health">
        <HealthOf {...first} />
      </td>
      <td class="remarks">{remarksOf(group)}</td>
    </>
  );
}

/** "Stage 2, step 1" */
function rankOf({ stage, step }: Place): string {
  if (step === undefined) return stage === undefined ? "" : `Stage ${stage}`;
  return stage === undefined ? `Step ${step}` : `Stage ${stage}, step ${step}`;
}

function Places({ rank, places }: { readonly rank: string; readonly places: readonly Place[] }): VNode {
  const [isOpen, setOpen] = useState(false);
  const shown = isOpen ? places : places.slice(0, PLACES_AT_FIRST);
  return (
    <div class="wrap">
      {rank && <span class="rank muted">{rank}</span>}
      {shown.map(({ sync, label }) => (
        <Link key={sync} to={{ sync }} class="tag" title={sync} data-row>
          {label}
        </Link>
      ))}
      {places.length > PLACES_AT_FIRST && (
        <button type="button" class="plain muted" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          {isOpen ? "Show fewer" : `and ${(places.length - shown.length).toLocaleString()} more`}
        </button>
      )}
    </div>
  );
}
