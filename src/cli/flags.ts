import envPaths from "env-paths";
import type { AgentOnlySettings } from "../agent-only/settings.ts";
import type { Outside } from "../agent/agent.ts";
import { connect } from "../kube/cluster.ts";
import { UsageError } from "../model/errors.ts";
import { formatRef } from "../model/identity.ts";
import { DEFAULT_NAMESPACE } from "../model/names.ts";
import { readSettings } from "../settings/file.ts";
import { settingsFromFlags, type SyncFlags } from "../settings/flags.ts";
import { followsConfigMaps, type Settings, type SyncSettings } from "../settings/schema.ts";
import { Repositories } from "../source/git/repositories.ts";
import { findSync, noSuchSync, syncNamed, type Named } from "../steer/names.ts";
import { objectOf, type Tree } from "../tree/tree.ts";
import { stopSignal } from "./terminal.ts";

export interface Flags extends Partial<SyncFlags> {
  readonly config?: string;
  readonly namespace?: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly cacheDir?: string;
  readonly listen?: string;
  readonly id?: string;
  readonly wait?: boolean;
  readonly timeout?: string;
  readonly prune?: boolean;
  readonly hooks?: boolean;
  readonly statusOnly?: boolean;
  readonly approve?: string;
  readonly showSecrets?: boolean;
}

export async function settingsOf(flags: Flags): Promise<Settings> {
  const settings = await writtenSettings(flags);
  return followsConfigMaps(settings) || settings.generators?.length ? withDeclared(settings, flags) : settings;
}

/** As the file or the flags give them. */
export async function writtenSettings(flags: Flags): Promise<Settings> {
  if (flags.config !== undefined) return readSettings(flags.config);
  if (flags.repo === undefined) throw new UsageError("Say what to sync, with --config <file> or --repo <url>.");
  return settingsFromFlags({ ...flags, repo: flags.repo }, flags.namespace);
}

/** Adds the syncs of the generators and the definitions. */
export async function withDeclared(written: Settings, flags: Flags): Promise<Settings> {
  const { withAllSyncs } = await import("./declared.ts");
  const repositories = repositoriesOf(flags, written);
  return withAllSyncs(written, flags, repositories).finally(() => repositories.close());
}

/** For commands that work on a sync's status, and can do without its settings. */
export async function optionalSettings({ config, namespace = DEFAULT_NAMESPACE }: Flags): Promise<Settings> {
  return config === undefined ? { namespace, syncs: [] } : readSettings(config);
}

export function namedIn({ syncs }: Settings): Named[] {
  return syncs.map(({ name, lineage }) => ({ name, object: lineage && formatRef(lineage.ref) }));
}

/** The named syncs, or all of them. */
export function choose(settings: Settings, wanted: readonly string[]): readonly SyncSettings[] {
  const names = wanted.map((it) => syncNamed(it, namedIn(settings)));
  return settings.syncs.filter(({ name }) => names.length === 0 || names.includes(name));
}

/** The sync that the text names in one of the trees, if any. */
export function findIn(text: string, ...trees: readonly Tree[]): string | undefined {
  return findSync(text, trees.flatMap(namedInTree));
}

function namedInTree({ nodes }: Tree): Named[] {
  return [...nodes.values()].map((it) => ({ name: it.name, object: objectOf(it) }));
}

/** As `findIn`, but it throws if there is none. The last tree is the one that counts for the message. */
export function requireSync(text: string, ...trees: readonly Tree[]): string {
  const found = findIn(text, ...trees);
  if (found !== undefined) return found;
  const nodes = [...(trees.at(-1)?.nodes.values() ?? [])];
  const { message } = noSuchSync(text, trees.slice(-1).flatMap(namedInTree));
  const unread = nodes.flatMap(({ name: other, output }) =>
    output instanceof Error && trees.slice(-1).some(({ settings }) => followsConfigMaps(settings))
      ? [`It may be declared by ${other}, which cannot be read: ${output.message}`]
      : [],
  );
  throw new UsageError([message, ...unread].join("\n"));
}

export function repositoriesOf(
  { cacheDir = envPaths("setpoint", { suffix: "" }).cache }: Flags,
  agentOnly: AgentOnlySettings,
): Repositories {
  return new Repositories({ cacheDir, agentOnly });
}

/** Connects, runs `work` with a signal that fires on SIGTERM or SIGINT, and disconnects. A second signal ends the process. */
export async function withOutside(
  settings: Settings,
  flags: Flags,
  work: (outside: Outside, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const outside = { settings, cluster: connect(flags), sources: repositoriesOf(flags, settings) };
  try {
    await work(outside, stopSignal());
  } finally {
    outside.cluster.close();
    await outside.sources.close();
  }
}
