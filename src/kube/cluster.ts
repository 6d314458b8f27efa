import type { Tenancy } from "../model/tenancy.ts";
import { Api } from "./api.ts";
import { Client, type Call } from "./client.ts";
import { Credentials, type Line } from "./credentials.ts";
import { Discovery } from "./discovery.ts";
import { whoAmI, type Self } from "./identity.ts";
import { findCluster, type ClusterChoice } from "./kubeconfig.ts";
import { Namespaces } from "./namespaces.ts";

export interface Cluster {
  /** For messages. */
  readonly description: string;
  readonly location: Line["location"];
  readonly line: Line;
  readonly api: Api;
  readonly discovery: Discovery;
  readonly namespaces: Namespaces;
  /** Set when `api` acts for a tenant. */
  readonly tenant?: Tenancy & { readonly own: Cluster };
  /** Who the credentials make us. */
  self(call: Call): Promise<Self>;
  close(): void;
}

/** Sends nothing yet. Throws a `UsageError` if there is no cluster to be found. */
export function connect(choice: ClusterChoice, env: NodeJS.ProcessEnv = process.env): Cluster {
  // Later readings name the context, so that `kubectl config use-context` cannot swap the user under a running agent.
  let context = choice.context;
  const credentials = new Credentials(() => {
    const found = findCluster({ ...choice, context }, env);
    if (found.context !== "in-cluster") context = found.context;
    return found;
  });
  return clusterOver(credentials, new Client(credentials), () => credentials.close());
}

export function clusterOver(line: Line, client: Client, onClose: () => void): Cluster {
  let self: Self | undefined;
  const life = new AbortController();
  const api = new Api(client);
  return {
    get description() {
      return line.description;
    },
    get location() {
      return line.location;
    },
    line,
    api,
    discovery: new Discovery(api, life.signal),
    namespaces: new Namespaces(api),
    self: async (call) => (self ??= await whoAmI(api, call)),
    close: () => {
      life.abort();
      onClose();
    },
  };
}
