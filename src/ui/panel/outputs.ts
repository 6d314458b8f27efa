import { isEqual, noop } from "es-toolkit";
import type { Output } from "../../diff/one-object.ts";
import type { Desired } from "../../model/desired.ts";
import { messageOf } from "../../model/errors.ts";
import { formatOrigin } from "../../model/manifest.ts";
import { shownRef } from "../../model/originals.ts";
import { printable } from "../../model/text.ts";
import { appliedRevision, attemptedRevision } from "../../state/tried-settings.ts";
import type { SyncView } from "../../steer/view.ts";
import type { FoundSync, SettingsFinder } from "../settings-finder.ts";
import { shownDeclared } from "./cover.ts";
import { isNamed } from "./family.ts";
import type { Declaration, Difference, ObjectName } from "./protocol.ts";

type Found = { readonly settings: FoundSync; readonly output: Output };
type Render = { readonly key: unknown; readonly found: Promise<Found>; output?: Output; hasFailed: boolean };

/** Renders the revision that a sync is at, once for all the objects that a person goes through. */
export class Outputs {
  #last: Render | undefined;

  constructor(private readonly finder: SettingsFinder) {}

  /**
   * Undefined until it is in, since an earlier render does not know the present secrets. A failure stands until the sync
   * moves, or `retry` is called.
   */
  ready(view: SyncView, onReady: () => void): Output | undefined {
    const found = this.#find(view);
    if (!this.#last?.output) found.then(onReady, noop);
    return this.#last?.output;
  }

  retry(): void {
    if (this.#last?.hasFailed) this.#last = undefined;
  }

  async declaration(view: SyncView, name: ObjectName): Promise<Declaration> {
    const { output } = await this.#find(view);
    const { commit } = output;
    const found = objectIn(output, name);
    if (!found) return { commit, object: undefined };
    const origin = printable(formatOrigin(found.manifest.origin));
    return { commit, object: { origin, yaml: shownDeclared(found, output.seal) } };
  }

  async difference(view: SyncView, name: ObjectName, signal: AbortSignal): Promise<Difference> {
    const { settings, output } = await this.#find(view);
    const member = objectIn(output, name);
    if (!member || !output.members.has(member.key))
      throw new Error(`${name.object} is no member at this revision, so there is nothing to compare it with.`);
    const { diffMember } = await import("../../diff/one-object.ts");
    const diff = await settings.using((place) => diffMember(place, settings.sync, output, member, signal));
    return { commit: output.commit, diff, isExact: settings.isExact };
  }

  #find(view: SyncView): Promise<Found> {
    const { report } = view;
    // With the same revision, an input may still have changed the output.
    const key = [view.name, attemptedRevision(report), report.settingsHash, report.times.applied];
    if (this.#last && isEqual(key, this.#last.key)) return this.#last.found;
    const last: Render = { key, found: this.#render(view), hasFailed: false };
    this.#last = last;
    last.found.then(
      ({ output }) => (last.output = output),
      () => (last.hasFailed = true),
    );
    return last.found;
  }

  /** Where the newest revision does not render, the members are those of the one before. */
  async #render(view: SyncView): Promise<Found> {
    const [tried, applied] = [attemptedRevision(view.report), appliedRevision(view.report)];
    if (!tried) throw new Error(`${view.name} has read no commit yet.`);
    const settings = await this.finder.find(view);
    if (!settings) throw new Error(`The settings of ${view.name} were not found. Start setpoint ui with its --config.`);
    const { outputAt } = await import("../../diff/one-object.ts");
    const render = (revision: typeof tried): Promise<Output> =>
      settings.using((place) => outputAt(place, settings.sync, revision, settings.isSealed));
    try {
      const output = await render(tried).catch((error: unknown) =>
        applied && !isEqual(applied, tried) ? render(applied) : Promise.reject(error),
      );
      return { settings, output };
    } catch (error) {
      throw new Error(`${view.name} cannot be rendered on this machine: ${messageOf(error)}`, { cause: error });
    }
  }
}

function objectIn({ objects }: Output, name: ObjectName): Desired | undefined {
  return [...objects.values()].find((it) => isNamed(shownRef(it), name));
}
