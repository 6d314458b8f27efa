import { filterAsync, isEqual } from "es-toolkit";
import { hasReason, SyncError } from "../../model/errors.ts";
import type { JsonObject } from "../../model/json.ts";
import type { ToolContext } from "../tool.ts";
import { overridden, type Capabilities } from "./capabilities.ts";
import type { Charts } from "./cluster.ts";
import { lookupKey, type Gateway, type Lookup } from "./gateway.ts";
import { inherit, inheritAll, type Predecessor } from "./inherit.ts";
import { asInstallOrUpgrade } from "./install-or-upgrade.ts";
import { documentOf, ONE_BY_ONE, ownAmong, withCreatedObjects, type OwnLookup } from "./lookups.ts";
import type { ChartRender, StandInOutput } from "./memo.ts";
import { withApis, withOwnApis } from "./own-apis.ts";
import { fullIdOf, templatedIn, type Printed } from "./printed.ts";
import { CLOCK_TICK_MS } from "./random-values.ts";
import { releaseId, type Release } from "./release.ts";
import { withLiveChecksums, withSavedChecksums, withSavedRandomValues } from "./rerender.ts";
import { sharedRun } from "./shared-runs.ts";
import { withStaged } from "./stage.ts";
import { copiesSecretValue, printsSecret, standInOutput, throwWithheld, type Rendering } from "./stand-in.ts";
import { retried, template, type Staged } from "./template.ts";
import type { ChartTraits } from "./traits.ts";

/** What `helm template` prints on its own. */
export async function renderOffline(
  release: Release,
  context: ToolContext,
): Promise<Pick<ChartRender, "printed" | "standIn">> {
  const printed = await withStaged(release, context, (staged) => template(staged, undefined, context)).catch(
    (error: unknown) => (context.secrets.size > 0 ? throwWithheld(error, { release, context }) : Promise.reject(error)),
  );
  return { printed, standIn: context.secrets.size > 0 ? await standInOutput(printed, { release, context }) : null };
}

