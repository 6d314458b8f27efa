/** An exact edit that takes one guard out of the source, and the test that must then fail. */
export interface Switch {
  guard: string;
  file: string;
  from: string;
  to: string;
  /** A file of test/cluster, and part of a test's name. */
  caughtBy: [file: string, name: string];
}

type Row = [guard: string, from: string, to: string, ...caughtBy: Switch["caughtBy"]];

const inFile = (file: string, rows: Row[]) =>
  rows.map(([guard, from, to, ...caughtBy]): Switch => ({ guard, file, from, to, caughtBy }));

/** One entry of `GUARDS`. */
const listed = (guard: string, ...caughtBy: Switch["caughtBy"]): Row => [guard, `\n  ${guard},\n`, "\n", ...caughtBy];

// prettier-ignore
export const SWITCHES = [
  ...inFile("src/plan/guards.ts", [
    ["proof that we applied it", ".filter((live) => isProven(setId, live))", "", "deleting", "a copy of our marks"],
    ["a controller owns it", ".filter((live) => !live.controller)", "", "deleting", "gains a controller"],
    ["declared in another API group", ".filter((live) => !declaredUids.has(live.uid))", "", "ownership", "two API groups"],
    listed("terminating", "deleting", "an operator outlasts"),
    listed("declaredElsewhere", "hand-over", "when app runs before taker"),
    listed("kept", "deleting", "every keep marker"),
    listed("ignored", "deleting", "an ignored one is not pruned"),
    listed("pruningOff", "holds", "with prune off"),
    listed("agentsOwn", "holds", "own namespace, rights and workload"),
    listed("inUse", "holds", "that a sync still uses"),
    listed("wantsConfirmation", "holds", "kinds that hold data"),
    listed("localConfig", "left-out", "applied as local config"),
    listed("deployedByPeer", "deleting", "another tool has begun"),
    listed("guardedKind", "holds", "kinds that hold data"),
    listed("takesStorage", "dependents", "would take storage"),
    listed("hasUndeclaredKeys", "secret-keys", "stays, and holds the prune"),
    listed("madeAtInstall", "dependents", "install hooks made"),
    ["protectKinds", "policy.protectKinds.some((kind) => matchesKind(kind, stale))", "false", "holds", "kinds that hold data"],
    ["judged again after a conflict", "isEqual(facts(a), facts(b))", "true", "faults", "just before its deletion"],
  ]),
  ...inFile("src/plan/prune.ts", [
    ["a hold lasts", "wasHeld(live) ? facts.holds.because : undefined", "undefined", "holds", "a mass deletion"],
    ["a hold outlasts a blind pass", "facts.isPartial ? facts.holds.tags : []", "[]", "incomplete", "discovery is down"],
    ["pruneLimit", "overLimit(remembered, facts)", "undefined", "holds", "a mass deletion"],
    ["the operator of a held resource", "isCustomResource(live) ? undefined : reason", "undefined", "deleting", "an operator is held"],
    ["a container of spared members", "if (!tenant) return ruling;", "return ruling;", "holds", "does not take along"],
    ["a container of unlisted kinds", "isPartial && isContainer(live)", "false", "incomplete", "discovery is down"],
    ["a sibling that cannot be read", "inDoubt?.get(keyOf(live))", "undefined", "hand-over", "a mistyped path"],
    ["the password of held data", "isConfig(live) ?", "false ?", "dependents", "would take storage"],
    ["what a workload needs", "whileNeeded(guarded, facts)", "guarded", "needed-config", "what a declared workload needs"],
    ["no prune after a failed apply", "untilApplied(certain)", "certain", "incomplete", "refused objects"],
    ["a misspelt kind", "if (!twin || verdict.do !== \"hold\")", "if (true)", "incomplete", "a misspelt API group"],
    ["an approval names its holds", " && facts.approval === heldIdOf(heldIn(proposed))", "", "holds", "a mass deletion"],
    ["an approval names what stays", "(approvable ? uid : `${uid} stays`)", "uid", "approval", "shown as staying"],
    ["some holds cannot be approved", "ruling.verdict.do === \"hold\" && ruling.verdict.approvable", "ruling.verdict.do === \"hold\"", "holds", "that a sync still uses"],
  ]),
  ...inFile("src/plan/recreate.ts", [
    ["storage is never recreated", "HOLDS_DATA.has(kindId(live))", "false", "recreate", "what is guarded never"],
    ["a recreation passes the guards", "if (!verdict) return undefined;", "return undefined;", "recreate", "what is guarded never"],
    ["a keep marker that is only in Git", "{ ...live.markers, ...desired.markers }", "live.markers", "recreate", "what is guarded never"],
    ["claims that would go with a StatefulSet", "policy === \"Delete\"", "false", "recreate", "what is guarded never"],
    ["recreate: false", "policies.includes(false)", "false", "recreate", "what is guarded never"],
    ["only Git's changes recreate unasked", "isHarmless && facts.isUpdate", "isHarmless", "recreate", "neither a repair"],
    ["a running Job", " && hasEnded(object)", "", "recreate", "an immutable field is named"],
    ["a StatefulSet's pods", "keepsPods ? \"orphan\" : \"delete\"", "\"delete\"", "recreate", "pods outlive"],
  ]),
  ...inFile("src/apply/owned-storage.ts", [
    ["storage owned through another object", "doomed.some(isCustomResource)", "false", "dependents", "would take storage"],
    ["claims that cannot be listed", "byUid.get(live.uid) ?? doubt", "byUid.get(live.uid)", "dependents", "one that may not"],
  ]),
  ...inFile("src/apply/applier.ts", [
    ["a recreation that would take storage", "ownedStorage([live],", "ownedStorage([],", "dependents", "is not recreated"],
  ]),
  ...inFile("src/apply/replace.ts", [
    ["the replacement is validated", "await validateReplacement(handle, old, body);", "", "recreate", "a typo deletes nothing"],
  ]),
  ...inFile("src/hooks/objects.ts", [
    ["a hook's name on another's object", "if (!isOurs(live, place.setId))", "if (false)", "hooks", "adopting a release"],
    ["what a hook took over", "wasTakenOver && !desired.has(hook.key)", "false", "hooks", "adopting a release"],
    ["a hook's clean-up passes the guards", "isDue && !(await whyHookStays(hook, live, place))", "isDue", "hooks", "adopting a release"],
  ]),
  ...inFile("src/prune/prune.ts", [
    ["configuration that is still used", "!used.has(keyOf(live))", "true", "config-changes", "a replaced ConfigMap"],
  ]),
  ...inFile("src/cli/approve.ts", [
    ["no approval unseen", "flags.id === undefined && !flags.yes", "false", "approval", "with no terminal"],
  ]),
  ...inFile("src/kube/api.ts", [
    ["both delete preconditions", "propagationPolicy, preconditions }", "propagationPolicy }", "faults", "just before its deletion"],
    ["the version precondition", "uid: seen.uid, resourceVersion: seen.resourceVersion", "uid: seen.uid", "faults", "just before its deletion"],
    ["create-only apply", "ONLY_IF_ABSENT = \"1\"", "ONLY_IF_ABSENT = \"\"", "adoption", "names the owner of what it refuses"],
  ]),
  ...inFile("src/plan/suspicion.ts", [
    ["changed settings", "changed.length > 0 ?", "false ?", "holds", "when path is changed"],
    ["a newly skipped file", "return suspect &&", "return undefined &&", "incomplete", "other YAML is skipped"],
    ["a replaced release", "gone && come ?", "false ?", "chart-memory", "whose folder has moved"],
  ]),
  ...inFile("src/sync/kept-values.ts", [
    ["the values of storage that stays", "!before || before.drawsRandom === false", "true", "chart-storage", "removed and brought back"],
    ["a Secret of which no copy is kept", "throw unkept(dropped, error)", "return", "chart-storage", "refuses the copy"],
  ]),
  ...inFile("src/render/helm/guarded.ts", [
    ["what a release has created behind a lookup", "it.found?.createdBy === id ||", "", "chart-memory", "outlives the saved output"],
  ]),
  ...inFile("src/applyset/record.ts", [
    ["members found after a lost status", "...members.map((live) => tagOf(keyOf(live)))", "", "status-recovery", "is rebuilt"],
    ["members that a failed search missed", "!record.ledger.has(tagOf(hash))", "false", "status-recovery", "fails in part"],
  ]),
  ...inFile("src/sync/heirs.ts", [
    ["a sync that is only in Git", "configMaps.map(heirsIn)", "[]", "heirs", "the agent's own settings"],
    ["a broken commit may declare syncs", "!mayAnnounce(brokenTexts, settings)", "true", "heirs", "defines a sync in root/"],
    ["a generator that has never been read", "generator.candidates ? []", "true ? []", "hand-over", "has never read its repository"],
    ["a refused folder or definition", "refusedScouts(it, distant))", "[])", "heirs", "a refused folder"],
    ["definitions that are not listed", "[definitionsScout(definitions)]", "[]", "heirs", "until the definitions"],
  ]),
  ...inFile("src/sync/declaration.ts", [
    ["an unread sync with no members", "isBlank && past.kinds.length === 0", "false", "heirs", "while its path is missing"],
    ["another repository is listed later", "undefined, basis.heardMs)", "undefined, 0)", "hand-over", "removed from a slower one"],
    ["a sync that has never rendered", "past.kinds.length === 0 && !isAimed", "false", "hand-over", "has never read its repository"],
  ]),
  ...inFile("src/prune/surroundings.ts", [
    ["one repository in two spellings", "isSameRepository(unread.anythingFrom, repo)", "unread.anythingFrom === repo", "hand-over", "spells the same repository"],
    ["a namespace that a broken commit names", "mention.test(text)", "false", "heirs", "while its path is missing"],
  ]),
  ...inFile("src/sync/place.ts", [
    ["an empty render", "manifests.some(isEverApplied) || allowEmpty", "true", "incomplete", "cannot be read in whole"],
  ]),
  ...inFile("src/sync/pass/take-up.ts", [
    ["scope saved before apply", "if (reporter.isScopeSaved && isEqual(before, record.coverage)) return;", "return;", "sync", "widening before"],
    ["the settings of an unfinished pass", "begunCoverage(before, coverage(settings))", "before", "heirs", "too wide a path"],
  ]),
  ...inFile("src/prune/prune.ts", [
    ["holds saved before deleting", "await pruning.saveHolds();", ";", "holds", "a hold is saved before"],
  ]),
  ...inFile("src/sync/prune-step.ts", [
    ["siblings judged by the same commit", "notBeforeMs, basis)", "notBeforeMs)", "model", "and back while the pass runs"],
  ]),
];
