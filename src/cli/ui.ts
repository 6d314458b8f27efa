import { once } from "node:events";
import { noop } from "es-toolkit";
import { Access } from "../tree/access.ts";
import { Forecaster } from "../ui/forecast.ts";
import { servePage } from "../ui/server.ts";
import { SettingsFinder, type FinderParts } from "../ui/settings-finder.ts";
import { welcome } from "../ui/visit.ts";
import { withBoard } from "./board.ts";
import { findSettings } from "./diff-settings.ts";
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
    const access = new Access(flags, (it) => repositoriesOf(flags, it), stop);
    const viewer = { board, cluster, kubeconfig, settings };
    const finder = new SettingsFinder({ ...viewer, access, ...readersOf(flags, access) });
    const backend = { ...viewer, finder, forecaster: new Forecaster(board, finder) };
    const server = await servePage(flags.port ?? 0, (socket) => welcome(socket, backend));
    sayCluster(cluster, board.namespace);
    say("Whoever opens this address acts with your rights. Ctrl-C stops it.");
    print([server.url]);
    if (!stop.aborted) await once(stop, "abort");
    server.close();
    await access.close();
  });
}

/** With no settings given, the cluster may still have them. */
function readersOf(flags: UiFlags, access: Access): Pick<FinderParts, "readNamed" | "readInstalled"> {
  if (flags.config !== undefined || flags.repo !== undefined)
    return { readNamed: () => settingsOf(flags), readInstalled: undefined };
  const asked = { name: undefined, local: undefined, base: undefined, file: undefined, warn: noop };
  return {
    readNamed: async () => withDeclared({ ...(await optionalSettings(flags)), allowDefinitions: true }, flags),
    readInstalled: async () => (await findSettings(flags, asked, access)).written,
  };
}