/** `saved` itself if it still holds. Its random values hold for as long as its inputs do. */
export async function renderInCluster(
  release: Release,
  inputs: string,
  saved: ChartRender | undefined,
  cluster: Charts,
  context: ToolContext,
): Promise<ChartRender> {
  const earlier = saved?.inputs === inputs ? saved : undefined;
  const { crds, apiVersions } = release.options;
  const served = await cluster.capabilities(saved?.capabilities?.apis ?? []);
  const seesOwnApis = crds !== "skip" && !apiVersions;
  const ownApis = seesOwnApis ? earlier?.ownApis : undefined;
  let capabilities = withApis(overridden(served, release.options), ownApis);
  if (earlier?.capabilities) cluster.follow();
  /** Of the latest run as an install, and as an upgrade. */
  const gateways = new Map<boolean, Gateway>();
  const hasSecrets = (): boolean => context.secrets.size > 0 || [...gateways.values()].some((it) => it.hasReadSecret);
  const rendering = (isUpgrade: boolean): Rendering => ({
    release,
    context,
    isUpgrade,
    withGateway: (work) =>
      cluster.withGateway(capabilities, (gateway) => {
        for (const key of gateways.get(isUpgrade)?.absent ?? []) gateway.absent.add(key);
        return work(gateway);
      }),
  });
  const mayHold = earlier && !context.fresh && !earlier.looksOutside && earlier.hasTests === release.hasTests;
  if (mayHold && isEqual(earlier.capabilities ?? capabilities, capabilities))
    return withStandIn(earlier, rendering(earlier.upgrades !== undefined));
  let wasUpgrade = false;
  /** By output, what decided each that holds for other clusters too. */
  const portable = new Map<Printed, readonly unknown[]>();
  // Runs with stand-ins need a turn of their own, so they come only after this one has ended.
  const memo = await withStaged(release, context, (staged, traits) => {
    if (traits.asksCluster) cluster.follow();
    const background = { release, earlier, saved, traits, cluster };
    const render = (isUpgrade: boolean): Promise<ChartRender> =>
      cluster.withGateway(capabilities, async (gateway) => {
        gateways.set(isUpgrade, gateway);
        wasUpgrade = isUpgrade;
        const print = async (how: Staged, isAnew: boolean): Promise<Printed> => {
          const decisive = [inputs, release.options, how.isUpgrade, traits.asksCluster && capabilities];
          const run = (): Promise<Printed> => template(how, gateway, context);
          if (isAnew || inputs === "") return run();
          const { printed, isShared } = await sharedRun(decisive, traits, gateway, context, run);
          if (isShared) portable.set(printed, decisive);
          return printed;
        };
        return {
          inputs,
          capabilities: traits.asksCluster ? capabilities : undefined,
          upgrades: isUpgrade ? releaseId(release) : undefined,
          namespace: release.namespace,
          drawsRandom: traits.drawsRandom,
          hasTests: release.hasTests,
          ownApis,
          ...(await printWhole({ ...staged, isUpgrade }, { ...background, print }, gateway, context)),
        };
      });
    const renderWith = (offered: Capabilities): Promise<ChartRender> => {
      capabilities = offered;
      return traits.asksIfUpgrade ? asInstallOrUpgrade(release, { inputs, saved }, cluster, render) : render(false);
    };
    const mayBringApis = traits.asksCluster && traits.hasCrds && seesOwnApis && !earlier;
    return mayBringApis ? withOwnApis(capabilities, staged, context, renderWith) : renderWith(capabilities);
  }).catch((error: unknown) => (hasSecrets() ? throwWithheld(error, rendering(wasUpgrade)) : Promise.reject(error)));
  // Another run would draw other random values, and have the same output saved again.
  if (earlier?.standIn?.changes && isEqual(memo.printed, earlier.printed)) return { ...memo, standIn: earlier.standIn };
  if (!hasSecrets() && !(memo.drawsRandom && printsSecret(memo.printed))) return { ...memo, standIn: null };
  const run = (): Promise<StandInOutput> => standInOutput(memo.printed, rendering(memo.upgrades !== undefined));
  const [, decisive] = [...portable].find(([printed]) => isEqual(printed, memo.printed)) ?? [];
  const shared = decisive && context.share?.get(["stand-in", ...decisive], context, run, ({ retry }) => !retry);
  return { ...memo, standIn: await (shared ?? run()) };
}

/** Makes up for a run with stand-ins that failed by chance, or that 0.1.0 never made. The output stays as it is. */
async function withStandIn(memo: ChartRender, rendering: Rendering): Promise<ChartRender> {
  const { standIn, secrets, printed } = memo;
  const isDue = standIn === undefined ? secrets.length > 0 || (await copiesSecretValue(printed)) : standIn?.retry;
  return isDue ? { ...memo, standIn: await standInOutput(printed, rendering) } : memo;
}

/** `earlier` is `saved` if that was made from the same inputs. */
interface Background {
  readonly release: Release;
  readonly earlier: ChartRender | undefined;
  readonly saved: ChartRender | undefined;
  readonly traits: ChartTraits;
  readonly cluster: Charts;
  /** Unless `isAnew`, it may answer with what an earlier run has printed. */
  readonly print: (staged: Staged, isAnew: boolean) => Promise<Printed>;
}

