// Reads and writes the annotations of a sync's status ConfigMap, which is the parent of its ApplySet.

import * as z from "zod";
import { nameOf } from "../kube/api.ts";
import { clusterNowMs } from "../kube/clock.ts";
import type { Scope } from "../model/desired.ts";
import { shortDigest } from "../model/digest.ts";
import { SyncError } from "../model/errors.ts";
import { objectAt, parseJson, textAt, valueAt, type Json, type JsonObject } from "../model/json.ts";
import { ANNOTATION, LABEL, VERSION } from "../model/names.ts";
import { CURRENT_SETTINGS, type Revision } from "../model/revision.ts";
import { parseDuration } from "../time/duration.ts";

const TOOL = "setpoint";
const RFC_3339 = z.iso.datetime({ offset: true });
export const FORMAT_VERSION = 1;
const MOST_TOKEN_CHARS = 1000;
/** Of the 256 KiB that an object's annotations may have. The rest is for steering. */
const MOST_SCOPE_KIB = 250;

/** What people and other processes say to a sync, through its parent's annotations. */
export interface Controls {
  readonly resync: string | undefined;
  readonly refresh: string | undefined;
  readonly suspend: string | undefined;
  readonly suspendReason: string | undefined;
  readonly suspendUntil: string | undefined;
  readonly rollback: string | undefined;
  readonly pin: string | undefined;
  readonly pinSettings: string | undefined;
  readonly pinUntilChange: string | undefined;
  readonly promote: string | undefined;
  /** These two are from the sync's own writer, for other processes. */
  readonly promoted: string | undefined;
  readonly promoteFrom: string | undefined;
  readonly approval: string | undefined;
  readonly planApproval: string | undefined;
  readonly skipHooks: string | undefined;
}

export function annotationOf(parent: JsonObject | undefined, key: string): string | undefined {
  return textAt(parent, "metadata", "annotations", key) || undefined;
}

export function controlsOf(parent: JsonObject | undefined): Controls {
  return {
    resync: tokenOf(annotationOf(parent, ANNOTATION.resync)),
    refresh: tokenOf(annotationOf(parent, ANNOTATION.refresh)),
    suspend: annotationOf(parent, ANNOTATION.suspend),
    suspendReason: annotationOf(parent, ANNOTATION.suspendReason),
    suspendUntil: annotationOf(parent, ANNOTATION.suspendUntil)?.trim(),
    rollback: annotationOf(parent, ANNOTATION.rollback)?.trim(),
    pin: annotationOf(parent, ANNOTATION.pin)?.trim(),
    pinSettings: annotationOf(parent, ANNOTATION.pinSettings)?.trim(),
    pinUntilChange: annotationOf(parent, ANNOTATION.pinUntilChange),
    promote: annotationOf(parent, ANNOTATION.promote)?.trim(),
    promoted: annotationOf(parent, ANNOTATION.promoted),
    promoteFrom: annotationOf(parent, ANNOTATION.promoteFrom),
    approval: annotationOf(parent, ANNOTATION.approvePrune)?.trim(),
    planApproval: annotationOf(parent, ANNOTATION.approvePlan)?.trim(),
    skipHooks: annotationOf(parent, ANNOTATION.skipHooks)?.trim(),
  };
}

/** The status repeats it, and all that matters is whether it has changed. */
function tokenOf(text: string | undefined): string | undefined {
  return text !== undefined && text.length > MOST_TOKEN_CHARS ? shortDigest(text) : text;
}

/** Someone who writes "yes" or "True" wants the writes to stop too. */
export function isSuspended(controls: Controls): boolean {
  const { suspend } = controls;
  return suspend !== undefined && !/^(false|no|off|0)$/i.test(suspend) && !hasLapsed(controls);
}

/** Undefined for anything but RFC 3339, so that a typo never ends a suspension. */
export function resumeMsOf({ suspendUntil }: Controls): number | undefined {
  const text = suspendUntil === undefined ? undefined : RFC_3339.safeParse(suspendUntil).data;
  return text === undefined ? undefined : Date.parse(text);
}

export function hasLapsed(controls: Controls): boolean {
  return (resumeMsOf(controls) ?? Infinity) <= clusterNowMs();
}

/** The annotation that has a pin hold settings too. It names the commit, so that it ends with that pin. */
export function pinSettingsOf({ commit, settings }: Revision): string | undefined {
  return settings && `${settings}/${commit}`;
}

/** An id, or `CURRENT_SETTINGS` until the agent has put one in its place. */
export function pinnedSettings({ pin, pinSettings = "" }: Controls): string | undefined {
  const [, id, commit = pin] = /^([^/]+)(?:\/(.*))?$/s.exec(pinSettings) ?? [];
  return pin !== undefined && commit === pin ? id : undefined;
}

export function pinOf(controls: Controls): Revision | undefined {
  const { pin: commit } = controls;
  const settings = pinnedSettings(controls);
  return commit === undefined ? undefined : { commit, settings: settings === CURRENT_SETTINGS ? undefined : settings };
}

/** The annotation that says which revision a later stage has taken. */
export function promotedMark({ commit, settings = CURRENT_SETTINGS }: Revision): string {
  return `${settings}/${commit}`;
}

export function promotedOf({ promoted = "" }: Controls): Revision | undefined {
  const [, settings, commit] = /^([^/]+)\/(.+)$/s.exec(promoted) ?? [];
  return commit === undefined ? undefined : { commit, settings: settings === CURRENT_SETTINGS ? undefined : settings };
}

