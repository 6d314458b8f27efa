import { omit } from "es-toolkit";
import { localInputsIn } from "../inputs/settings.ts";
import { messageOf, SyncError } from "../model/errors.ts";
import { isObject, textAt, type Json, type JsonObject } from "../model/json.ts";
import { isChartRepo } from "../model/source-id.ts";
import { DEFINITION_KEY, type Tenancy } from "../model/tenancy.ts";
import type { ValuesRepo } from "../render/helm/settings.ts";
import { KEYS_WITH_SECRETS } from "../render/registry.ts";
import { eachSource } from "../render/sources/each.ts";
import type { sourceOptions } from "../source/settings.ts";
import { inheritedBy, isVouched, overreach, termsFor, type Terms } from "./confinement.ts";
import { tokenOriginOf, whyWithheld, withholding } from "./default-auth.ts";
import { parseYaml } from "./file.ts";
import { dnsLabel } from "./fleet.ts";
import { withOtherRepos } from "./helm.ts";
import type { Settings, SyncSettings } from "./schema.ts";
import type { Mistake } from "./templates.ts";
import { withFullAccount } from "./tenancy.ts";
import { completed, isRemote, parseSync, withDefaults } from "./validate.ts";

export type Definition =
  | { readonly settings: SyncSettings }
  | {
      readonly error: SyncError;
      /** The one that it meant or, failing that, its ConfigMap's. */
      readonly name?: string;
      /** Each that it might run under once it is corrected. None if it belongs to nobody. */
      readonly tenancies: readonly (Tenancy | undefined)[];
      /** What it would run with, if the mistake has no bearing on what it declares. */
      readonly meant?: SyncSettings;
      /** The place that it would have in a rollout. */
      readonly step?: SyncSettings["step"];
      /** What an interpreted object asks for now, if that can be told. */
      readonly onRemoval?: string | undefined;
    };

/** The one way from a ConfigMap to a sync. Whoever can write the ConfigMap gets nothing of the agent's machine. */
export function parseDefinition(
  configMap: JsonObject,
  file: Settings,
  amend?: (entry: JsonObject) => JsonObject,
): Definition {
  const own = textAt(configMap, "metadata", "name");
  const subject = `ConfigMap ${own}`;
  const text = textAt(configMap, "data", DEFINITION_KEY);
  let name: string | undefined;
  let tenancies: (Tenancy | undefined)[] = [];
  try {
    const terms = termsFor(configMap, file);
    tenancies = terms ? tenanciesOf(terms) : [undefined];
    // The status of this name will tell of a mistake, so it must not be another tenant's.
    const usable = (it: string | undefined): string | undefined =>
      it !== undefined && dnsLabel.safeParse(it).success && (!terms || terms.owns(it)) ? it : undefined;
    name = usable(own);
    if (text === undefined) throw new Error(`${subject} has no key ${DEFINITION_KEY}. Put one entry of "syncs" there.`);
    const settings = parseYaml(text, `${subject}, ${DEFINITION_KEY}`, 'one entry of "syncs"', (entry) => {
      name = usable(textAt(entry, "name")) ?? name;
      return admit(amend && isObject(entry) ? amend(entry) : entry, file.defaults ?? {}, terms);
    });
    return { settings };
  } catch (error) {
    const message = messageOf(error).replaceAll("\n", "; ");
    return { error: new SyncError("InvalidDefinition", message), tenancies, ...(name && { name }) };
  }
}

function tenanciesOf({ serviceAccounts, allowedNamespaces }: Terms): Tenancy[] {
  // An account with no namespace is the one in whichever `targetNamespace` the definition names.
  return serviceAccounts.map((it) => ({ serviceAccount: it.includes("/") ? it : undefined, allowedNamespaces }));
}

/** The settings that say how to reach a repository. */
export type LentSource = Pick<SyncSettings, "repo"> & Partial<Pick<SyncSettings, "ref" | keyof typeof sourceOptions>>;

