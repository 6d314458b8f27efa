import { join, posix } from "node:path";
import { fileURLToPath } from "node:url";
import { escapeRegExp, flatMapAsync, once } from "es-toolkit";
import { shortDigest } from "../../model/digest.ts";
import type { SyncError } from "../../model/errors.ts";
import { isObject, listAt, objectAt, textAt, valueAt } from "../../model/json.ts";
import type { Skipped } from "../../model/manifest.ts";
import { LOCAL_CONFIG } from "../../objects/markers.ts";
import type { Sources } from "../../source/source.ts";
import type { ListingTool } from "../builds.ts";
import { asLocalConfig } from "../files/manifests.ts";
import { textOf } from "../files/parse-file.ts";
import type { RepoEntry } from "../files/resolve.ts";
import type { FileListing } from "../files/walk.ts";
import { notInstalled, runProgram, type Invocation } from "../programs/program.ts";
import { Selection } from "../programs/selection.ts";
import { withStandIn, type Outputs } from "../programs/twice.ts";
import { withWorkspace, type Workspace } from "../programs/workspace.ts";
import { assignedValues, decodedData, leavesOf } from "../sops/secrets.ts";
import { MAY_HAVE_SECRET } from "../stand-in-run.ts";
import type { ToolContext } from "../tool.ts";
import { toYaml } from "../yaml/print.ts";
import { documentsIfYaml, documentsIn, splitDocuments } from "../yaml/reader.ts";
import { unfilledInCharts, withChartText, withChartVariables } from "./chart-variables.ts";
import { byFile, fromGenerated, GENERATED, surveyContents, writeResources, type Generated } from "./generated.ts";
import type { Fetched } from "./mirrored.ts";
import { hasOverrides, withOverrides } from "./overrides.ts";
import type { KustomizeSettings } from "./settings.ts";
import { Survey } from "./survey.ts";

/** What the build makes of helm-command.ts, beside the command. */
const HELM_COMMAND = fileURLToPath(new URL("helm-command.js", import.meta.url));

/** What is built: a kustomization of the repository, or one that is generated. */
interface Plan {
  /** The kustomization file, or the path that has none. */
  readonly subject: string;
  readonly folder: RepoEntry;
  readonly survey: Survey;
  /** With `components` as the kustomization is to name them. */
  readonly overrides: KustomizeSettings;
  readonly generated?: Generated;
  /** It is then written anew, with the empty lists that kustomize takes for content. */
  readonly isBare?: boolean;
}

/** With `mayBeEmpty`, a kustomization that has nothing in it gives no objects, as under Flux, and no error. */
export function kustomize(settings: KustomizeSettings, around: Sources, mayBeEmpty: boolean): ListingTool {
  return async (folder, context, contents) => {
    const survey = new Survey(settings, context);
    const plan = contents
      ? await planGenerated(folder, contents, survey, settings, context)
      : await planOwn(folder, survey, { settings, mayBeEmpty }, context);
    if ("why" in plan)
      return { selection: new Selection(context.snapshot), digest: plan.file, run: async () => [plan] };
    const run = async (given: ToolContext): Promise<Outputs> => {
      const forbidsGit = settings.remoteBases === "network";
      const isRerouted =
        survey.usesNetwork && (forbidsGit || (around.agentOnly.mirrors ?? around.agentOnly.credentialHelpers));
      const ahead = isRerouted
        ? await (await import("./mirrored.ts")).fetchAhead(survey, around, given, forbidsGit)
        : undefined;
      return withWorkspace(given, (it) => build(it, plan, given, ahead));
    };
    const ofCharts = survey.usesHelm && [context.variables?.version, context.isUpgrading];
    const digest = shortDigest(JSON.stringify([plan.generated, ofCharts, plan.overrides.components]), 32);
    // A remote base may have a chart too.
    const sharedBy = ["kustomize", (survey.usesHelm || survey.usesNetwork) && context.variables?.id];
    return { selection: survey.selection, digest, sharedBy, run: () => withStandIn(survey.selection, context, run) };
  };
}

async function planOwn(
  folder: RepoEntry,
  survey: Survey,
  { settings, mayBeEmpty }: { readonly settings: KustomizeSettings; readonly mayBeEmpty: boolean },
  { isRoot }: ToolContext,
): Promise<Plan | Skipped> {
  const root = await survey.visit(folder);
  // It is not built by itself, so it must not claim the bases and files that it names.
  if (textAt(root.body, "kind") === "Component" && !isRoot) return { file: root.file.path, why: "not an object" };
  const place = (path: string): string => posix.relative(`/${folder.path}`, `/${path}`) || ".";
  const components = await survey.components(folder, settings.components ?? [], place);
  const isBare = mayBeEmpty && listAt(root.body, "resources").length === 0;
  return { subject: root.file.path, folder, survey, overrides: { ...settings, components }, isBare };
}

async function planGenerated(
  start: RepoEntry,
  contents: FileListing,
  survey: Survey,
  settings: KustomizeSettings,
  context: ToolContext,
): Promise<Plan> {
  const folder = start.type === "file" ? (start.parent ?? start) : start;
  const components = await survey.components(folder, settings.components ?? [], fromGenerated);
  const generated = await surveyContents(contents, survey, context);
  return { subject: start.path || ".", folder, survey, overrides: { ...settings, components }, generated };
}

