import type { Inputs } from "../model/inputs.ts";
import type { Rendered, RenderedChart, SavedRender, Skipped } from "../model/manifest.ts";
import type { Snapshot } from "../model/source.ts";
import type { Pause } from "../time/pacer.ts";
import type { RepoEntry } from "./files/resolve.ts";
import type { Selection } from "./programs/selection.ts";
import type { RunOptions } from "./programs/workspace.ts";
import type { Share } from "./shared.ts";
import type { Variables } from "./substitute/variables.ts";

/** What a tool is lent for one folder of one commit. It is also what `runProgram` takes. */
export interface ToolContext extends RunOptions {
  readonly snapshot: Snapshot;
  readonly inputs: Inputs;
  /** Set if the sync has `substitute`. */
  readonly variables?: Variables | undefined;
  readonly pause: Pause;
  /** Set for a build, whose results other syncs may take. */
  readonly share?: Share | undefined;
  /** A resync: nothing may come from a cache. */
  readonly fresh: boolean;
  /** Whether the sync has yet to move on from what 0.1.0 rendered. */
  readonly isUpgrading?: boolean | undefined;
  /** Whether the folder is the sync's `path` itself, and not one found beneath it. */
  readonly isRoot: boolean;
  /** Add every secret value that the program gets. Messages then hide it. */
  readonly secrets: Set<string>;
  /** The plaintext of a SOPS file, whose values join `secrets`. Any other file comes back as it is. */
  decrypt(bytes: Uint8Array, file: string): Promise<Uint8Array>;
}

/** Some of the YAML that a program printed. It is read and checked as a file of that name in Git would be. */
export interface Output {
  readonly file: string;
  readonly bytes: Uint8Array;
  /** See `Manifest.chartPart`. */
  readonly chartPart?: string | undefined;
  /** Set if the program had a secret input. */
  readonly standIn?: StandIn | undefined;
}

/** What the program prints in place of an output when it is given stand-ins for the secret inputs. */
export interface StandIn {
  /** Undefined if it then fails. */
  readonly bytes: Uint8Array | undefined;
  /** Whether that failure may pass, as a time-out does. */
  readonly retry?: boolean | undefined;
  /** Words of the real output that the build's files in Git have too. */
  readonly words: ReadonlySet<string>;
}

/** The chart that a build has rendered. */
export interface UsedChart extends Pick<Rendered, "resolved"> {
  readonly chart: RenderedChart;
}

export type BuildResult = Output | Skipped | SavedRender | UsedChart | Required<Pick<Rendered, "clusterSecrets">>;

export interface Build {
  /** What is in here is not applied a second time by the plain path around the folder. */
  readonly selection: Selection;
  /** Of all else that decides the output and can change while the process runs, such as inputs' versions. */
  readonly digest: string;
  /** Set if another sync with the same settings, selection and digest would get the same output: what else it depends on. */
  readonly sharedBy?: readonly unknown[];
  /** Called only if the selection or the digest has changed. It also lists the files that add no object. */
  run(): Promise<readonly BuildResult[]>;
}

/** Works out what a folder's render would read, and starts no program for that. */
export type Tool = (folder: RepoEntry, context: ToolContext) => Promise<Build>;
