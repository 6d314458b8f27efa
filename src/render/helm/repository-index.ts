import { escapeRegExp } from "es-toolkit";
import { listAt, type Json } from "../../model/json.ts";
import { documentsIfYaml, documentsIn } from "../reader.ts";

/** One chart's key and the lines under it, in an index that is written in block style. */
function sectionOf(index: string, name: string): string | undefined {
  const entries = /^entries:\r?\n( +)(?=\S)/m.exec(index);
  if (!entries) return undefined;
  const [, indent = ""] = entries;
  const rest = index.slice(entries.index);
  const start = rest.search(new RegExp(`^${indent}(["']?)${escapeRegExp(name)}\\1:\\r?$`, "m"));
  if (start === -1) return undefined;
  const section = rest.slice(start);
  const end = section.search(new RegExp(`\\n {0,${indent.length}}[^\\s#-]`));
  return end === -1 ? section : section.slice(0, end + 1);
}

/**
 * The versions of a chart in a repository's index, which lists every version of every chart, often in tens of megabytes.
 * Undefined if the chart's own lines cannot be read by themselves: in JSON, or with an alias to another chart's.
 */
export async function entriesAlone(index: string, name: string): Promise<readonly Json[] | undefined> {
  const [section] = await documentsIfYaml(sectionOf(index, name) ?? "");
  return section ? listAt(section, name) : undefined;
}

/** The same, from the whole index if need be. */
export async function entriesOf(index: string, name: string): Promise<readonly Json[]> {
  if (!index.includes(name)) return [];
  return (await entriesAlone(index, name)) ?? listAt((await documentsIn(index, "index.yaml"))[0], "entries", name);
}
