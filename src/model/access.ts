import type { InputRef } from "./inputs.ts";

/** Where a sync's credentials for Git are kept. It holds none itself. */
export interface Auth {
  readonly from?: InputRef | undefined;
  readonly username?: string | undefined;
  readonly password?: InputRef | undefined;
  readonly token?: InputRef | undefined;
  readonly bearerToken?: InputRef | undefined;
  readonly ca?: InputRef | undefined;
  readonly sshKey?: InputRef | undefined;
  readonly passphrase?: InputRef | undefined;
  readonly knownHosts?: InputRef | undefined;
  readonly githubApp?: GithubApp | undefined;
  /** Set if no password or token may be sent: why, and what to do if the server wants one. */
  readonly withheld?: string | undefined;
}

interface GithubApp {
  readonly appId: string;
  readonly installationId?: string | undefined;
  readonly privateKey: InputRef;
  readonly apiUrl?: string | undefined;
}

export interface Verify {
  readonly keys: readonly InputRef[];
  readonly mode: "commit" | "tag" | "both";
}
