import { noop } from "es-toolkit";
import { Access } from "../tree/access.ts";
import { SettingsFinder, type FinderParts } from "../ui/settings-finder.ts";
import { findSettings } from "./diff-settings.ts";
import { optionalSettings, repositoriesOf, settingsOf, withDeclared, type Flags } from "./flags.ts";

type Backend = Pick<FinderParts, "board" | "cluster" | "kubeconfig" | "settings"> & { readonly finder: SettingsFinder };

/** Runs `work` with the means to find each sync's settings: in the flags or, with none given, in the cluster. */
export async function withFinder(
  flags: Flags,
  place: Pick<Backend, "board" | "cluster">,
  signal: AbortSignal,
  work: (backend: Backend) => Promise<void>,
): Promise<void> {
  const viewer = { ...place, kubeconfig: flags.kubeconfig, settings: await optionalSettings(flags) };
  const access = new Access(flags, (it) => repositoriesOf(flags, it), signal);
  const finder = new SettingsFinder({ ...viewer, access, ...readersOf(flags, access) });
  await work({ ...viewer, finder }).finally(() => access.close());
}

function readersOf(flags: Flags, access: Access): Pick<FinderParts, "readNamed" | "readInstalled"> {
  if (flags.config !== undefined || flags.repo !== undefined)
    return { readNamed: () => settingsOf(flags), readInstalled: undefined };
  const asked = { name: undefined, local: undefined, base: undefined, file: undefined, warn: noop };
  return {
    readNamed: async () => withDeclared({ ...(await optionalSettings(flags)), allowDefinitions: true }, flags),
    readInstalled: async () => (await findSettings(flags, asked, access)).written,
  };
}