async function build(workspace: Workspace, plan: Plan, context: ToolContext, ahead?: Fetched): Promise<Outputs> {
  const { subject, survey, generated } = plan;
  const start = generated ? GENERATED : posix.join("repo", plan.folder.path);
  const components = plan.overrides.components?.map((it) => ahead?.bases.entryFor(it, start) ?? it);
  const overrides = { ...plan.overrides, components };
  const written = new Map<string, Uint8Array>();
  await survey.selection.writeTo(workspace.repo, async (stored, { path }) => {
    let bytes = await withChartVariables(await context.decrypt(stored, path), path, survey, context);
    if (!generated && path === subject && (hasOverrides(overrides) || plan.isBare)) {
      // Not what the survey has read, which has the real values even in a run with stand-ins.
      const [body] = await documentsIn(textOf(bytes, path), path);
      bytes = Buffer.from(toYaml([withOverrides(objectAt(body), overrides)]));
    }
    written.set(path, bytes);
    return ahead?.bases.rewrite(bytes, `repo/${path}`) ?? bytes;
  });
  const omissions: Skipped[] = [];
  if (generated) {
    const { resources, skipped } = await writeResources(generated, written, workspace, context);
    await workspace.write(`${GENERATED}/kustomization.yaml`, toYaml([withOverrides({ resources }, overrides)]));
    omissions.push(...generated.skipped, ...skipped);
  }
  // kustomize quotes whole objects in its errors.
  const findSecrets = (): Promise<string[]> => secretsInGit(written, survey);
  const call = invocation(workspace, plan, context, ahead);
  const env = { ...call.env, ...(await ahead?.install(workspace)) };
  const marked = await runProgram(workspace, { ...call, env, findSecrets }, context);
  omissions.push(...(await unfilledInCharts(marked, subject, context)));
  const printed = await withChartText(marked);
  const printedText = once(() => asText(printed));
  for (const file of survey.resourceFiles) {
    const text = asText(written.get(file));
    if (!/^(?!---)[ \t]*[^#\s]/m.test(text)) omissions.push({ file, why: "empty resource" });
    for (const why of await leftOutOf(text, printedText)) omissions.push({ file, why });
    await context.pause();
  }
  const output = `${subject} (output)`;
  if (generated) return [...byFile(printedText(), generated, output), ...omissions];
  return [...(printed.length > 0 ? [{ file: output, bytes: printed }] : []), ...omissions];
}

function asText(bytes: Uint8Array | undefined): string {
  return new TextDecoder().decode(bytes);
}

async function secretsInGit(written: ReadonlyMap<string, Uint8Array>, survey: Survey): Promise<string[]> {
  const inputs = [...survey.literals, ...Array.from(survey.secretFiles, (path) => asText(written.get(path)))];
  const texts = [...Array.from(written.values(), asText), ...survey.inlinePatches];
  const suspects = texts.filter((text) => MAY_HAVE_SECRET.test(text));
  const declared = (await flatMapAsync(suspects, documentsIfYaml, { concurrency: 1 }))
    .flatMap((document) => [document, ...listAt(document, "items")])
    .filter((document) => textAt(document, "kind") === "Secret")
    .flatMap((it) => [...leavesOf(valueAt(it, "data")), ...leavesOf(valueAt(it, "stringData")), ...decodedData(it)]);
  return [...declared, ...inputs, ...inputs.flatMap(assignedValues)];
}

function invocation(
  { root, repo }: Workspace,
  { subject, folder, survey, generated }: Plan,
  { variables }: ToolContext,
  ahead: Fetched | undefined,
): Invocation {
  // The survey has kept every path that it saw inside the repository. For the others only kustomize can.
  const surveys = [survey, ...(ahead?.bases.surveys.values() ?? [])];
  const restrictor =
    surveys.some((it) => it.reachesOut) && !surveys.some((it) => it.isOpaque)
      ? "LoadRestrictionsNone"
      : "LoadRestrictionsRootOnly";
  const explain = (stderr: string): SyncError | undefined => {
    const missing = /exec: "(helm|git)": executable file not found/.exec(stderr)?.[1];
    if (missing === "helm" || missing === "git") return notInstalled(missing, subject);
    return survey.selection.explain(stderr);
  };
  const helmFlags = surveys.some((it) => it.usesHelm) ? ["--enable-helm", `--helm-command=${HELM_COMMAND}`] : [];
  return {
    program: "kustomize",
    args: ["build", "--load-restrictor", restrictor, ...helmFlags, "."],
    cwd: generated ? join(root, GENERATED) : join(repo, folder.path),
    subject,
    network: survey.usesNetwork,
    env: {
      GIT_ALLOW_PROTOCOL: survey.usesNetwork ? "http:https:ssh" : "none",
      GIT_TERMINAL_PROMPT: "0",
      HELM_PLUGINS: join(root, "no-plugins"),
      SETPOINT_NODE: process.execPath,
      ...(variables && { SETPOINT_MARKS_CHART_TEXT: "1" }),
    },
    explain,
  };
}

/**
 * The objects of a resource file that kustomize has left out, which it does not tell. A patch may take the annotation
 * off, and a prefix change the name, so none is given that the output could hold.
 */
async function leftOutOf(resource: string, output: () => string): Promise<Skipped["why"][]> {
  if (!resource.includes(LOCAL_CONFIG)) return [];
  const objects = (await documentsIfYaml(resource)).flatMap((it) => [it, ...listAt(it, "items")]).filter(isObject);
  const printed = splitDocuments(output());
  return objects.flatMap((object) => {
    const why = asLocalConfig(object);
    if (!why) return [];
    const kind = `\nkind: ${textAt(object, "kind")}\n`;
    const name = new RegExp(`^ {2}name: .*${escapeRegExp(textAt(object, "metadata", "name") ?? "")}`, "m");
    return printed.some((it) => it.includes(kind) && name.test(it)) ? [] : [why];
  });
}
