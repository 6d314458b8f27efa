// An ApplicationSet is a sync whose output is its Applications. Those are interpreted in turn.

import { uniq, uniqWith } from "es-toolkit";
import { harmlessAnnotations, type ClusterListing } from "../../model/cluster-facts.ts";
import { formatRef } from "../../model/identity.ts";
import type { Copy, Unsupported } from "../../model/interpreted.ts";
import { isObject, listAt, objectAt, textAt, valueAt, type Json, type JsonObject } from "../../model/json.ts";
import { isSameRepo } from "../../model/repo-url.ts";
import { tenancyOf } from "../../model/tenancy.ts";
import { readAs } from "../../render/argocd/source.ts";
import { unreadFields, type Rules } from "../fields.ts";
import type { Surroundings, Translate, Translation } from "../translation.ts";
import { asGenerator, generatorRules, generatorsIn, TEMPLATE, templateFor } from "./application-set-generators.ts";
import { configFor } from "./config.ts";
import { serverOf } from "./destination.ts";
import { projectOf, projectRef, termsOf } from "./project.ts";
import { stepsOf } from "./rolling-sync.ts";
import { refOf } from "./sources.ts";
import { projectSpec, verdictOn } from "./spec.ts";
import { orderAmongSiblings } from "./waves.ts";

const FINALIZER = "resources-finalizer.argocd.argoproj.io";

const RULES: Rules = {
  generators: generatorRules(),
  template: TEMPLATE,
  templatePatch: "honoured",
  goTemplate: "honoured",
  goTemplateOptions: "honoured",
  // Argo CD 3 applies them whatever this says.
  applyNestedSelectors: "honoured",
  syncPolicy: { fields: { preserveResourcesOnDeletion: "honoured", applicationsSync: "honoured" } },
  strategy: {
    fields: {
      type: "honoured",
      rollingSync: { fields: { steps: "honoured" } },
      deletionOrder: {
        effect: "Applications that go together are removed together.",
        stops: false,
        unless: "AllAtOnce",
      },
    },
  },
  // It keeps what others have put on an Application in the cluster, and there is none.
  preservedFields: "honoured",
  ignoreApplicationDifferences: {
    effect: "There is no Application to edit in the cluster, so each follows the template in these fields too.",
    stops: false,
  },
};

export const applicationSet: Translate = (copy, around) => {
  const spec = objectAt(copy.object, "spec");
  const generators = listAt(spec, "generators");
  const all = generators.flatMap(generatorsIn);
  const isGo = spec.goTemplate === true;
  const options = isGo ? listAt(spec, "goTemplateOptions") : [];
  const policy = textAt(spec, "syncPolicy", "applicationsSync") ?? "sync";
  const { entry: source, ...reach } = sourceOf(copy, all, around);
  const ofSteps = verdictOn(copy, stepsOf(copy).findings);
  const unsupported = [...unreadFields(copy, RULES), ...reach.unsupported, ...ofSteps.unsupported];
  if (!["", "AllAtOnce", "RollingSync"].includes(textAt(spec, "strategy", "type") ?? ""))
    unsupported.push(stopper(copy, "spec.strategy.type", "Only AllAtOnce and RollingSync are known."));
  if (policy !== "sync" && policy !== "create-update")
    unsupported.push(stopper(copy, "spec.syncPolicy.applicationsSync", "Its Applications would be updated."));
  if (!options.every((it) => typeof it === "string" && /^missingkey=(error|default|invalid)$/.test(it)))
    unsupported.push(stopper(copy, "spec.goTemplateOptions", "Only missingkey=error and missingkey=default are run."));

  // With this finalizer, a policy that deletes no Application also holds once the set is gone.
  const isKeptForGood = policy !== "sync" && listAt(copy.object, "metadata", "finalizers").includes(FINALIZER);
  const clustersIn = uniq([copy.ref.namespace, "argocd"]);
  // A tenant sees no more than the Secrets that it may read.
  const seesAll = all.some((it) => valueAt(it, "clusters")) && !(copy.writer ?? tenancyOf(around.root));
  const more = seesAll ? around.ofClusters((listing) => clustersBeside(clustersIn, listing)) : [];
  const generate = {
    each: generators.map((it) => ({
      of: asGenerator(it),
      template: applicationOf(templateFor(it, objectAt(spec, "template")), copy),
    })),
    ...(typeof spec.templatePatch === "string" && { patch: spec.templatePatch }),
    ...(isGo && { dialect: "go", missingKey: options.at(-1) === "missingkey=error" ? "error" : "default" }),
    clustersIn,
    ...(Array.isArray(more) && more.length > 0 && { moreClusters: more }),
  };
  const { config } = configFor(copy, copy.ref.namespace, around);
  const entry = source && {
    ...source,
    ...orderAmongSiblings(copy, config, around),
    // A set is healthy once it has made its Applications.
    readyWhen: "applied",
    generate,
    targetNamespace: copy.ref.namespace,
    allowEmpty: true,
    prune: policy === "sync" || (!isKeptForGood && "atRemoval"),
    onRemoval: isKeptForGood ? "orphan" : "prune",
  };
  const mistakes = [
    ...(reach.mistakes ?? []),
    ...ofSteps.mistakes,
    ...(Array.isArray(spec.generators) ? [] : ["spec.generators must be a list."]),
    ...(isObject(spec.template) ? [] : ["spec.template is required."]),
    ...(isGo || all.flatMap((it) => listAt(it, "list", "elements")).every(hasOnlyTexts)
      ? []
      : ["Without goTemplate, each value of a list's element must be text. Quote it."]),
  ];
  return { ...reach, entry, unsupported, mistakes, ...(typeof more === "string" && { lacksCluster: more }) };
};

