import { askAgent } from "../agent/ask.ts";
import { refusalOf } from "../applyset/marks.ts";
import { core } from "../kube/api.ts";
import { UsageError } from "../model/errors.ts";
import { ANNOTATION, statusName } from "../model/names.ts";
import { setIdOf } from "../plan/hash.ts";
import { reportIn } from "../status/document.ts";
import { headlineOf } from "../status/headline.ts";
import { optionalSettings, type Flags } from "./flags.ts";
import { sayCluster, withOutside } from "./outside.ts";
import { reportLines } from "./results.ts";

export async function approve(name: string, flags: Flags): Promise<void> {
  await withOutside(await optionalSettings(flags), flags, async (outside, signal) => {
    sayCluster(outside);
    const { api } = outside.cluster;
    const address = core("configmaps", outside.settings.namespace, statusName(name));
    const parent = await api.get(address, { signal });
    const refusal = parent && refusalOf(parent, setIdOf(address.namespace, address.name));
    if (refusal) throw refusal;
    const report = reportIn(parent);
    if (!report) throw new UsageError(`There is no sync "${name}" in the namespace ${address.namespace}.`);
    const { heldId } = report;
    if (heldId === undefined) return say([`${name} has no held prunes.`]);
    if (flags.id !== undefined && flags.id !== heldId) {
      return say(
        [
          `The held prunes of ${name} have changed, so nothing was approved. They are now ${heldId}:`,
          ...reportLines({ ...report, errors: [] }),
        ],
        1,
      );
    }
    say([`Approving ${heldId}:`, ...reportLines({ ...report, errors: [] })]);
    const answer = await askAgent(api, address, { [ANNOTATION.approvePrune]: heldId }, signal);
    if (!answer) return say([`No agent is running ${name}. The approval is saved, and takes effect at its next sync.`]);
    if (answer.controls.approval)
      return say([`The approval is saved, but cannot take effect yet: ${headlineOf(answer.report, name).message}`], 1);
    if (answer.report.heldId === undefined) return say(["Pruned.", ...reportLines(answer.report)]);
    return say(["Still held:", ...reportLines(answer.report)], 1);
  });
}

function say(lines: readonly string[], exitCode = 0): void {
  process.stdout.write(`${lines.join("\n")}\n`);
  process.exitCode = exitCode;
}
