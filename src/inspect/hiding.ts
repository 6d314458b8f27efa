import { memberSelector } from "../applyset/members.ts";
import { core, type Api } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { tolerate } from "../kube/errors.ts";
import { SECRET, type ObjectRef } from "../model/identity.ts";
import { bytesAt } from "../model/json.ts";
import { setIdOf } from "../objects/hash.ts";
import { hider } from "../secrets/redact.ts";
import { mayHaveSecretField } from "../secrets/secret-members.ts";
import { recordIn, reportIn } from "../status/document.ts";
import type { Report } from "../state/report.ts";
import type { Board } from "../steer/board.ts";

/** What a viewer can tell of a sync's secrets with no render. */
export interface Hiding {
  /**
   * Whether the member may have a field from a secret input. Its children then have it too, and any message about
   * one of them may quote it.
   */
  hasSecretField(member: ObjectRef): boolean;
  /** Hides the values of the sync's Secrets, where the viewer may list those. */
  readonly hide: (text: string) => string;
}

/**
 * It holds for objects that were read before it, since the agent notes a secret field before it applies one.
 * `api` is that of the members' cluster, and `namespaces` are those of the objects that will be shown.
 */
export async function readHiding(
  board: Board,
  sync: string,
  { api, namespaces }: { readonly api: Api; readonly namespaces: readonly string[] },
  call: Call,
): Promise<Hiding> {
  const address = board.addressOf(sync);
  const status = await board.api.get(address, call);
  const { scope, secretMembers } = recordIn(status);
  const isSealed = await isDefinedFromSecrets(board, reportIn(status), call);
  const ofSet = { ...call, selector: memberSelector([setIdOf(address.namespace, address.name)]) };
  const valuesIn = async (namespace: string): Promise<string[]> => {
    const list = await api.list(core("secrets", namespace), ofSet, (it) => bytesAt(it, "data")).catch(tolerate(403));
    return list?.items.flat().map(([, value]) => value.toString()) ?? [];
  };
  const searched = scope.kinds.includes(SECRET) ? scope.namespaces.filter((it) => namespaces.includes(it)) : [];
  const values = await Promise.all(searched.map(valuesIn));
  return {
    hasSecretField: (member) => isSealed || mayHaveSecretField(secretMembers, member),
    hide: hider(new Set(values.flat())),
  };
}

/**
 * Whether the definition of the sync with this report, or that of a sync above it, has ever had a field from a secret.
 * In doubt, it has. An interpreted object hands its secrets on in a Secret, and so adds none of its own.
 */
export async function isDefinedFromSecrets(board: Board, own: Report | undefined, call: Call): Promise<boolean> {
  const seen = new Set<string>();
  let report = own;
  for (;;) {
    const { definedBy, definition: name, parent = definedBy } = report ?? {};
    if (parent === undefined || seen.has(parent)) return false;
    seen.add(parent);
    const status = await board.api.get(board.addressOf(parent), call).catch(tolerate(403));
    const { secretMembers } = recordIn(status);
    const ref = name && { group: "", kind: "ConfigMap", namespace: board.namespace, name };
    if (definedBy && (ref ? mayHaveSecretField(secretMembers, ref) : secretMembers?.length !== 0)) return true;
    report = reportIn(status);
  }
}
