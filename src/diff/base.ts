import { memoize } from "es-toolkit";
import { UsageError } from "../model/errors.ts";
import { isAlike } from "../settings/output.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { Access, OnUnread } from "../tree/access.ts";
import { carriedIn } from "../tree/agent-settings.ts";
import type { FoundSettings } from "../tree/foreign.ts";
import { NOTHING_GENERATED } from "../tree/walk.ts";
import { Offline, syncsAsTheyStand, type OfflineTree } from "./offline.ts";
import { compareTrees } from "./renders.ts";
import { isInQuestion, withCarried, type Review, type Request } from "./review.ts";
import { settingsAtBase } from "./settings-at-base.ts";
import { Subject } from "./subject.ts";

/** Compares every sync that the settings lead to with what they led to at the `base`. */
export async function diffBase(access: Access, request: Request, base: string): Promise<Review> {
  const { written, name, local, isWhole, also, warn } = request;
  const tracked = await settingsAtBase(access, request, base);
  const before = tracked?.settings ?? written;
  const earlier = isWhole ? await access.standingIfAny(before, NOTHING_GENERATED, warn) : undefined;
  const all = (): Promise<readonly SyncSettings[]> => syncsAsTheyStand(access, written, { earlier, focus: name });
  const wish = { before, after: written, name, local, base, home: tracked?.home, all, warn };
  const subject = await Subject.open(wish, access.around(written), access.sources({}));
  const offline = new Offline(access, subject);
  const warnOnce = memoize(warn);

  const walkBoth = async (
    old: FoundSettings,
    fresh: FoundSettings,
    focus?: string,
  ): Promise<[OfflineTree, OfflineTree]> => {
    const onUnread: OnUnread = async (error, { of, template, sample }) => {
      const isUntouched = [old, fresh].every(({ generators }) =>
        generators?.some((it) => isAlike([it.of, it.template], [of, template])),
      );
      if (!isUntouched || (await subject.covers(sample))) throw error;
      warnOnce(`${error.message} It is not under review, so its syncs are left out.`);
    };
    const was = await offline.walk(old, "base", { earlier, focus, also, onUnread });
    return [was, await offline.walk(fresh, "head", { earlier: was, focus, also, onUnread })];
  };
  const review = async (focus: string | undefined): Promise<Review> => {
    let trees = await walkBoth(before, written, focus);
    const [was, now] = trees.map(carriedIn);
    // The settings that were named count, unless they are a copy of those that the commit changes.
    const isFollowed = isWhole && !tracked && (written.isForeign === true || was?.text !== now?.text);
    if (isFollowed && now && !(now.settings instanceof UsageError)) {
      const old = !was || was.settings instanceof UsageError ? before : was.settings;
      trees = await walkBoth(old, now.settings, focus);
    }
    const diffs = await compareTrees(...trees, name, subject, access.signal);
    return { trees, diffs: withCarried(diffs, now, !isWhole && was?.text !== now?.text) };
  };
  try {
    const first = await review(name);
    return name !== undefined && isInQuestion(first.diffs, ["create", "prune", "release"])
      ? await review(undefined)
      : first;
  } finally {
    await subject.close();
  }
}
