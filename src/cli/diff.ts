import { noop, uniq } from "es-toolkit";
import { diffBase } from "../diff/base.ts";
import { diffTree } from "../diff/cluster-tree.ts";
import { formatMarkdown } from "../diff/markdown.ts";
import { verdictOf, type SyncDiff, type Verdict } from "../diff/result.ts";
import { formatText } from "../diff/text.ts";
import { labelOf } from "../diff/wording.ts";
import { messageOf, UsageError } from "../model/errors.ts";
import { DEFAULT_NAMESPACE } from "../model/names.ts";
import { printable } from "../model/text.ts";
import { Access } from "../tree/access.ts";
import { definitionNamespaces } from "../tree/tree.ts";
import { findSettings } from "./diff-settings.ts";
import { repositoriesOf, requireSync, type Flags } from "./flags.ts";
import { say, sayCluster, stopSignal } from "./terminal.ts";

export interface DiffFlags extends Flags {
  readonly local?: string;
  readonly base?: string;
  readonly from?: string;
  readonly to?: string;
  readonly output?: string;
}

const EXIT_CODES: Record<Verdict, number> = { same: 0, differs: 1, error: 2 };

export async function diff(name: string | undefined, flags: DiffFlags): Promise<void> {
  // Any other error would exit 1, which here says that there are differences.
  const { diffs, ...more } = await findDiffs(name, flags).catch((error: unknown) => {
    throw new UsageError(messageOf(error), { cause: error });
  });
  process.stdout.write(format(diffs, more, flags.output));
  for (const it of diffs) for (const error of it.errors) say(`error: ${labelOf(it)}: ${error}`);
  process.exitCode = EXIT_CODES[verdictOf(diffs)];
}

async function findDiffs(name: string | undefined, flags: DiffFlags): Promise<{ readonly diffs: readonly SyncDiff[] }> {
  const { from, to } = flags;
  if (from !== undefined) return (await import("./compare.ts")).compareEnds(name, { from, to }, flags);
  if (to !== undefined) throw new UsageError("--to needs --from.");
  return { diffs: await compare(name, flags) };
}

function format(diffs: readonly SyncDiff[], more: object, output: string | undefined): string {
  if (output === "json")
    return `${JSON.stringify({ result: verdictOf(diffs), syncs: diffs, ...more }, undefined, 2)}\n`;
  return output === "markdown" ? formatMarkdown(diffs) : formatText(diffs);
}

async function compare(name: string | undefined, flags: DiffFlags, isRepeat = false): Promise<readonly SyncDiff[]> {
  const { base, local, config: file } = flags;
  const access = new Access(flags, (it) => repositoriesOf(flags, it), stopSignal());
  try {
    const asked = { name, local, base, file, warn: isRepeat ? noop : warn };
    const request = { ...asked, ...(await findSettings(flags, asked, access)) };
    if (!isRepeat && (base === undefined || request.written.isForeign))
      sayCluster(access.cluster(), request.written.namespace);
    const { trees, diffs } = await (base === undefined ? diffTree(access, request) : diffBase(access, request, base));
    // With no cluster, only the definitions can tell where their agent runs.
    const [namespace, other] = uniq(trees.flatMap(definitionNamespaces));
    const isUnknown = !request.isWhole && base !== undefined && flags.namespace === undefined;
    if (isUnknown && namespace !== undefined && namespace !== DEFAULT_NAMESPACE && other === undefined)
      return await compare(name, { ...flags, namespace });
    // Only the tree can tell which sync an object's name stands for.
    const meant = name !== undefined && diffs.length === 0 ? requireSync(name, ...trees) : name;
    if (meant !== name) return await compare(meant, flags, true);
    if (!request.isWhole && diffs.some(({ declaredBy, object, errors }) => declaredBy && !object && errors.length > 0))
      warn("Definitions were read with no `defaults` or `tenants`. Pass --config for those.");
    return diffs;
  } finally {
    await access.close();
  }
}

function warn(message: string): void {
  say(printable(message));
}
