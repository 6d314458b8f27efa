import { syncOnce, type Ending } from "../agent/once.ts";
import { asSyncError } from "../model/errors.ts";
import { headlineOf } from "../status/headline.ts";
import { choose, settingsOf, type Flags } from "./flags.ts";
import { sayCluster, withOutside } from "./outside.ts";
import { showProgress } from "./progress.ts";
import { formatEndings } from "./results.ts";

export async function sync(wanted: readonly string[], flags: Flags): Promise<void> {
  const settings = await settingsOf(flags);
  const names = choose(settings, wanted).map(({ name }) => name);
  await withOutside(settings, flags, async (outside, signal) => {
    sayCluster(outside);
    const progress = showProgress();
    const endings = await syncOnce(outside, names, progress, signal)
      .catch((error: unknown) => names.map((name): Ending => ({ name, error: asSyncError(error) })))
      .finally(progress.stop);
    signal.throwIfAborted();
    process.stdout.write(formatEndings(endings));
    if (!endings.every((it) => "report" in it && headlineOf(it.report, it.name).phase === "Synced"))
      process.exitCode = 1;
  });
}
