import type { Off } from "./marks.ts";

/** How to take one guard out of the source, and the test that must then fail. */
export interface Switch {
  /** The words of its `// Guard: ….` comment in the source. */
  guard: string;
  off: Off;
  /** A file of test/cluster, and part of a test's name. */
  caughtBy: [file: string, name: string];
}

type Row = [guard: string, off: Off, ...caughtBy: Switch["caughtBy"]];

const switches = (rows: Row[]) => rows.map(([guard, off, ...caughtBy]): Switch => ({ guard, off, caughtBy }));

const FIRST_ARGUMENT = "((first) => first)";

/** One for each entry of the list that judges a stale member. */
// prettier-ignore
export const PRUNE_GUARDS = switches([
  ["what is terminating is not deleted again", "drop", "deleting", "an operator outlasts"],
  ["what another sync declares is left for it", "drop", "hand-over", "when app runs before taker"],
  ["what has become interpreted is released", "drop", "interpret", "turning interpret on"],
  ["turning interpret off deletes no copy", "drop", "interpret", "turning interpret off"],
  ["what is marked to be kept is released", "drop", "deleting", "every keep marker"],
  ["what is marked to be ignored is not pruned", "drop", "deleting", "an ignored one is not pruned"],
  ["with prune off, nothing is deleted", "drop", "holds", "with prune off"],
  ["what a chart's install hook made stays", "drop", "dependents", "install hooks made"],
  ["the agent does not delete its own parts", "drop", "holds", "own namespace, rights and workload"],
  ["a Namespace or CRD stays while it is in use", "drop", "holds", "that a sync still uses"],
  ["what asks for confirmation is held", "drop", "holds", "kinds that hold data"],
  ["what is marked as local config is held", "drop", "left-out", "applied as local config"],
  ["what another tool deploys too is held", "drop", "deleting", "another tool has begun"],
  ["a kind that holds data is held", "drop", "holds", "kinds that hold data"],
  ["what would take storage along is held", "drop", "dependents", "would take storage"],
  ["a Secret with keys that did not come from Git is held", "drop", "secret-keys", "stays, and holds the prune"],
]);

