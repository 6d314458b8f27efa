import { noop, sortBy } from "es-toolkit";
import { ClusterDirectory, type ClusterLogin } from "../clusters/directory.ts";
import type { ClusterSettings } from "../clusters/settings.ts";
import { InputStore } from "../inputs/store.ts";
import { Api } from "../kube/api.ts";
import { Client } from "../kube/client.ts";
import { Credentials } from "../kube/credentials.ts";
import { hasCode } from "../kube/errors.ts";
import { readClusterId } from "../kube/identity.ts";
import { contextsAt, findCluster, type ClusterChoice } from "../kube/kubeconfig.ts";
import { secretNamedBy } from "../model/cluster.ts";
import { messageOf, SyncError } from "../model/errors.ts";
import { printable } from "../model/text.ts";
import type { Report } from "../state/report.ts";
import type { Board } from "../steer/board.ts";

/** What a person at the page or a terminal has to reach clusters with. */
export interface Viewer {
  readonly board: Board;
  readonly kubeconfig: ClusterChoice["kubeconfig"];
  readonly settings: ClusterSettings;
}

interface Way {
  readonly label: string;
  readonly open: () => Promise<ClusterLogin | undefined>;
}

/** Behind a gateway, many clusters share one server's address, and each try may start a login plugin. */
const MOST_CONTEXTS = 5;
const LONGEST_TRY_MS = 10_000;

/** Finds the clusters that an agent has reached with a person's own rights. It keeps what it finds, so it serves one visit. */
export class ViewerDirectory extends ClusterDirectory {
  readonly #viewer: Viewer;
  readonly #inputs: InputStore;
  readonly #found = new Map<string, Promise<ClusterLogin | undefined>>();

  constructor(viewer: Viewer) {
    const { board, settings } = viewer;
    const inputs = new InputStore({ api: () => board.api, namespace: board.namespace, watch: false });
    super(inputs, () => settings);
    this.#viewer = viewer;
    this.#inputs = inputs;
  }

  override loginOf(name: string): Promise<ClusterLogin | undefined> {
    const found = this.#found.get(name) ?? this.#find(name);
    this.#found.set(name, found);
    return found;
  }

  close(): void {
    this.#inputs.close();
  }

  async #find(name: string): Promise<ClusterLogin | undefined> {
    const reports = this.#viewer.board.views
      .map(({ report }) => report)
      .filter((it) => it.cluster === name && it.reached);
    const reached = sortBy(reports, [({ times }) => times.changed]).at(-1)?.reached;
    if (!reached) return super.loginOf(name);
    const refusals: string[] = [];
    let silence: SyncError | undefined;
    for (const { label, open } of this.#waysTo(name, reached)) {
      try {
        const login = await open();
        if (login && (await idBehind(login, name)) === reached.id) return login;
        refusals.push(`${label} leads to another cluster.`);
      } catch (error) {
        if (error instanceof SyncError && error.reason === "ClusterUnreachable") silence = error;
        const why = hasCode(error, 403) ? "you may not get the Namespace kube-system there." : messageOf(error);
        refusals.push(`${label}: ${why}`);
      }
    }
    // Other credentials would not help then.
    if (silence) throw silence;
    const advice = `Add a context for ${reached.server} to your kubeconfig, or give a --config that declares it.`;
    const message = [`You have no way into the cluster ${name}.`, ...refusals, advice].join(" ");
    throw new SyncError("ClusterNotFound", printable(message, 2000));
  }

  #waysTo(name: string, { server, secret }: NonNullable<Report["reached"]>): Way[] {
    const { kubeconfig, settings } = this.#viewer;
    const contexts = sortBy(
      contextsAt({ kubeconfig }, process.env, server).map((context) => ({ context })),
      [({ context }) => (context.includes(name) ? 0 : 1)],
    );
    const ways: Way[] = contexts.slice(0, MOST_CONTEXTS).map(({ context }) => ({
      label: `Your context ${context}`,
      open: () => Promise.resolve({ version: context, find: () => findCluster({ kubeconfig, context }, process.env) }),
    }));
    // Anyone who may edit a status can write that name, so it counts only as a Secret's, whose kubeconfig is confined.
    if (secret !== undefined && secretNamedBy(secret))
      ways.push({ label: "Its Secret", open: () => super.loginOf(secret) });
    if (settings.clusters?.some((it) => it.name === name))
      ways.push({ label: "Its entry in the settings", open: () => super.loginOf(name) });
    return ways;
  }
}

async function idBehind({ find }: ClusterLogin, cluster: string): Promise<string> {
  const credentials = new Credentials(find, cluster);
  const api = new Api(new Client(credentials, { cluster, admit: () => Promise.resolve(), doubt: noop }));
  const signal = AbortSignal.timeout(LONGEST_TRY_MS);
  try {
    return await readClusterId(api, { signal });
  } catch (error) {
    const problem = `Cannot reach the cluster at ${credentials.description}: no answer for ${LONGEST_TRY_MS / 1000} s.`;
    throw signal.aborted ? new SyncError("ClusterUnreachable", problem) : error;
  } finally {
    credentials.close();
  }
}
