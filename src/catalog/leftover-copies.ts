import { groupBy } from "es-toolkit";
import { core, nameOf, uidOf, versionOf, type Api } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { tolerate } from "../kube/errors.ts";
import { declaresSync, syncNameOf } from "../model/interpreted.ts";
import { textAt } from "../model/json.ts";
import { DECLARING_CONFIG_MAPS, LABEL } from "../model/names.ts";
import { copyIn } from "./copies.ts";

/**
 * Deletes the copies of each root of which no sync is left. If that root came back, they would declare its syncs as
 * they once were, and so bring back old versions, and what has left Git since.
 */
export async function deleteLeftoverCopies(
  api: Api,
  namespace: string,
  syncs: readonly string[],
  call: Call,
): Promise<void> {
  const { items } = await api.list(
    core("configmaps", namespace),
    { ...call, selector: DECLARING_CONFIG_MAPS },
    (it) => {
      const copy = copyIn(it);
      if (!copy) return [];
      const users = [copy.root, ...(declaresSync(copy.ref) ? [syncNameOf(copy.ref)] : [])];
      // A sync whose copy goes is retired, perhaps with its members.
      const isInUse =
        users.some((name) => syncs.includes(name)) || textAt(it, "metadata", "labels", LABEL.partOf) !== undefined;
      const seen = { uid: uidOf(it), resourceVersion: versionOf(it) };
      return [{ root: copy.root, name: nameOf(it), seen, isInUse }];
    },
  );
  const unused = Object.values(groupBy(items.flat(), ({ root }) => root)).filter(
    (all) => !all.some((it) => it.isInUse),
  );
  for (const { name, seen } of unused.flat())
    await api.delete(core("configmaps", namespace, name), seen, call).catch(tolerate(404, 409));
}
