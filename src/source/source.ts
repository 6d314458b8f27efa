import type { AgentOnlySettings } from "../agent-only/settings.ts";
import type { Auth, Verify } from "../model/access.ts";
import type { Inputs } from "../model/inputs.ts";
import type { Snapshot } from "../model/source.ts";
import type { Tenancy } from "../model/tenancy.ts";

/** Where one sync's files come from, with its credentials and on its terms. */
export interface Source {
  /** The same for all syncs that share the answers of `resolve`, so that one poll serves them. */
  readonly key: object;
  /**
   * The commit that `ref` names, by default the remote's HEAD, in a listing that started at or after `notBeforeMs`
   * on the `performance.now()` clock. A poll that `isRoutine` may save a request by not asking whether a version that
   * it knows has been published again.
   */
  resolve(ref: string | undefined, notBeforeMs: number, signal: AbortSignal, isRoutine?: boolean): Promise<string>;
  /** The one way to a commit's files, so that nothing reads a commit that fails `verify`. */
  open(commitId: string, signal: AbortSignal): Promise<Snapshot>;
  /** How many commits `tip` is ahead of `base`. Undefined if it is not, or if what has been fetched does not tell. */
  countCommits?(base: string, tip: string, signal: AbortSignal): Promise<number | undefined>;
  /** Whether `tip` has `base` in its history. Undefined if what has been fetched does not tell. */
  isAncestor?(base: string, tip: string, signal: AbortSignal): Promise<boolean | undefined>;
}

export interface SourceSettings extends Tenancy {
  readonly repo: string;
  readonly ref?: string | undefined;
  readonly auth?: Auth | undefined;
  readonly submodules: boolean;
  readonly plainHttp?: boolean | undefined;
  readonly layer?: string | undefined;
  readonly verify?: Verify | undefined;
}

export interface Sources {
  readonly cacheDir: string;
  readonly agentOnly: AgentOnlySettings;
  /** Never throws: an unusable address fails the calls on its source. */
  sourceOf(settings: SourceSettings, inputs: Inputs): Source;
}
