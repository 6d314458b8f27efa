import { CircleCheck, CircleHelp, FileX, Info } from "lucide";
import type { VNode } from "preact";
import type { ObjectName, PanelState } from "../../panel/protocol.ts";
import type { SyncDetail } from "../../protocol.ts";
import { server, useServerCall } from "../live.ts";
import { Empty, Hints, Loading } from "../parts/indicators.tsx";
import { Commit } from "../parts/text.tsx";
import { ChangeEntry } from "../sync/changes.tsx";
import { Yaml } from "./yaml.tsx";

interface Props {
  readonly sync: SyncDetail;
  readonly name: ObjectName;
}

function inputsOf({ sync: { report }, name }: Props): unknown[] {
  return [name.object, report.attemptedRevision, report.attemptedSettings, report.times.applied];
}

/** The file that declares the member, once that is known. */
export function Origin(props: Props): VNode {
  const { value } = useServerCall(() => server.declaration(props.name), inputsOf(props));
  return (
    <p class="origin muted">
      {value?.object && (
        <>
          From <code class="file">{value.object.origin}</code> at <Commit id={value.commit.id} />
        </>
      )}
    </p>
  );
}

export function Declared(props: Props): VNode {
  const { value, error } = useServerCall(() => server.declaration(props.name), inputsOf(props));
  if (value?.object) return <Yaml text={value.object.yaml} label="What Git declares" />;
  if (error) return <Unknown title="What Git declares is not known" error={error} />;
  if (!value) return <Loading>Rendering</Loading>;
  return (
    <Empty icon={FileX} title="Git does not declare it">
      It is not in the output of <Commit id={value.commit.id} />.
    </Empty>
  );
}

export function Diff({ state, ...props }: Props & { readonly state: PanelState | undefined }): VNode {
  const inputs = [...inputsOf(props), state?.live?.stamp];
  const { value, error, isLoading } = useServerCall(() => server.difference(props.name), inputs);
  if (error) return <Unknown title="It cannot be compared" error={error} />;
  // An earlier "no difference" may no longer hold.
  if (!value || (isLoading && !value.diff)) return <Loading>Comparing</Loading>;
  const { commit, diff, isExact } = value;
  if (!diff) {
    return (
      <Empty icon={CircleCheck} title="No difference">
        The cluster has what <Commit id={commit.id} /> declares.
      </Empty>
    );
  }
  const notes = isExact
    ? []
    : ["Settings such as ignore are not known here. For those, start setpoint ui with --config."];
  return (
    <>
      <p class="muted tally">
        From the cluster to <Commit id={commit.id} />
      </p>
      <div class="card changes">
        <ChangeEntry change={{ ...diff, object: props.name.object }} isOpen />
      </div>
      <Hints icon={Info} notes={notes} />
    </>
  );
}

function Unknown({ title, error }: { readonly title: string; readonly error: string }): VNode {
  return (
    <Empty icon={CircleHelp} title={title}>
      {error}
    </Empty>
  );
}
