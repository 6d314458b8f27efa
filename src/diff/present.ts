import { structuredPatch } from "diff";
import { difference, memoize, sortBy, uniq } from "es-toolkit";
import { keyOf, type ObjectRef } from "../model/identity.ts";
import { isCopy } from "../model/interpreted.ts";
import { isObject, objectAt, type Json, type JsonObject } from "../model/json.ts";
import { formatOrigin, type Manifest, type Rendered } from "../model/manifest.ts";
import { listSome, printable } from "../model/text.ts";
import { toYaml } from "../render/yaml/print.ts";
import { HIDDEN, hider, redactor } from "../secrets/redact.ts";
import { asOriginal } from "./copies.ts";
import { withoutNoise, type Finding } from "./finding.ts";
import { isExposed, mask, type Secrecy } from "./mask.ts";
import { ACTIONS, type Hunk, type ObjectDiff } from "./result.ts";
import { sealed } from "./seal.ts";

/** What is known about where the old side came from. */
export interface Past {
  /** Manifests that are only there for their secret values. */
  readonly manifests: readonly Manifest[];
  manifestOf(ref: ObjectRef): Manifest | undefined;
  /** Whether the old side may have been made from secret values that nothing tells any longer. */
  isUnaccounted(finding: Finding): boolean;
}

const CONTEXT_LINES = 3;
/** The search for the shortest diff takes time by the square of this. */
const MOST_EDITS = 4000;
const ORDER = Object.keys(ACTIONS);

/** The only way from findings to output. `manifests` are all that the new side declares. A `seal` hides every value. */
export function present(
  findings: readonly Finding[],
  manifests: readonly Manifest[],
  past: Past,
  seal?: ReadonlySet<string>,
): ObjectDiff[] {
  const [ofOutput, ofSettings] = [
    redactor([...manifests, ...past.manifests, ...findings.flatMap(liveSecret)]),
    hider(seal ?? new Set()),
  ];
  const hide = memoize((text: string) => ofSettings(ofOutput(text)));
  const diffs = findings.map((found): ObjectDiff => {
    const finding = asOriginal(found);
    const { ref, action, reason, manifest } = finding;
    const sources = [manifest, past.manifestOf(found.ref)].flatMap((it) =>
      it && !it.copyOf ? [sealed(it, seal)] : [],
    );
    const secrecy = {
      sources,
      isUnaccounted: seal !== undefined || (!isCopy(found.ref) && past.isUnaccounted(finding)),
      hide,
    };
    const mayQuoteOld = action === "refuse" && (isExposed(secrecy) || ref.kind === "Secret");
    const declared = mayQuoteOld ? toYaml(sources.map(({ body }) => body)) : "";
    return {
      action,
      group: printable(ref.group),
      kind: printable(ref.kind),
      namespace: printable(ref.namespace),
      name: printable(ref.name),
      reason: reason && printable(hide(mayQuoteOld ? withoutUnknownQuotes(reason, declared) : reason)),
      origin: manifest && printable(formatOrigin(manifest.origin)),
      hunks: hunksOf(finding, secrecy),
    };
  });
  return sortBy(diffs, [({ action }) => ORDER.indexOf(action), keyOf]);
}

function liveSecret({ ref, before }: Finding): Manifest[] {
  const origin = { file: "", line: 0 };
  return before && ref.kind === "Secret" ? [{ ...ref, apiVersion: "v1", body: before, origin }] : [];
}

/** Says so where all values are hidden. */
export function blindNotes(manifests: readonly Manifest[]): string[] {
  const files = uniq(manifests.flatMap(({ hidden, origin }) => (hidden?.isBlind ? [printable(origin.file)] : [])));
  const why = "since it does not render with stand-ins for its secret inputs";
  const advice = "Move what is no secret, such as a mode, out of them.";
  return files.length > 0 ? [`All values are hidden in what comes from ${listSome(files, 3)}, ${why}. ${advice}`] : [];
}

/** Those that matched nothing `before` either are no news. */
export function unmatchedNotes(now: Rendered | undefined, before?: Rendered): string[] {
  const unmatched = (it: Rendered | undefined): string[] =>
    it?.skipped.flatMap(({ file, why }) => (why === "its target matches no object" ? file : [])) ?? [];
  return difference(unmatched(now), unmatched(before)).map((it) => `The target of ${it} matches no object.`);
}

/** A message may quote the live object, and with it a value that has since been rotated. */
export function withoutUnknownQuotes(message: string, declared: string): string {
  const [first = ""] = message.split("\n");
  return first.replaceAll(/(?<!webhook )"((?:[^"\\]|\\.)*)"/g, (whole, text: string) =>
    declared.includes(text) || /^[a-z]+(: |\.dev\/)/.test(text) ? whole : `"${HIDDEN}"`,
  );
}

function hunksOf(finding: Finding, secrecy: Secrecy): Hunk[] {
  const [before, after] = [finding.before, finding.after].map((it) => it && withoutNoise(it));
  const old = before ? print(mask(before, after, "old", secrecy)) : "";
  const fresh = after ? print(mask(after, before, "new", secrecy)) : "";
  const options = { context: CONTEXT_LINES, maxEditLength: MOST_EDITS };
  const patch = before && after ? structuredPatch("", "", old, fresh, "", "", options) : undefined;
  if (!patch) return old === fresh ? [] : [replacement(old, fresh)];
  return patch.hunks.map(({ oldStart, oldLines, newStart, newLines, lines }) => ({
    header: `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
    lines,
  }));
}

function replacement(old: string, fresh: string): Hunk {
  const [removed = [], added = []] = [old, fresh].map((text) => text.split("\n").slice(0, -1));
  const range = ({ length }: string[]): string => `${Math.min(length, 1)},${length}`;
  return {
    header: `@@ -${range(removed)} +${range(added)} @@`,
    lines: [...removed.map((line) => `-${line}`), ...added.map((line) => `+${line}`)],
  };
}

function print(object: JsonObject): string {
  const { apiVersion, kind, metadata, ...rest } = objectAt(sorted(object));
  return toYaml([{ apiVersion, kind, metadata, ...rest }]);
}

function sorted(value: Json | undefined): Json | undefined {
  if (Array.isArray(value)) return value.map((item) => sorted(item) ?? null);
  if (!isObject(value)) return value;
  const keys = Object.keys(value).toSorted();
  return Object.fromEntries(keys.map((key) => [key, sorted(value[key])]));
}
