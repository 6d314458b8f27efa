// What a release declares, and the promises about releases as pure functions.
import { sum } from "es-toolkit";
import { heldJob } from "../../harness/jobs.ts";
import { configMap, type KubeObject, persistentVolumeClaim, secret } from "../../harness/objects.ts";
import { POLICY, VALUE } from "../cast.ts";

/** One that `crashes later` is Healthy at first, but for less than the soak. */
export const FLAWS = ["crashes", "crashes later", "is refused", "fails its hook", "stalls"] as const;
export type Flaw = (typeof FLAWS)[number];

export interface Release {
  /** Counts from 0, and is on each of its objects. */
  version: number;
  flaw?: Flaw;
  /** Otherwise one pass applies all, and nothing is saved in between. */
  hasWaves?: boolean;
  /** The first brought it, and the others changed no object. */
  commits: string[];
}

export const SOAK_MS = 1500;
export const CRASH_AFTER_MS = SOAK_MS / 3;

const IS_CRASHED = "data.state == 'crashed' || has(data.crashedAt) && data.crashedAt == data.version";
/** A ConfigMap is as healthy as its data says, so that a history needs no workload. */
export const HEALTH = {
  healthRules: [{ kind: "ConfigMap", current: `data.state == 'up' && !(${IS_CRASHED})`, failed: IS_CRASHED }],
  healthIgnore: [{ kind: "PersistentVolumeClaim" }],
};

/** It is in the first wave, so it tells which release a stage has begun. */
export const FIRST = "first";
const STATES: Partial<Record<Flaw, string>> = { crashes: "crashed", stalls: "starting" };

/** Each release updates, creates and prunes. A bad one also brings a new kind, and storage. */
export function objectsOf({ version, flaw, hasWaves }: Release): KubeObject[] {
  const marks = (wave: number, more = {}) => ({
    annotations: { [VALUE]: `${version}`, "setpoint.dev/wave": `${hasWaves ? wave : 0}`, ...more },
  });
  const up = { state: "up" };
  const extras: Partial<Record<Flaw, KubeObject>> = {
    "is refused": configMap("Not_A_Name", up, marks(1)),
    "fails its hook": heldJob(`check-${version}`, marks(0, { "setpoint.dev/hook": "post" })),
  };
  return [
    configMap(FIRST, up, marks(0)),
    configMap("app", { state: (flaw && STATES[flaw]) ?? "up", version: `${version}` }, marks(1)),
    configMap(`only-${version}`, up, marks(1)),
    configMap("last", up, marks(2)),
    ...(flaw ? [secret("login", undefined, marks(1))] : []),
    ...(flaw ? [persistentVolumeClaim(`data-${version}`, marks(1, { [POLICY]: "delete" }))] : []),
    ...(flaw && extras[flaw] ? [extras[flaw]] : []),
  ];
}

/** `before` are the versions that this object has had in the stage, in order. */
export function whyNotWrite(version: number, before: number[], releases: Release[]) {
  const last = before.at(-1) ?? -1;
  if (before.some((it, at) => it === version && before[at + 1] < version)) return "it was taken back before";
  if (version > last) return undefined;
  if (releases[version].flaw) return "that is no release to go back to";
  return releases.slice(last).some(({ flaw }) => flaw) ? undefined : `nothing was wrong with ${last}`;
}

/** A time in which a stage had all of one release. */
export interface Spell {
  version: number;
  fromMs: number;
  untilMs?: number;
}

/** `spells` are those of the earlier stage. */
export function whyNotPromote({ version, flaw }: Release, spells: Spell[], nowMs: number) {
  if (flaw) return `it ${flaw}`;
  const lengths = spells.filter((it) => it.version === version).map(({ fromMs, untilMs = nowMs }) => untilMs - fromMs);
  return sum(lengths) >= SOAK_MS ? undefined : `the earlier stage has had it for only ${sum(lengths)} ms`;
}

/** `begun` is the release that the stage is at, or on its way to. */
export function whyNotDelete(name: string, begun: Release) {
  if (objectsOf(begun).some(({ metadata }) => metadata.name === name)) return `${begun.version} declares it`;
  const [, madeBy] = /^data-(\d+)$/.exec(name) ?? [];
  return Number(madeBy) > begun.version ? "a rollback deletes no storage" : undefined;
}