/** The other clusters that are declared, but for those whose Secrets the set reads itself. Or else why that is not known. */
function clustersBeside(namespaces: readonly string[], { all, unread, assumesRest }: ClusterListing): Json[] | string {
  // A set does not go by a part of the clusters.
  if (unread && !assumesRest) return `It is not known which clusters there are. ${unread}`;
  return all
    .filter(({ isOwn, server, foundIn = "" }) => !isOwn && !(server && namespaces.includes(foundIn)))
    .map((it) => {
      const { name, project = "", labels, annotations } = it;
      return { name, server: serverOf(it), project, labels, annotations: harmlessAnnotations(annotations) };
    });
}

function stopper({ ref }: Copy, field: string, effect: string): Unsupported {
  return { object: formatRef(ref), field, effect, stops: true };
}

function hasOnlyTexts(element: Json): boolean {
  const { values, ...rest } = objectAt(element);
  return [...Object.values(rest), ...Object.values(objectAt(values))].every((it) => typeof it === "string");
}

function applicationOf(template: JsonObject, { ref, object }: Copy): JsonObject {
  const isPreserving = valueAt(object, "spec", "syncPolicy", "preserveResourcesOnDeletion") === true;
  const needsFinalizer = !isPreserving && listAt(template, "metadata", "finalizers").length === 0;
  return {
    apiVersion: "argoproj.io/v1alpha1",
    kind: "Application",
    metadata: {
      ...objectAt(template, "metadata"),
      namespace: ref.namespace,
      ...(needsFinalizer && { finalizers: [FINALIZER] }),
    },
    spec: objectAt(template, "spec"),
  };
}

/** A sync follows one ref. With no Git generator it reads no file, so any source will do. */
function sourceOf(copy: Copy, generators: readonly Json[], around: Surroundings): Translation {
  const named = generators.flatMap((it) => {
    const repoURL = textAt(it, "git", "repoURL") ?? "";
    const ref = refOf({ repoURL, targetRevision: textAt(it, "git", "revision") });
    return isObject(valueAt(it, "git")) ? [{ repo: repoURL, ref }] : [];
  });
  const [first, second] = uniqWith(named, (a, b) => isSameRepo(a.repo, b.repo) && a.ref === b.ref);
  const refused = (effect: string): Translation => ({ unsupported: [stopper(copy, "spec.generators", effect)] });
  if (!first) return { entry: {}, usesRootSource: true, unsupported: [] };
  if (second) return refused("Its Git generators read several repositories or revisions. Give each a set of its own.");
  if (`${first.repo} ${first.ref}`.includes("{{"))
    return refused("A Git generator's repoURL and revision cannot be templates. Write them out.");

  // As in Argo CD, a project that the template names outright lends its logins, and its keys check the commit.
  const name = textAt(copy.object, "spec", "template", "spec", "project") ?? "";
  const { project } = projectOf(copy, name, around);
  if (!project && name !== "default" && /^[^{]+$/.test(name))
    return { unsupported: [], missing: [projectRef(name, copy.ref.namespace)] };
  const { data: rules, findings } = readAs(projectSpec, project?.object.spec ?? {}, "spec");
  if (project && !rules) return verdictOn(project, findings, false);
  const verify = project && rules && termsOf(project.ref, rules, copy.ref, {}).verify;
  const argocd = { namespace: (project ?? copy).ref.namespace, ...(project && { project: name }) };
  const usesRootSource = isSameRepo(first.repo, around.root.repo);
  const access = usesRootSource ? {} : { repo: first.repo, auth: { argocd } };
  // A `ref` that is left out would be the root's.
  return { entry: { ...access, ref: first.ref, ...(verify && { verify }) }, usesRootSource, unsupported: [] };
}
