import { useComputed, useSignalEffect, effect, signal } from "@preact/signals";
import { KeyRound, Server, Unplug, Moon, Sun, SunMoon } from "lucide";
import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { UNKNOWN_AGENT } from "../../model/deployment.ts";
import type { FailureReason } from "../../model/errors.ts";
import type { FleetState } from "../protocol.ts";
import { Graph } from "./graph/graph.tsx";
import { fleet, isLive, connection, cluster, viewed, type ConnectionState } from "./live.ts";
import { Overview } from "./overview/overview.tsx";
import { Icon, Empty, Loading, Notice, STATES } from "./parts/indicators.tsx";
import { Link } from "./parts/controls.tsx";
import { restorePlace } from "./place.ts";
import { Revisions } from "./revisions/revisions.tsx";
import { arrivals, hrefOf, params } from "./route.ts";
import { SyncPage } from "./sync/page.tsx";

const PROBLEM_TITLES: Partial<Record<FailureReason, string>> = {
  Forbidden: "You may no longer read the syncs",
  ClusterAuthFailed: "You are no longer logged in to the cluster",
};

const VIEWS = [
  { id: undefined, label: "Syncs", Panel: Overview },
  { id: "revisions", label: "Revisions", Panel: Revisions },
  { id: "graph", label: "Dependencies", Panel: Graph },
] as const;

export function App(): VNode {
  const view = useComputed(() => VIEWS.find(({ id }) => id === params.value.view) ?? VIEWS[0]).value;
  useSignalEffect(() => {
    const urgent = [...fleet.value.rows.values()].filter((row) => row.needsAttention).length;
    document.title = `${urgent > 0 ? `(${urgent}) ` : ""}${viewed.value ? `${viewed.value} · ` : ""}Setpoint`;
  });
  return (
    <>
      <TopBar view={view} />
      <main tabIndex={-1} class={isLive.value ? "" : "stale"}>
        <Content view={view} />
      </main>
    </>
  );
}

function TopBar({ view }: { readonly view: (typeof VIEWS)[number] }): VNode {
  const state = connection.value === "connecting" ? "Connecting" : isLive.value ? "Live" : "Disconnected";
  return (
    <header class="top">
      <span class="brand">
        <img src="/icon.svg" alt="" width="20" height="20" />
        <span>Setpoint</span>
      </span>
      <nav aria-label="Views">
        {VIEWS.map(({ id, label }) => (
          <Link key={label} to={{ view: id }} aria-current={id === view.id ? "page" : undefined}>
            {label}
          </Link>
        ))}
      </nav>
      {cluster.value && (
        <span class="cluster" title={cluster.value.server}>
          <Icon shape={Server} />
          <span class="clip">{cluster.value.context}</span>
        </span>
      )}
      <span role="status" class={`pulse ${state.toLowerCase()}`}>
        {state}
      </span>
      <ThemeSwitch />
    </header>
  );
}

function Content({ view }: { readonly view: (typeof VIEWS)[number] }): VNode {
  const isLoaded = useComputed(() => fleet.value.isLoaded).value;
  const problem = useComputed(() => fleet.value.problem).value;
  if (connection.value === "refused") {
    return (
      <Empty icon={KeyRound} title="This page needs its token">
        Open the whole address that <code>setpoint ui</code> printed. Each run makes a new one.
      </Empty>
    );
  }
  const outage = outageOf(connection.value, problem);
  return (
    <>
      {outage && (
        <Notice tone="bad" icon={Unplug} title={outage.title} isAlert>
          {outage.text}
          {isLoaded && " What you see may be out of date."}
        </Notice>
      )}
      <UnknownAgent />
      {isLoaded ? <View view={view} /> : !outage && <Loading>Reading the syncs</Loading>}
    </>
  );
}

function UnknownAgent(): VNode | null {
  const isUnknown = useComputed(() => {
    const { rows } = fleet.value;
    return (viewed.value ? [rows.get(viewed.value)] : [...rows.values()]).some((it) => it?.isAgentUnknown);
  }).value;
  if (!isUnknown) return null;
  return (
    <Notice {...STATES.Unknown} title="The agent is unknown">
      {UNKNOWN_AGENT}
    </Notice>
  );
}

function outageOf(state: ConnectionState, problem: FleetState["problem"]): { title: string; text: string } | undefined {
  if (state === "gone")
    return { title: "setpoint ui is not running", text: "Start it again, and open the address that it prints." };
  if (state === "silent") {
    const text = "It is paused, as by Ctrl-Z, or the tunnel to it has gone silent. Trying again.";
    return { title: "setpoint ui is not answering", text };
  }
  if (!problem) return undefined;
  const title = PROBLEM_TITLES[problem.reason] ?? "The cluster cannot be read";
  return { title, text: `${problem.message.replace(/\.?$/, ".")} Trying again.` };
}

function View({ view }: { readonly view: (typeof VIEWS)[number] }): VNode {
  const sync = viewed.value;
  const key = sync ?? arrivals.value;
  useLayoutEffect(() => {
    // Otherwise focus stays on a link that is gone, and the next Tab starts from nowhere.
    document.querySelector("main")?.focus({ preventScroll: true });
    if (!sync) restorePlace(hrefOf(params.peek()));
  }, [key]);
  return sync ? <SyncPage key={key} name={sync} /> : <view.Panel key={key} />;
}

const THEMES = [
  { name: "system", icon: SunMoon, next: "light" },
  { name: "light", icon: Sun, next: "dark" },
  { name: "dark", icon: Moon, next: "system" },
] as const;

const theme = signal(localStorage.getItem("theme") ?? "system");

effect(() => {
  document.documentElement.dataset.theme = theme.value;
  localStorage.setItem("theme", theme.value);
});

function ThemeSwitch(): VNode {
  const { name, icon, next } = THEMES.find((it) => it.name === theme.value) ?? THEMES[0];
  const label = `Theme: ${name}. Switch to ${next}`;
  return (
    <button type="button" class="quiet" title={label} aria-label={label} onClick={() => (theme.value = next)}>
      <Icon shape={icon} />
    </button>
  );
}