/** Renders once or more, so that random values, and objects that a `lookup` hides, stay as the cluster has them. */
async function printWhole(
  staged: Staged,
  { release, earlier, saved, traits, cluster, print: run }: Background,
  gateway: Gateway,
  context: ToolContext,
): Promise<Pick<ChartRender, "looksOutside" | "secrets" | "printed" | "created">> {
  const print = (how = staged, isAnew = false): Promise<Printed> =>
    run(how, isAnew).catch((error: unknown) => {
      // What a lookup finds may be otherwise next time.
      throw error instanceof SyncError && gateway.lookups.length > 0 ? retried(error) : error;
    });
  const printWithout = (absent: readonly Lookup[], how = staged): Promise<Printed> => {
    for (const lookup of absent) gateway.absent.add(lookupKey(lookup));
    return print(how);
  };
  const printAsAtFirst = (own: readonly OwnLookup[]): Promise<Printed> =>
    printWithout(own, { ...staged, isUpgrade: false })
      // A chart that refuses to render without them cannot have drawn them.
      .catch((error: unknown) => (hasReason(error, "RenderFailed") ? latest : Promise.reject(error)))
      .finally(() => gateway.absent.clear());
  const live: Predecessor = (it) => cluster.read(it, release.namespace);
  let latest = await print();
  if (earlier && !isEqual(latest, earlier.printed)) {
    await staged.workspace.sleep(CLOCK_TICK_MS);
    latest = await withSavedRandomValues(earlier.printed, latest, await print(staged, true), context.secrets);
    const own = await ownAmong(gateway.lookups, earlier.printed, release.namespace);
    if (own.length > 0) latest = await withSavedChecksums(earlier.printed, latest, () => printAsAtFirst(own));
  }
  const mayDiffer = traits.drawsRandom || traits.readsClock;
  const predecessor = mayDiffer && (await predecessorsOfNew(latest, release.namespace, saved, cluster));
  if (predecessor) {
    if (traits.readsClock) await staged.workspace.sleep(CLOCK_TICK_MS);
    latest = await inherit(latest, await print(), predecessor, context.secrets);
  }
  if (!saved && traits.drawsRandom) {
    const own = (await ownAmong(gateway.lookups, latest, release.namespace)).filter(({ found }) => found);
    // If one of them is to change, so must its checksum.
    const changing = await filterAsync(
      own,
      async ({ text }) => (await inheritAll(text, live, context.secrets)) !== text,
      ONE_BY_ONE,
    );
    if (own.length > 0 && changing.length === 0)
      latest = await withLiveChecksums(latest, live, () => printAsAtFirst(own), context.secrets);
  }
  const { printed, created } = await withCreatedObjects(latest, {
    release,
    // In another namespace, its objects were namesakes.
    saved: saved && (saved.namespace ?? release.namespace) === release.namespace ? saved.printed : {},
    lookups: gateway.lookups,
    printWithout,
    asLive: (text) => inheritAll(text, live, context.secrets),
  });
  const isOutside = async (it: Lookup): Promise<boolean> => !(await documentOf(it, printed, release.namespace));
  const looksOutside = (await filterAsync(gateway.lookups, isOutside, ONE_BY_ONE)).length > 0;
  return { looksOutside, secrets: [...context.secrets].toSorted(), printed, created };
}

/**
 * Where the objects that come into a release take their random values from: the cluster, or else what was kept when
 * they were last dropped. Undefined if there are none, as in most upgrades.
 */
async function predecessorsOfNew(
  printed: Printed,
  namespace: string,
  saved: ChartRender | undefined,
  cluster: Charts,
): Promise<Predecessor | undefined> {
  if (isEqual(printed, saved?.printed)) return undefined;
  const before = new Map(
    (await templatedIn(saved?.printed ?? {})).map((it) => [fullIdOf(it, saved?.namespace ?? namespace), it]),
  );
  if (cluster.isInheriting)
    return async (it) => (await cluster.read(it, namespace)) ?? before.get(fullIdOf(it, namespace));
  const isNew = (it: JsonObject): boolean => !before.has(fullIdOf(it, namespace));
  if (saved && !(await templatedIn(printed)).some(isNew)) return undefined;
  return async (it) => (isNew(it) ? ((await cluster.read(it, namespace)) ?? cluster.kept(it, namespace)) : undefined);
}
