import { expect, test } from "vitest";
import { recordFor } from "../../src/state/move.ts";
import { emptyRecord } from "../../src/state/record.ts";

const [east, west, north] = ["east", "west", "north"].map((name) => ({ name, id: name }));
const scope = { kinds: ["ConfigMap"], namespaces: ["shop"] };

test.each([
  [[west], ["east"]],
  [[west, north], ["east"]],
  [[west, east], undefined],
  [[west, east, west], ["east"]],
])("the cluster with the members is not forgotten over moves that no pass comes between (%#)", (moves, left) => {
  const record = moves.reduce(recordFor, { ...emptyRecord(), cluster: east, scope });
  expect(record.left).toEqual(left?.map((name) => ({ cluster: { name, id: name }, scope })));
});
