import { connect, type Cluster } from "../kube/cluster.ts";
import type { Manifest } from "../model/manifest.ts";
import { printable } from "../model/text.ts";
import { desiredSet } from "../plan/desired.ts";
import { locator } from "../plan/placement.ts";
import { inStages } from "../plan/stages.ts";
import { concealedBodies } from "../render/conceal.ts";
import { toYaml } from "../render/print.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { InputStore } from "../sync/inputs.ts";
import { refuseEmpty } from "../sync/prepare.ts";
import { renderSlots, Source } from "../sync/source.ts";
import { choose, repositoriesOf, settingsOf, type Flags } from "./flags.ts";
import { stopSignal } from "./stop.ts";

export async function render(name: string | undefined, flags: Flags): Promise<void> {
  const settings = await settingsOf(flags);
  const syncs = choose(settings, name === undefined ? [] : [name]);
  const repositories = repositoriesOf(flags);
  let cluster: Cluster | undefined;
  const api = (): Cluster["api"] => (cluster ??= connect(flags)).api;
  const inputs = new InputStore({ api, namespace: settings.namespace, watch: false });
  try {
    const around = { inputs, repositories, renders: renderSlots(), signal: stopSignal() };
    const renders = await Promise.all(
      syncs.map((it) => manifestsOf(new Source(repositories.get(it.repo), it, around), it)),
    );
    process.stdout.write(
      toYaml(flags.showSecrets ? renders.flat().map(({ body }) => body) : concealedBodies(renders.flat())),
    );
  } finally {
    cluster?.close();
    await repositories.close();
  }
}

/** Checked as a sync would check them, and in the order of applying. */
async function manifestsOf(source: Source, settings: SyncSettings): Promise<Manifest[]> {
  const { rendered } = await source.load(await source.target(undefined));
  for (const { file, why } of rendered.skipped) process.stderr.write(`skipped ${printable(file)} (${why})\n`);
  refuseEmpty(rendered, settings);
  const locate = locator(rendered.manifests, () => undefined, settings.targetNamespace);
  const desired = desiredSet(rendered.manifests, locate, { setId: "", secretKey: undefined }, undefined);
  return inStages([...desired.values()]).flatMap((stage) => stage.map(({ manifest }) => manifest));
}
