import { commandFor } from "../steer/advice.ts";
import { viewNamed } from "../steer/exchange.ts";
import { canAsk, consents } from "./consent.ts";
import { withSteering, type SteeringFlags } from "./steering.ts";
import { print, terminalWidth } from "./terminal.ts";
import { heldPrunes } from "./views/detail.ts";

export async function approve(name: string, flags: SteeringFlags): Promise<void> {
  await withSteering(flags, { names: [name] }, async ({ board, ask }) => {
    const { report } = viewNamed(board, name);
    print(heldPrunes(report, terminalWidth()));
    // Guard: without --id or --yes, an approval takes a person's answer.
    if (report.heldId !== undefined && flags.id === undefined && !flags.yes) {
      const command = commandFor(["approve", name, "--id", report.heldId], { ...flags, namespace: board.namespace });
      if (!canAsk())
        throw new Error(
          `Nothing was approved: with no terminal, that takes --id or --yes. For exactly these, run: ${command}`,
        );
      if (!(await consents("Delete these?"))) throw new Error("Nothing was approved.");
    }
    const [answer] = await ask([name], { action: "approve", heldId: flags.id ?? report.heldId });
    if (answer?.outcome === "failed") print(heldPrunes(answer.view.report, terminalWidth()));
  });
}
