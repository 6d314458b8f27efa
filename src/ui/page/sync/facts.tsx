import type { ComponentChildren, VNode } from "preact";
import { describeStep } from "../../../model/deployment.ts";
import { formatCharts } from "../../../model/revision.ts";
import { isChartRepo } from "../../../model/source-id.ts";
import { isOci } from "../../../model/source.ts";
import type { SyncDetail } from "../../protocol.ts";
import { fleet } from "../live.ts";
import { labelsOf, sorted } from "../overview/filter.ts";
import { Link } from "../parts/controls.tsx";
import { State } from "../parts/indicators.tsx";
import { Ago } from "../parts/text.tsx";
import { SyncCommit, Words } from "../parts/words.tsx";

export function Facts({ row, report, aboutAgent }: SyncDetail): VNode {
  const { source, revision, attemptedRevision, times } = report;
  const rows = [...fleet.value.rows.values()];
  const children = sorted(
    rows.filter(({ parent }) => parent === row.id),
    {},
  );
  const later = rows.filter(({ promoteFrom }) => promoteFrom.includes(row.id));
  const dependents = rows.filter(({ dependsOn }) => dependsOn.includes(row.id));
  return (
    <dl class="facts">
      <Fact label="Applied">
        {revision ? (
          <>
            <div>{row.subject}</div>
            <span class="muted">
              <SyncCommit id={revision} /> {times.applied && <Ago time={times.applied} />}
            </span>
          </>
        ) : (
          "Nothing yet"
        )}
      </Fact>
      {attemptedRevision && attemptedRevision !== revision && (
        <Fact label="Last tried">
          <div>{report.subject}</div>
          <SyncCommit id={attemptedRevision} />
        </Fact>
      )}
      {report.charts && <Fact label="Chart">{formatCharts(report.charts)}</Fact>}
      {report.cluster && (
        <Fact label="Cluster">
          <Link to={{ cluster: report.cluster }}>{report.cluster}</Link>
          <div class="muted">{report.reached?.server}</div>
        </Fact>
      )}
      <Fact label="Source">
        <div>{source.repo}</div>
        {!isChartRepo(source.repo) && source.path} <span class="muted">at</span>{" "}
        {source.ref ?? (isOci(source.repo) ? "latest" : "HEAD")}
      </Fact>
      <Fact label="Agent">
        <div class="sentence">
          <Words of={aboutAgent} />
        </div>
      </Fact>
      {row.object && <Fact label="Sync">{row.id}</Fact>}
      <Neighbours label="Declared by" names={row.parent ? [row.parent] : []} />
      <Neighbours label="Declares" names={children.map(({ id }) => id)} />
      <Neighbours label="Promoted from" names={row.promoteFrom} />
      <Neighbours label="Promotes to" names={later.map(({ id }) => id)} />
      {report.step && <Fact label="Step">{describeStep(report.step)}</Fact>}
      {report.soak && (report.promoteFrom ?? report.step) && <Fact label="Soak">{report.soak}</Fact>}
      <Neighbours label="Depends on" names={row.dependsOn} />
      <Neighbours label="Needed by" names={dependents.map(({ id }) => id)} />
      {labelsOf(row).length > 0 && (
        <Fact label="Labels">
          {labelsOf(row).map((label) => (
            <Link key={label} class="tag" to={{ labels: label }}>
              {label}
            </Link>
          ))}
        </Fact>
      )}
    </dl>
  );
}

function Fact({ label, children }: { readonly label: string; readonly children: ComponentChildren }): VNode {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}

const MOST_NEIGHBOURS = 10;

function Neighbours({ label, names }: { label: string; names: readonly string[] }): VNode | null {
  if (names.length === 0) return null;
  return (
    <Fact label={label}>
      {names.slice(0, MOST_NEIGHBOURS).map((name) => (
        <div key={name} class="neighbour">
          <Link to={{ sync: name }}>{fleet.value.rows.get(name)?.object ?? name}</Link>
          {fleet.value.rows.has(name) ? (
            <State of={fleet.value.rows.get(name)?.phase} />
          ) : (
            <span class="tag warn">No such sync</span>
          )}
        </div>
      ))}
      {names.length > MOST_NEIGHBOURS && <Link to={{ only: names.join() }}>{names.length - MOST_NEIGHBOURS} more</Link>}
    </Fact>
  );
}