/** The annotation that asks earlier stages to time a soak, whichever agent runs them. */
export function followedMark(syncs: readonly string[] = [], soak = "0"): string | undefined {
  return syncs.map((it) => `${it}=${soak}`).join() || undefined;
}

export function followedIn(mark = ""): { sync: string; soakMs: number }[] {
  return Array.from(mark.matchAll(/([^,=]+)=([^,]+)/g), ([, sync = "", soak = ""]) => ({
    sync,
    soakMs: parseDuration(soak) ?? 0,
  }));
}

export function pinPartOf({ pin, pinSettings, pinUntilChange, rollback }: Controls): Partial<Controls> {
  return { pin, pinSettings, pinUntilChange, rollback };
}

const passingPin = z.object({
  /** The pinned commit, so that it ends with that pin. */
  pin: z.string(),
  /** What the pin keeps out. The agent fills in what a person's request lacks. */
  keepsOut: z.object({ commit: z.string(), settings: z.string(), output: z.string() }).optional(),
  /** Why that has failed, if the agent has set the pin. */
  failure: z.string().optional(),
});

/** A pin that ends at the next revision which changes the output. */
export type PassingPin = z.infer<typeof passingPin>;

export function passingPinOf({ pin, pinUntilChange }: Controls): PassingPin | undefined {
  if (pinUntilChange === undefined) return undefined;
  const { data } = passingPin.safeParse(parseJson(pinUntilChange));
  return data?.pin === pin ? data : undefined;
}

/** Whether the agent has set the pin, and no person. */
export function isAutoRollback(controls: Controls): boolean {
  return passingPinOf(controls)?.failure !== undefined;
}

/** The annotations of a rollback or, with no revision, those that end any pin. */
export function rollbackMarks(to?: Revision, passing?: Omit<PassingPin, "pin">): Record<string, string | undefined> {
  return {
    [ANNOTATION.pin]: to?.commit,
    [ANNOTATION.pinSettings]: to && pinSettingsOf(to),
    [ANNOTATION.rollback]: to?.commit,
    [ANNOTATION.pinUntilChange]: to && passing && JSON.stringify({ pin: to.commit, ...passing }),
  };
}

/** Going back to a commit runs none of its hooks. */
export function isRollback({ pin, rollback }: Controls): boolean {
  return pin !== undefined && pin === rollback;
}

/** The annotations of the ApplySet specification. */
export function scopeMarks({ kinds, namespaces }: Scope, home: string): Record<string, string> {
  return {
    [ANNOTATION.tooling]: `${TOOL}/v${VERSION}`,
    [ANNOTATION.kinds]: kinds.join(),
    [ANNOTATION.namespaces]: namespaces.filter((it) => it !== home).join(),
  };
}

/** The specification has no other place for a scope, and a member outside it would never be found again. */
export function refuseIfTooWide({ kinds, namespaces }: Scope): void {
  if (kinds.join().length + namespaces.join().length <= MOST_SCOPE_KIB * 1024) return;
  throw new SyncError(
    "LimitExceeded",
    `The names of this sync's ${namespaces.length} namespaces and its kinds, counting those that it is leaving, pass the limit of ${MOST_SCOPE_KIB} KiB that an ApplySet can list. Split the sync.`,
  );
}

export function markedScope(parent: JsonObject | undefined): Scope {
  const list = (key: string): string[] =>
    annotationOf(parent, key)
      ?.split(",")
      .map((it) => it.trim())
      .filter(Boolean) ?? [];
  return { kinds: list(ANNOTATION.kinds), namespaces: list(ANNOTATION.namespaces) };
}

export function statusJsonOf(parent: JsonObject | undefined): Json | undefined {
  return parseJson(textAt(parent, "data", "status.json") ?? "");
}

/** Why this ConfigMap must be left untouched, if it must. */
export function refusalOf(parent: JsonObject, setId: string): SyncError | undefined {
  const refuse = (why: string): SyncError => {
    const subject = `ConfigMap ${textAt(parent, "metadata", "namespace")}/${nameOf(parent)}`;
    return new SyncError("ParentRefused", `${subject} ${why}`, { retry: true });
  };
  const tool = annotationOf(parent, ANNOTATION.tooling)?.replace(/\/[^/]*$/, "");
  if (tool !== undefined && tool !== TOOL)
    return refuse(`is the ApplySet parent of ${tool}. Give this sync another name.`);
  const format = Number(valueAt(statusJsonOf(parent), "formatVersion"));
  if (format > FORMAT_VERSION) return refuse(`has formatVersion ${format}, from a newer Setpoint. Upgrade this one.`);

  const labels = objectAt(parent, "metadata", "labels");
  // Guard: a set that the agent of another cluster writes is left alone.
  if (LABEL.home in labels)
    return refuse("is the parent of a set that the agent of another cluster writes. Give this sync another name.");
  const data = { ...objectAt(parent, "data"), ...objectAt(parent, "binaryData") };
  const isOurs = tool === TOOL || LABEL.sync in labels || ("status.json" in data && "phase" in data);
  const isBlank = Object.keys(data).length === 0 && (labels[LABEL.setId] ?? setId) === setId;
  return isOurs || isBlank ? undefined : refuse("exists and is not Setpoint's. Give this sync another name.");
}
