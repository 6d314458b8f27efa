import { once } from "node:events";
import type { Settings } from "../settings/schema.ts";
import { Forecaster } from "../ui/forecast.ts";
import { servePage } from "../ui/server.ts";
import { welcome } from "../ui/visit.ts";
import { withBoard } from "./board.ts";
import { optionalSettings, repositoriesOf, settingsOf, withDeclared, type Flags } from "./flags.ts";
import { print, say, sayCluster } from "./terminal.ts";

export interface UiFlags extends Flags {
  readonly port?: number;
}

export async function ui(flags: UiFlags): Promise<void> {
  // A mistake in the flags is to show now, and not at the first diff.
  if (flags.repo !== undefined) await settingsOf(flags);
  await withBoard(flags, { watch: true }, async (board, stop, cluster) => {
    const [settings, { kubeconfig }] = [await optionalSettings(flags), flags];
    const sources = repositoriesOf(flags, settings);
    const forecaster = new Forecaster({ board, cluster, kubeconfig, sources, readSettings: () => findSettings(flags) });
    const backend = { board, cluster, kubeconfig, settings, forecaster };
    const server = await servePage(flags.port ?? 0, (socket) => welcome(socket, backend));
    sayCluster(cluster, board.namespace);
    say("Whoever opens this address acts with your rights. Ctrl-C stops it.");
    print([server.url]);
    if (!stop.aborted) await once(stop, "abort");
    server.close();
    await sources.close();
  });
}

/** With no settings given, the definitions in the cluster may still have them. */
async function findSettings(flags: UiFlags): Promise<Settings> {
  if (flags.config !== undefined || flags.repo !== undefined) return settingsOf(flags);
  return withDeclared({ ...(await optionalSettings(flags)), allowDefinitions: true }, flags);
}
