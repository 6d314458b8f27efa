import { InvalidArgumentError, Option, type Command } from "commander";

export interface StatusViewFlags {
  readonly cluster?: readonly string[];
  readonly summary?: boolean;
  readonly revisions?: boolean;
}

export function withStatusViews(command: Command): Command {
  return command
    .option("--cluster <names>", "only syncs in these clusters: names or globs, where ! excludes", parseClusters)
    .option("--summary", "one line for each cluster")
    .addOption(new Option("--revisions", "which revision of each app runs where").conflicts("summary"));
}

/** A comma within braces belongs to its glob. */
function parseClusters(text: string, earlier: readonly string[] = []): string[] {
  const globs = text.split(/,(?![^{]*})/);
  if (globs.includes("")) throw new InvalidArgumentError("Give names or globs, such as staging,prod-*.");
  return [...earlier, ...globs];
}
