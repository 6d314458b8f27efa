import type { Desired } from "./desired.ts";

/** Of a change, in the order of running. `sync` is among the members, in its wave. */
export const PHASES = ["pre", "sync", "post"] as const;
/** Before and after the deletion of a release's members. */
export const DELETE_PHASES = ["pre-delete", "post-delete"] as const;
export const ALL_PHASES = [...PHASES, "test", ...DELETE_PHASES] as const;
export type Phase = (typeof ALL_PHASES)[number];

export interface HookEvent {
  readonly phase: Phase;
  readonly on: "install" | "upgrade";
}

export type HookCleanup = "before" | "succeeded" | "failed";

export interface HookSpec {
  /** Whose marker decided, and so whose rules hold where they differ. */
  readonly dialect: "setpoint" | "argo" | "helm";
  /** Empty for a hook that is never run. */
  readonly events: readonly HookEvent[];
  readonly weight: number;
  readonly cleanup: readonly HookCleanup[];
}

export interface Hook extends Desired {
  readonly spec: HookSpec;
}

/** Stands for the whole sync where a chart's folder would name a release. Hooks that no chart prints belong to it. */
export const WHOLE_SYNC = "";

/** Hooks that run for the same changes, and share one `HookState`: those of a release, or its tests. */
export interface HookGroup {
  /** The chart's folder, or `WHOLE_SYNC`. */
  readonly release: string;
  /** Of its state in `HookStates`. */
  readonly key: string;
  readonly phases: readonly Phase[];
  readonly all: readonly Hook[];
  /** A digest of the rendered output whose changes they run for, and one of the `pre` hooks alone. */
  readonly output: string;
  readonly preOutput: string;
}

export interface HookSet {
  readonly all: readonly Hook[];
  readonly groups: readonly HookGroup[];
  /** A digest of the sync's whole rendered output, but for tests and delete hooks. */
  readonly output: string;
}

/** How far the hooks of one rendered output have come. */
export interface HookState {
  readonly output: string;
  readonly preOutput: string;
  /** Marks the objects of this run, by which they are known again after a crash. */
  readonly id: string;
  /** The phases that have yet to succeed for the first time. They run install hooks. Only 0.1.0 names a `chart`. */
  readonly installing: readonly { readonly phase: Phase; readonly chart?: string | undefined }[];
  readonly finished: readonly Phase[];
  /** The hooks that have succeeded in phases that are not finished. */
  readonly done: readonly string[];
  /** If it is not final, the hook was only late, and may still succeed. */
  readonly failure?:
    | { readonly message: string; readonly isFinal: boolean; readonly hook?: string | undefined }
    | undefined;
  /** The resync that this run answers. */
  readonly resync?: string | undefined;
}

/** By the key of the group. */
export type HookStates = ReadonlyMap<string, HookState>;

export function isOfDeletion({ phase }: HookEvent): boolean {
  return phase === "pre-delete" || phase === "post-delete";
}
