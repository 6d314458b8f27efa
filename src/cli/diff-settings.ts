import { kebabCase, partition } from "es-toolkit";
import { agentName } from "../agent/identity.ts";
import type { Request } from "../diff/review.ts";
import { recallSyncs } from "../diff/status-settings.ts";
import { messageOf, UsageError } from "../model/errors.ts";
import { DEFAULT_NAMESPACE } from "../model/names.ts";
import { listSome } from "../model/text.ts";
import type { Access } from "../tree/access.ts";
import { installedIn } from "../tree/agent-settings.ts";
import { unusedOf } from "../tree/foreign.ts";
import { isAtOrBelow } from "../tree/tree.ts";
import { NOTHING_GENERATED } from "../tree/walk.ts";
import { writtenSettings, type Flags } from "./flags.ts";

type Asked = Omit<Request, keyof Found> & { readonly base: string | undefined };
type Found = Pick<Request, "written" | "isWhole" | "agent" | "also">;

const OF_ONE_SYNC = ["ref", "path", "name", "targetNamespace", "plainHttp", "chart", "chartVersion", "values"] as const;

/** The settings that `diff` is given or, failing that, those that the cluster has. */
export async function findSettings(flags: Flags, asked: Asked, access: Access): Promise<Found> {
  const { config, repo, namespace = DEFAULT_NAMESPACE } = flags;
  if (config !== undefined || repo !== undefined) {
    const written = await writtenSettings(flags);
    // Flags cannot say whether the agent takes definitions, and one who commits them means it to.
    if (config === undefined) return { written: { ...written, allowDefinitions: true }, isWhole: false };
    return { written, isWhole: true, agent: agentName(written, config) };
  }
  const stray = OF_ONE_SYNC.find((it) => flags[it] !== undefined);
  if (stray)
    throw new UsageError(
      `--${kebabCase(stray)} needs --repo. To compare a checkout under the agent's settings, pass --local.`,
    );
  const look = async (): ReturnType<typeof installedIn> => installedIn(access.cluster().api, namespace, access);
  const installed = await look().catch((error: unknown) => {
    const advice = "Say what to compare, with --config <file> or --repo <url>.";
    throw new UsageError(`Cannot read the agent's settings from the cluster: ${messageOf(error)}\n${advice}`);
  });
  if (!installed) return pieceTogether(namespace, asked, access);
  const { settings, configMap, appliedBy } = installed;
  asked.warn(`Settings: the ConfigMap ${namespace}/${configMap}`);
  const unused = unusedOf(settings);
  if (unused) asked.warn(unused);
  return { written: settings, isWhole: true, agent: settings.agent, also: appliedBy };
}

/** From the definitions, and the statuses of the other syncs. */
async function pieceTogether(namespace: string, { name, local, base, warn }: Asked, access: Access): Promise<Found> {
  const blank = { namespace, syncs: [], allowDefinitions: true, isForeign: true };
  const { nodes: defined } = await access.standing(blank, NOTHING_GENERATED);
  const recalled = await recallSyncs(access.cluster(), namespace, defined, access.signal);
  if (defined.size + recalled.length === 0)
    throw new UsageError(
      `The namespace ${namespace} has no settings. Pass --config <file>, --repo <url> or --namespace.`,
    );
  const isReview = (local ?? base) !== undefined;
  const [known, unknown] = partition(recalled, (it) => it.settings !== undefined && !(isReview && it.isBehind));
  const others = recalled.map((it) => it.name);
  const { nodes } = await access.standing(blank, NOTHING_GENERATED, others);
  // A change may come by way of a definition, which only the sync that applies it can show.
  const needed = unknown.find(
    (it) => it.name === name || (isReview && (name === undefined || isAtOrBelow(nodes, name, it.name))),
  );
  if (needed)
    throw new UsageError(
      `The settings of ${needed.name} cannot be read from the cluster, so what the change does to it and to its definitions is not known. Pass --config.`,
    );
  const named = (syncs: typeof recalled): string =>
    listSome(
      syncs.map((it) => it.name),
      3,
    );
  const inexact = known.filter((it) => !it.isExact && (name ?? it.name) === it.name);
  warn(
    `The namespace ${namespace} has no settings file, so its definitions and statuses are read, with no \`defaults\`, \`tenants\`, generators or credentials of the file. Pass --config for those.`,
  );
  if (inexact.length > 0)
    warn(`For ${named(inexact)}, settings such as \`prune\` and \`ignore\` are not known, and are taken as unset.`);
  if (name === undefined && unknown.length > 0) warn(`Left out, as their settings cannot be read: ${named(unknown)}.`);
  const clusters = recalled.flatMap(({ reachedBy }) => reachedBy ?? []);
  return { written: { ...blank, clusters, syncs: known.flatMap(({ settings }) => settings ?? []) }, isWhole: true };
}
