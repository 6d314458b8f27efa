import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { chart } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";
import { ageKey, kustomization, replaceProgram } from "../harness/renderers.ts";

const diff = async (setpoint) => (await setpoint.cli("diff", "--config", setpoint.config)).stdout;

test("an encrypted kustomization's values stay hidden under overrides", async ({ repo, setpoint, ns }) => {
  const key = await ageKey();
  setpoint.env.AGE_KEY = key.text;
  setpoint.configure({ sops: { ageKeys: [{ env: "AGE_KEY" }] }, kustomize: { namespace: ns } });
  const own = kustomization({ resources: ["a.yaml"], commonAnnotations: { token: "qz-token" } });
  await repo.commit({
    "kustomization.yaml": await key.encrypt("kustomization.yaml", own, "--encrypted-regex=^token$"),
    "a.yaml": configMap("a", { size: "big" }),
  });
  expect(await diff(setpoint)).toMatch(/token: "\[hidden]"[^]*size: big/);
});

test("what is not encrypted in a file that a generator copies shows", async ({ repo, setpoint }) => {
  const key = await ageKey();
  setpoint.env.AGE_KEY = key.text;
  setpoint.configure({ sops: { ageKeys: [{ env: "AGE_KEY" }] } });
  const config = { db: { hosts: ["db.example"], password: "qz-word" } };
  await repo.commit({
    "kustomization.yaml": kustomization({ configMapGenerator: [{ name: "a", files: ["app.yaml"] }] }),
    "app.yaml": await key.encrypt("app.yaml", config, "--encrypted-regex=^password$"),
  });
  expect(await diff(setpoint)).toMatch(/hosts:\n\+ +- db\.example\n\+ +password: \[hidden]\n/);
});

test.for(["helm", "kustomize"])(
  "a run of %s with stand-ins that was killed is tried again with the next commit",
  async (program, { repo, setpoint }) => {
    const key = await ageKey();
    setpoint.env.AGE_KEY = key.text;
    const helm = program === "helm" ? { valuesFiles: ["in.yaml"] } : undefined;
    setpoint.configure({ path: "web", sops: { ageKeys: [{ env: "AGE_KEY" }] }, helm });
    const trouble = join(setpoint.home, "trouble");
    writeFileSync(trouble, "");
    const hasStandIn = 'grep -rqs "token: rg-uplfo" "$HOME"';
    replaceProgram(setpoint, program, `[ -e '${trouble}' ] && ${hasStandIn} && kill -9 $$; exec ${program} "$@"`);
    const data = { token: "qz-token" };
    const labels = { size: "too big" };
    const files = {
      helm: {
        ...chart("web", { "a.yaml": configMap("a", { token: "{{ .Values.token }}" }, { labels }) }),
        "web/in.yaml": await key.encrypt("in.yaml", data),
      },
      kustomize: {
        "web/kustomization.yaml": kustomization({ resources: ["a.yaml"] }),
        "web/a.yaml": await key.encrypt("a.yaml", configMap("a", data, { labels }), "--encrypted-regex=^data$"),
      },
    };
    await setpoint.start();
    expect((await setpoint.fails(await repo.commit(files[program]))).message).toContain('"[hidden]": a valid label');

    rmSync(trouble);
    await repo.commit({ "README.md": "Hi" });
    await expect.poll(async () => (await setpoint.status()).message).toContain('"too big"');
  },
);
