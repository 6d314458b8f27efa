import { join } from "../resolve.ts";
import type { Output, StandIn } from "../tool.ts";
import type { StandInOutput } from "./stand-in.ts";
import type { Printed } from "./steady.ts";

const IN_CRDS = /^[^/]+(\/charts\/[^/]+)*\/crds\//;

/** Names each template as a file under `folder`. */
export function outputsOf(printed: Printed, folder: string, standIn?: StandInOutput | null): Output[] {
  const words = new Set(standIn?.words);
  const standInOf = (path: string, bytes: Uint8Array): StandIn | undefined => {
    if (!standIn) return undefined;
    const { changes, retry } = standIn;
    const changed = changes?.[path];
    return { bytes: changes && (changed === undefined ? bytes : Buffer.from(changed)), words, retry };
  };
  return Object.entries(printed).flatMap(([path, text]) => {
    const file = join(folder, path.slice(path.indexOf("/") + 1));
    const bytes = Buffer.from(text);
    const chartPart = join(folder, IN_CRDS.test(path) ? "crds" : "templates");
    return /^(?!---$)[ \t]*[^#\s]/m.test(text) ? [{ file, bytes, chartPart, standIn: standInOf(path, bytes) }] : [];
  });
}
