import { expect, test } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";

const MIB = 1024 * 1024;
const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
const aliases = Array.from({ length: 40 }, (_, n) => `l${n + 1}: &l${n + 1} [*l${n}, *l${n}]`);

const PAST_A_LIMIT = {
  "a huge manifest": [() => ({ "a.yaml": Buffer.alloc(33 * MIB, "# filler\n") }), /a\.yaml.*32 MiB/],
  "a huge file that packs small": [() => ({ "a.yaml": Buffer.alloc(129 * MIB) }), /128 MiB/],
  "deep nesting": [() => ({ "a.yaml": `${head}data: ${"[".repeat(100_000)}` }), /a\.yaml.*200/],
  "an alias bomb": [() => ({ "a.yaml": [`${head}l0: &l0 x`, ...aliases].join("\n") }), /a\.yaml.*alias/i],
  "too many objects": [
    () => ({
      "a.json": JSON.stringify({
        apiVersion: "v1",
        kind: "List",
        items: Array.from({ length: 60_001 }, (_, n) => configMap(`c${n}`)),
      }),
    }),
    /60,?000/,
  ],
};

test.for(Object.keys(PAST_A_LIMIT))("refuses %s by name, within a small heap", async (what, { repo, setpoint }) => {
  const [files, message] = PAST_A_LIMIT[what];
  await repo.commit(files());
  setpoint.env.NODE_OPTIONS = "--max-old-space-size=200";
  expect((await setpoint.sync()).code).toBe(1);
  expect(await setpoint.status()).toMatchObject({ reason: "LimitExceeded", message: expect.stringMatching(message) });
});