/** The sync that an entry asks for, if its author may have it. A `source` is given by the agent, and takes the place of `repo`. */
export function admit(
  entry: Json,
  defaults: JsonObject,
  terms: Terms | undefined,
  source?: LentSource,
): SyncSettings | Mistake[] {
  if (!isObject(entry)) return [{ path: [], message: 'must be one entry of "syncs": a map with name and repo' }];
  // These could carry the agent's secrets into a repository or a render that the definition's author controls.
  const notInherited = "repo" in entry ? [...KEYS_WITH_SECRETS, "auth"] : KEYS_WITH_SECRETS;
  const inherited = omit(terms ? inheritedBy(terms, defaults) : defaults, notInherited);
  const isUnvouched = terms !== undefined && !isVouched(entry, terms);
  const sync = parseSync(
    withDefaults(
      source ? { ...entry, repo: source.repo } : entry,
      isUnvouched ? { ...inherited, commitStatuses: false } : inherited,
    ),
  );
  if (Array.isArray(sync)) return sync;
  // Trusted keys from `defaults` only narrow what it may do, and a tenant has `auth` from there only by `defaultRepo`.
  const lent = (["verify", ...(terms ? (["auth"] as const) : [])] as const).filter((key) => !(key in entry));
  const message = "cannot be read from the agent's files or environment in a definition; use a Secret or ConfigMap";
  const mistakes = [
    ...localInputsIn(omit(sync, lent)).map((path) => ({ path, message })),
    ...reachMistakes(sync, source === undefined),
    ...eachSource(sync)
      .slice(1)
      .flatMap((it, at) =>
        reachMistakes(it, sync.sources?.[at]?.repo !== undefined).map((mistake) => ({
          ...mistake,
          path: ["sources", at, ...mistake.path],
        })),
      ),
    ...(terms ? overreach(withFullAccount(sync), entry, terms) : []),
  ];
  if (terms && "limits" in entry && "limits" in inherited)
    mistakes.push({ path: ["limits"], message: "cannot take the place of those in defaults" });
  const withheld = whyWithheld(entry, inherited, tokenOriginOf(inherited));
  if (mistakes.length > 0) return mistakes;
  return { ...completed(withholding(withOtherRepos(withOwnKey(sync), withOwnKey), withheld), "/"), ...source };
}

function isSsh(repo: string): boolean {
  return !/^(https?|oci):/i.test(repo);
}

type Access = Pick<ValuesRepo, "repo" | "auth">;

function accessMistakes({ repo, auth }: Access, at: readonly string[]): Mistake[] {
  const key = auth?.sshKey ?? auth?.from;
  if (!isRemote(repo) || /^(file:|\.)/i.test(repo))
    return [
      { path: [...at, "repo"], message: "cannot be a local path in a definition; use an HTTP(S), SSH or oci:// URL" },
    ];
  if (isSsh(repo) && (key ? key.optional : !auth?.argocd))
    return [
      { path: [...at, "auth"], message: "must name a Secret with an SSH key; a definition cannot use the agent's" },
    ];
  return [];
}

/** Without `hasOwnRepo`, its repository has been lent to it, and is not for it to answer for. */
function reachMistakes(sync: SyncSettings, hasOwnRepo: boolean): Mistake[] {
  const { repo, kustomize, helm } = sync;
  const message = 'cannot be set in a definition, as a base can be a local path, except to "network"';
  return [
    ...(hasOwnRepo && !isChartRepo(repo) ? accessMistakes(sync, []) : []),
    ...Object.entries(helm?.valuesRepos ?? {}).flatMap(([name, it]) =>
      accessMistakes(it, ["helm", "valuesRepos", name]),
    ),
    ...(kustomize?.remoteBases === true ? [{ path: ["kustomize", "remoteBases"], message }] : []),
  ];
}

/** Were `from` to hold no key, SSH would go on to the agent's own. */
function withOwnKey<Own extends Access>(sync: Own): Own {
  const { repo, auth } = sync;
  return isSsh(repo) && auth ? { ...sync, auth: { ...auth, sshKey: auth.sshKey ?? auth.from } } : sync;
}
