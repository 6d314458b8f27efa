import { findLeftover } from "../model/leftovers.ts";
import { invalid, OR_EXCLUDE } from "./failures.ts";

export function refuseLeftovers(text: string, file: string): void {
  const found = findLeftover(text);
  if (found) throw invalid({ file, line: found.line }, `${found.problem}, ${OR_EXCLUDE}.`);
}