// prettier-ignore
export const SWITCHES = PRUNE_GUARDS.concat(switches([
  // What is pruned, and what is held
  ["only what we provably applied is pruned", "drop", "deleting", "a copy of our marks"],
  ["what a controller owns is left to it", "drop", "deleting", "gains a controller"],
  ["an object that two API groups serve stays if Git declares it in either", "drop", "ownership", "two API groups"],
  ["the kinds in protectKinds count as holding data", { value: "false" }, "holds", "kinds that hold data"],
  ["an object that changed since its verdict is judged again", { value: "true" }, "faults", "just before its deletion"],
  ["a hold lasts until it is approved", { callee: FIRST_ARGUMENT }, "holds", "a mass deletion"],
  ["nothing is pruned after a failed apply", { condition: "false" }, "incomplete", "refused objects"],
  ["an approval counts only for the holds that it names", { value: "true" }, "holds", "a mass deletion"],
  ["a hold lasts while its member may be of a kind that cannot be listed", "drop", "incomplete", "discovery is down"],
  ["more deletions than pruneLimit allows are held", { value: "false" }, "holds", "a mass deletion"],
  ["the operator of a held custom resource is held with it", { value: "undefined" }, "deleting", "an operator is held"],
  ["the password of held data is held with it", { condition: "false" }, "dependents", "would take storage"],
  ["a Namespace or CRD goes only if it contains no spared member", { condition: "true" }, "holds", "does not take along"],
  ["configuration stays while a declared workload needs it", { value: "undefined" }, "needed-config", "what a declared workload needs"],
  ["a Namespace or CRD is held while some kind cannot be listed", "drop", "incomplete", "discovery is down"],
  ["what may have moved to a sync that cannot be read is held", { value: "undefined" }, "hand-over", "a mistyped path"],
  ["no approval deletes an object whose kind is misspelt in Git", { condition: "true" }, "incomplete", "a misspelt API group"],
  ["some holds cannot be approved", "drop", "holds", "that a sync still uses"],
  ["the id covers which would stay, or an approval could delete one that was shown as staying", { condition: "true" }, "approval", "shown as staying"],
  ["what cannot be listed may be storage that an object owns", "drop", "dependents", "one that may not"],
  ["storage counts even if it is owned through another object", { value: "false" }, "dependents", "would take storage"],
  ["new holds are saved before anything is deleted", "drop", "holds", "a hold is saved before"],
  ["configuration that is still used is not deleted yet", "drop", "config-changes", "a replaced ConfigMap"],
  ["an approval is checked against a new plan", "drop", "plans", "just the plan that it names"],
  ["an approval does not cover what a render fetches later", { value: "false" }, "plans", "a remote base that moves"],
  ["ill health that was there before is not blamed on a release", { value: "() => true" }, "auto-rollback", "was ill before"],
  ["a release that has failed is not tried again", "drop", "auto-rollback", "goes back once"],
  ["an automatic rollback deletes no storage, however it is marked", { value: "all.filter(isAnswered)" }, "auto-rollback", "goes back once"],
  ["time in an outage counts against no release", { value: "true" }, "auto-rollback", "no agent was there"],
  ["only the plan that was approved is applied", { condition: "true" }, "plans", "just the plan that it names"],
  ["the approval of a plan ends once it is used, or another plan has taken its place", "drop", "plans", "just the plan that it names"],
  ["without --id or --yes, an approval takes a person's answer", { condition: "false" }, "approval", "with no terminal"],
  ["what drops out when a setting changes is held", { condition: "false" }, "holds", "when path is changed"],
  ["what a bad release adopted is held when a rollback takes the setting back", { statement: "return true;" }, "revisions", "over a change of path"],
  ["what drops out when one release replaces another is held", { condition: "false" }, "chart-memory", "whose folder has moved"],
  ["what drops out when a file becomes skipped is held", { value: "undefined" }, "incomplete", "other YAML is skipped"],
  ["an empty render is refused unless allowEmpty is set", { condition: "true" }, "incomplete", "cannot be read in whole"],

  // Syncs that are removed or renamed
  ["syncs that go in a crowd are held", { condition: "false" }, "removal", "many at once"],
  ["a sync is not retired while Git may still hold its definition", { value: "undefined" }, "removal", "deleted by hand"],
  ["a Namespace or CRD outlasts a sync that is being removed from it", { value: "undefined" }, "removal", "its storage"],
  ["no sync inherits from another tenant's", { value: "true" }, "renaming", "another tenant"],
  ["a sync that declares only a few of another's objects does not inherit, and so prune, the rest", "drop", "renaming", "is no rename"],
  ["another installation of the same chart does not inherit a release", { value: "true" }, "renaming", "is no rename"],
  ["a release that was removed earlier is not inherited", { value: "false" }, "renaming", "comes later"],
  ["what drops out when a setting changes along with the name is held", { value: "own" }, "renaming", "along with the name"],

  // Interpreted objects
  ["a sync is not retired while the copy that declared it is there", "drop", "interpret", "turning interpret off"],
  ["a sync does not run without a field that decides what it does", { value: "[]" }, "interpret", "an unknown field"],
  ["a copy holds no secret value", { value: "body" }, "interpret", "no copy holds"],
  ["a sync stops when the one above it is given another account", { value: "false" }, "interpret", "outlast its rights"],
  ["a declared sync has no more rights than the one above it", { value: "undefined" }, "interpret", "a tenant's objects"],
  ["a tenant's object cannot refer to another tenant's", { value: "() => true" }, "interpret", "a tenant's objects"],
  ["a tenant declares objects only where it could write them", { condition: "true" }, "interpret", "a tenant's objects"],
  ["removing Flux from Git does not lift its lockdown", { value: "false" }, "flux", "under Flux's lockdown"],
  ["no manifest poses as a copy", { value: "undefined" }, "interpret", "a tenant's objects"],

  // Recreation and hooks
  ["a kind that holds data is never recreated", "drop", "recreate", "what is guarded never"],
  ["a keep marker counts while it is only in Git", "drop", "recreate", "what is guarded never"],
  ["a declared object is deleted only if a prune would delete it", { condition: "true" }, "recreate", "what is guarded never"],
  ["what is marked not to be recreated never is", "drop", "recreate", "what is guarded never"],
  ["a running Job is not recreated unasked", { value: "true" }, "recreate", "an immutable field is named"],
  ["only a change in Git recreates unasked", { value: "true" }, "recreate", "neither a repair"],
  ["a recreated StatefulSet keeps the pods that it still selects", { condition: "false" }, "recreate", "pods outlive"],
  ["a StatefulSet is not recreated if its claims would go with it", { condition: "false" }, "recreate", "what is guarded never"],
  ["a declared object is not deleted if storage would go with it", { value: "new Map()" }, "dependents", "is not recreated"],
  ["the replacement is validated before the old object is deleted", "drop", "recreate", "a typo deletes nothing"],
  ["a hook's clean-up spares what a recreation would spare", { value: "true" }, "hooks", "adopting a release"],
  ["a hook does not delete another's object of the same name", "drop", "hooks", "adopting a release"],
  ["what a hook took over outlasts its next run", { value: "false" }, "hooks", "adopting a release"],
  ["a chart that moves to another folder runs no delete hook", { value: "[]" }, "delete-hooks", "kept, moved, renamed"],
  ["a rollback runs no delete hook", "drop", "delete-hooks", "kept, moved, renamed"],
  ["no delete hook runs while something of the release is kept, or has moved", { value: "undefined" }, "delete-hooks", "kept, moved, renamed"],
  ["no delete hook runs while something of the release is held", { value: "undefined" }, "delete-hooks", "around its prune"],
  ["what a delete hook needs is not deleted before it", { value: "undefined" }, "delete-hooks", "around its prune"],
  ["delete hooks run as the account that was saved with them, whatever the status says", { value: "{}" }, "delete-hooks", "as its account"],

  // Preconditions, and what is saved first
  ["a creation never overwrites an object that has appeared meanwhile", { value: '""' }, "adoption", "names the owner of what it refuses"],
  ["a delete fails if the object has changed, as by gaining a keep marker", "drop", "faults", "just before its deletion"],
  ["a delete hits only the object that the caller saw, not one recreated since", "drop", "faults", "just before its deletion"],
  ["a member that the ledger does not know counts as found, even by a later search", { value: "[]" }, "status-recovery", "fails in part"],
  ["members that are found after a lost status are held", "drop", "status-recovery", "is rebuilt"],
  ["the settings of an unfinished pass are remembered", { callee: FIRST_ARGUMENT }, "heirs", "too wide a path"],
  ["the first write waits until the scope is saved", { condition: "true" }, "sync", "widening before"],

  // A chart's generated values
  ["the random values of a saved output are kept for the storage that stays", { condition: "true" }, "chart-storage", "removed and brought back"],
  ["a Secret is not dropped unless a copy of it is kept", { statement: "return;" }, "chart-storage", "refuses the copy"],
  ["what the release created is put back even if the saved output is lost", { value: "false" }, "chart-memory", "outlives the saved output"],

  // Taking over from Flux and Argo CD
  ["an interpreted sync adopts only what its own object or release has deployed", { value: "true" }, "takeover", "Flux's objects"],
  ["nothing is written while the tool that the sync stands in for still acts", { value: "undefined" }, "takeover", "Flux's objects"],
  ["a sync goes on beside a running controller only if its object is suspended there, or absent", { value: "false" }, "takeover", "Flux's objects"],

  // What other syncs may declare
  ["an object that names no namespace, and has deployed nothing, may deploy anywhere", "drop", "interpreted-syncs", "stopped and waiting objects"],
  ["a copy may have moved wherever its object may have", { value: "ref" }, "interpreted-syncs", "a release that moves"],
  ["a sync that its settings suspend is not pruned", { value: "false" }, "interpreted-syncs", "suspend in the settings"],
  ["definitions that are not listed yet may declare a stale member", { condition: "true" }, "heirs", "until the definitions"],
  ["a refused folder or definition may declare a stale member", "drop", "heirs", "a refused folder"],
  ["a generator that has never been read may deploy wherever it aims", { condition: "true" }, "hand-over", "has never read its repository"],
  ["a sync that so far is only in Git may declare a stale member", { value: "[]" }, "heirs", "the agent's own settings"],
  ["a commit that does not render may declare new syncs", { condition: "true" }, "heirs", "defines a sync in root/"],
  ["another ref is listed no earlier than the pruning commit was heard of", { value: "0" }, "hand-over", "removed from a slower one"],
  ["a sync with no files and no members to go by may declare anything from its repository", { value: "false" }, "heirs", "while its path is missing"],
  ["a sync with no members and no one target may deploy anywhere", "drop", "hand-over", "has never read its repository"],
  ["two spellings of a URL are one repository", { callee: "Object.is" }, "hand-over", "spells the same repository"],
  ["a broken commit may deploy to any namespace that it names", { value: "false" }, "heirs", "while its path is missing"],
  ["a broken definition may take anything from its own repository", "drop", "bad-definitions", "names the same repository"],
  ["a broken definition whose repository is not known may deploy anywhere", "drop", "bad-definitions", "names no repository"],
  ["a folder that no poll has shown yet may declare a stale member", { condition: "true" }, "shard-prunes", "a generator's new folder"],
  ["a late answer is brought up to date before anything is deleted", { condition: "false" }, "hand-over", "while a third is slow"],
  ["a prune waits for the answer of every shard", { condition: "true" }, "shard-prunes", "when that is continued"],
  ["an answer counts only if it is given for the same shards and the same settings", "drop", "shard-prunes", "have different settings"],
  ["a sync is not retired while its successor may be one that cannot be read", { value: "false" }, "retiring", "until its successor renders"],
  ["nothing is generated anew once the cluster's Secret is gone", { condition: "true" }, "application-set", "deleting the cluster's Secret"],
  ["the agent's own cluster loses nothing when the entry that described it is removed", "drop", "application-set", "deleting the cluster's Secret"],
  ["a sync is not retired by what a watch has said of its cluster's labels", "drop", "cluster-generators", "a watch that is behind"],
  ["what a chart has looked up in one cluster is given to no other", "drop", "shared-renders", "looks up or draws"],
  ["a random value that was drawn for one cluster is given to no other", { value: "first" }, "shared-renders", "looks up or draws"],
  ["what a chart has looked up or drawn for one cluster does not follow its sync to another", { value: "stored" }, "shared-renders", "looks up or draws"],
  ["removing Argo CD from Git does not lift its exclusions and ignore rules", "drop", "argocd", "argocd-cm holds from the start"],
  ["an Application does not start before the project or the settings that are on their way", "drop", "argocd", "argocd-cm holds from the start"],
  ["other syncs are judged by the same commit as this one", { value: "undefined" }, "model", "and back while the pass runs"],

  ["nothing is deleted before the cluster has said once more which one it is", { value: "false" }, "cluster-identity", "just before a prune"],
  ["a connection serves one cluster only, whatever its name or address comes to mean", { condition: "false" }, "cluster-identity", "just before a prune"],
  ["a sync's members are looked for only in the very cluster that it applied them to", { condition: "false" }, "cluster-identity", "when its Secret comes"],
  ["nothing is recreated in a cluster that a sync has moved to, until that is approved", "drop", "cluster-identity", "when its Secret comes"],
  ["the members in a cluster that a sync has left are held", { value: "undefined" }, "cluster-identity", "aimed at another cluster"],
  ["after a change of cluster, nothing is pruned in the new one either", { value: "suspicion" }, "cluster-identity", "aimed at another cluster"],
  ["a sync whose change of cluster nobody has approved deletes nothing when it goes", { value: "suspicion" }, "cluster-identity", "is not approved"],
  ["a cluster that was removed or replaced loses nothing, even if it is declared again", "drop", "cluster-identity", "a cluster that is removed"],
  ["two names for one cluster are one cluster", { statement: "if (arrival) return false;" }, "cluster-identity", "under whichever name"],
  ["no member is written in another cluster before the set's parent there names this agent", "drop", "cluster-identity", "while the parent cannot be"],
  ["a set that the agent of another cluster writes is left alone", "drop", "cluster-identity", "stops a second agent"],
  ["what another agent has added to the set meanwhile is held, like any member that a search finds", "drop", "cluster-identity", "stops a second agent"],
  ["the former cluster keeps all while the new one lacks some of it", "drop", "cluster-moves", "refuses the objects"],
  ["a Namespace or CRD outlasts the members that a sync has left behind in it", "drop", "cluster-moves", "a Namespace outlasts"],
  ["a set of the same name that another agent writes in this cluster is not ours to give away", "drop", "cluster-moves", "is not taken"],
  ["a step is not done while one of its syncs cannot be made", { value: "[]" }, "cluster-rollouts", "a canary that lacks"],
  ["a tenant deploys only to the clusters that it is given", "drop", "clusters", "a tenant deploys only"],
  ["a release that was rolled back is not promoted", "drop", "promotion", "rolled back or force-pushed away"],
  ["a stage does not go back to an older commit, nor to one that has left its ref", "drop", "promotion", "a window and an approval"],
  ["only time that the earlier stage has watched counts towards a soak", { value: "true" }, "promotion", "ill health starts the soak over"],
  ["a soak starts over when the health breaks", "drop", "promotion", "ill health starts the soak over"],
  ["no more members of a step are under way than `atOnce` allows", { value: "true" }, "steps", "a rollout goes by step"],
]));
