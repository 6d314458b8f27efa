import { join } from "node:path";
import { LRUCache } from "lru-cache";
import { shortDigest } from "../../model/digest.ts";
import { parseJson } from "../../model/json.ts";
import type { Snapshot } from "../../model/source.ts";
import { resolve, rootOf, unresolvedError, type RepoEntry } from "../files/resolve.ts";
import { readGiven, type Given } from "../given.ts";
import { ProgramError, runProgram } from "../programs/program.ts";
import { withStandIn, type Outputs, type Run } from "../programs/twice.ts";
import { withWorkspace, type Workspace } from "../programs/workspace.ts";
import type { Tool, ToolContext } from "../tool.ts";
import { toYaml } from "../yaml/print.ts";
import { importsIn } from "./imports.ts";
import { objectsIn } from "./objects.ts";
import { sourceOf, type JsonnetSettings } from "./settings.ts";
import { asCode, fileAt, JsonnetSources, linked, type ImportCache, type Links } from "./sources.ts";

export interface JsonnetUser {
  readonly path: string;
  readonly jsonnet?: JsonnetSettings | undefined;
}

interface Variable extends Given {
  readonly kind: "tla" | "ext";
  readonly name: string;
  /** Set if it is code. */
  readonly links: Links | undefined;
}

const KINDS = [
  ["tla", "tlas"],
  ["ext", "extVars"],
] as const;
const REMEMBERED_IMPORTS = 50_000;

/** Evaluates one file. */
export function jsonnetTool({ path, jsonnet: settings = {} }: JsonnetUser): Tool {
  let cache: ImportCache | undefined;
  return async (found, context) => {
    const { snapshot } = context;
    cache ??= new LRUCache({ maxSize: REMEMBERED_IMPORTS, sizeCalculation: ({ length }) => length + 1 });
    const file = context.isRoot ? entry(await fileAt(snapshot, rootOf(snapshot), path), path) : found;
    const home = context.isRoot ? file.parent : await entryAt(snapshot, path, "path");
    const libs = await Promise.all((settings.libs ?? []).map((it) => entryAt(snapshot, it, "jsonnet.libs")));
    const sources = new JsonnetSources([...libs.toReversed(), ...(home ? [home] : [])], cache, context);
    const main = await sources.add(file);
    const variables = await variablesOf(settings, sources, home, context);
    const run: Run = (options, textOf) =>
      withWorkspace(options, async (workspace) => {
        await sources.writeTo(workspace, options);
        const flags = await Promise.all(variables.map((it, at) => flagOf({ ...it, text: textOf(it) }, at, workspace)));
        const args = [...flags.flat(), join(workspace.root, main)];
        const printed = await runProgram(workspace, { program: "jsonnet", args, subject: file.path }, options);
        // `std.thisFile` names the workspace, which differs from run to run.
        return outputsOf(printed.toString().replaceAll(`${workspace.repo}/`, ""), file.path);
      });
    const { selection } = sources;
    const decisive = [sources.digest(), variables.map(({ links, ...it }) => [it, [...(links ?? [])]])];
    return {
      selection,
      digest: shortDigest(JSON.stringify(decisive), 32),
      sharedBy: ["jsonnet"],
      run: () => withStandIn(selection, context, run),
    };
  };
}

function entry(found: Awaited<ReturnType<typeof resolve>>, path: string, setting = "path"): RepoEntry {
  if (typeof found === "string") throw unresolvedError(found, path, `correct \`${setting}\``);
  return found;
}

async function entryAt(snapshot: Snapshot, path: string, setting: string): Promise<RepoEntry> {
  return entry(await resolve(snapshot, rootOf(snapshot), path.replace(/^\/+/, "")), path, setting);
}

async function variablesOf(
  settings: JsonnetSettings,
  sources: JsonnetSources,
  home: RepoEntry | undefined,
  { inputs }: ToolContext,
): Promise<Variable[]> {
  const variables: Variable[] = [];
  for (const [kind, key] of KINDS) {
    for (const [name, written] of Object.entries(settings[key] ?? {})) {
      const { value, isCode } = sourceOf(written);
      const given = await readGiven(value, inputs);
      if (!given) continue;
      const [text, subject] = [isCode ? asCode(given.text) : given.text, `jsonnet.${key}.${name}`];
      const links = isCode ? await sources.follow(importsIn(text, subject), home, subject) : undefined;
      variables.push({ ...given, text, kind, name, links });
    }
  }
  return variables;
}

/** In a file, since any user of the machine can read a program's arguments. */
async function flagOf({ kind, name, text, links }: Variable, at: number, workspace: Workspace): Promise<string[]> {
  const place = `variables/${at}-${name.replaceAll("/", "-")}`;
  const file = await workspace.write(place, links ? linked(text, name, links, workspace) : text);
  return [`--${kind}-${links ? "code" : "str"}-file`, `${name}=${file}`];
}

function outputsOf(printed: string, file: string): Outputs {
  // A key may be made from a secret, as anything that the program says may be.
  const refuse = (keys: readonly string[]): Error => {
    const subject = keys.length > 0 ? `the field ${keys.join(".")}` : "its value";
    const remedy =
      'Give objects, or lists or maps of them. Hide any other field with "::", and name a library .libsonnet';
    return new ProgramError(`${file}: `, `${subject} is no Kubernetes object. ${remedy}.`);
  };
  const value = parseJson(printed);
  if (value === undefined) throw new ProgramError(`${file}: `, "jsonnet has printed no JSON. Check what is on PATH.");
  const objects = objectsIn(value, refuse);
  return [
    objects.length > 0 ? { file: `${file} (output)`, bytes: Buffer.from(toYaml(objects)) } : { file, why: "empty" },
  ];
}
