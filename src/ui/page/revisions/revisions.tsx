import { SearchX } from "lucide";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { remarksOn, revisionsByApp, type AppRevisions, type RevisionGroup } from "../../../model/app-revisions.ts";
import { fleet } from "../live.ts";
import { ClusterFilter, Outages } from "../overview/clusters.tsx";
import { filtered } from "../overview/filter.ts";
import { Link, SearchBox, useFirstRows } from "../parts/controls.tsx";
import { Attention, Empty, State } from "../parts/indicators.tsx";
import { fromNow } from "../parts/text.tsx";
import { params } from "../route.ts";

const PLACES_AT_FIRST = 8;

export function Revisions(): VNode {
  const all = [...fleet.value.rows.values()];
  const shown = new Set(filtered(all, params.value));
  const [apps, more] = useFirstRows(revisionsByApp(all, (it) => shown.has(it)));
  return (
    <>
      <div class="heading wrap">
        <h1>Revisions</h1>
        <span class="muted">Which revision of each app runs where.</span>
      </div>
      <Outages />
      <div class="toolbar wrap">
        <SearchBox label="Search name, path, commit or label" />
        <ClusterFilter />
      </div>
      {apps.length > 0 ? (
        <div class="card">
          <table class="revisions" aria-label="Revisions">
            <thead>
              <tr>
                <th class="app">App</th>
                <th class="version">Revision</th>
                <th class="health">Health</th>
                <th class="where">Where</th>
                <th class="remarks">State</th>
              </tr>
            </thead>
            {apps.map((app) => (
              <App key={`${app.repo} ${app.name}`} {...app} />
            ))}
          </table>
          {more}
        </div>
      ) : (
        <Empty icon={SearchX} title="No sync matches" />
      )}
    </>
  );
}

function App({ name, repo, groups }: AppRevisions): VNode {
  return (
    <tbody>
      {groups.map((group, at) => (
        <tr key={group.places[0]?.sync}>
          {at === 0 && (
            <th scope="row" class="app" rowSpan={groups.length} title={repo}>
              {name}
            </th>
          )}
          <td class="version">
            {group.version ? (
              <code title={group.revision}>{group.version}</code>
            ) : (
              <span class="muted">Nothing yet</span>
            )}
          </td>
          <td class="health">
            <State of={group.isUnreachable ? "Unknown" : group.health} />
          </td>
          <td class="where">
            <Places {...group} />
          </td>
          <td class="remarks">
            <span class="wrap">
              <Attention {...group} />
              {remarksOn(group, fromNow).join("; ")}
            </span>
          </td>
        </tr>
      ))}
    </tbody>
  );
}

function Places({ places }: RevisionGroup): VNode {
  const [isOpen, setOpen] = useState(false);
  const shown = isOpen ? places : places.slice(0, PLACES_AT_FIRST);
  return (
    <span class="wrap">
      {shown.map(({ sync, label }) => (
        <Link key={sync} to={{ sync }} class="tag clip" title={sync} data-row>
          {label}
        </Link>
      ))}
      {shown.length < places.length && (
        <button type="button" class="plain muted" onClick={() => setOpen(true)}>
          and {(places.length - shown.length).toLocaleString()} more
        </button>
      )}
    </span>
  );
}
