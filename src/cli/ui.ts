import { once } from "node:events";
import { Forecaster } from "../ui/forecast.ts";
import { servePage } from "../ui/server.ts";
import { welcome } from "../ui/visit.ts";
import { withBoard } from "./board.ts";
import { withFinder } from "./finder.ts";
import { settingsOf, type Flags } from "./flags.ts";
import { print, say, sayCluster } from "./terminal.ts";

export interface UiFlags extends Flags {
  readonly port?: number;
}

export async function ui(flags: UiFlags): Promise<void> {
  // A mistake in the flags is to show now, and not at the first diff.
  if (flags.repo !== undefined) await settingsOf(flags);
  await withBoard(flags, { watch: true }, (board, stop, cluster) =>
    withFinder(flags, { board, cluster }, stop, async (viewer) => {
      const backend = { ...viewer, forecaster: new Forecaster(board, viewer.finder) };
      const server = await servePage(flags.port ?? 0, (socket) => welcome(socket, backend));
      sayCluster(cluster, board.namespace);
      say("Whoever opens this address acts with your rights. Ctrl-C stops it.");
      print([server.url]);
      if (!stop.aborted) await once(stop, "abort");
      server.close();
    }),
  );
}
