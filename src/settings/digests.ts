import { mapValues, omit } from "es-toolkit";
import { canonicalJson, shortDigest } from "../model/digest.ts";
import { withoutVersion } from "../render/files/detect.ts";
import { chosenFileSettings } from "../render/files/settings.ts";
import { outputSettings, rendererSchemas, rendererScope } from "../render/registry.ts";
import { displayUrl } from "../source/git/url.ts";
import type { SyncSettings } from "./schema.ts";

/** The settings that decide what a sync covers, each as a digest. */
export type ScopeSettings = Readonly<Record<string, string>>;

const TIMING = [
  "interval",
  "schedule",
  "timezone",
  "auditInterval",
  "renderTimeout",
  "timeout",
  "windows",
  "apply",
  "onFailure",
  "rollbackWhen",
  "dependsOn",
  "startAfter",
  "promoteFrom",
  "soak",
  "step",
];
/** So many renderers have a place in the stored digest even when unset. A later one must not change it until it is set. */
const FIXED_PLACES = 3;
/** Those after so many go in under their keys, since two may have settings of one shape. */
const UNNAMED_PLACES = 8;

/** The hash leaves out timing and credentials, which change nothing about the result. */
export function settingsHash(settings: SyncSettings): string {
  const all: Readonly<Record<string, unknown>> = settings;
  const general = omit(all, [...TIMING, "auth", "plainHttp", "labels", "onRemoval", ...Object.keys(rendererSchemas)]);
  return shortDigest(canonicalJson({ ...general, ...outputSettings(settings), repo: displayUrl(settings.repo) }));
}

export function scopeSettingsOf(settings: SyncSettings): ScopeSettings {
  const { repo, path, exclude, targetNamespace, serviceAccount = "", layer, jsonnet, plugin } = settings;
  const renderer = [
    settings.renderer,
    ...(jsonnet ? ["jsonnet"] : []),
    ...(plugin ? [`plugin ${plugin.name}`] : []),
    ...(settings.generate ? ["generate"] : []),
  ];
  // Another layer is another part of the artifact, as another path is.
  const general = {
    repo: displayUrl(repo),
    path: layer === undefined ? withoutVersion(path) : `${path} of ${layer}`,
    exclude,
    renderer,
    targetNamespace,
    serviceAccount,
    ...chosenFileSettings(settings),
  };
  return mapValues({ ...general, ...rendererScope(settings) }, (value) =>
    shortDigest(
      JSON.stringify(
        [value]
          .flat()
          .map((it) => (typeof it === "string" ? it : canonicalJson(it)))
          .toSorted(),
      ),
      8,
    ),
  );
}

/** The settings that change what a commit renders to. */
export function renderSettingsHash(settings: SyncSettings): string {
  const { path, exclude, renderer, targetNamespace, restartOnConfigChange, layer, interpret } = settings;
  const ofRenderers = Object.entries({ ...outputSettings(settings), ...chosenFileSettings(settings) }).flatMap(
    ([key, own], at) => (at >= FIXED_PLACES && own === undefined ? [] : [at < UNNAMED_PLACES ? own : { [key]: own }]),
  );
  const decisive = [
    path,
    exclude,
    renderer,
    targetNamespace,
    ...ofRenderers,
    restartOnConfigChange,
    ...(layer ? [{ layer }] : []),
    ...(interpret?.length ? [{ interpret: interpret.toSorted() }] : []),
  ];
  return shortDigest(canonicalJson(decisive), 8);
}

export function driftSettingsHash({ drift, ignore, editors }: SyncSettings): string {
  return shortDigest(canonicalJson([drift === "strict", ignore, editors]), 8);
}
