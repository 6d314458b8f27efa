import { readFileSync } from "node:fs";
import { createSecureContext, type SecureContext, type SecureContextOptions } from "node:tls";
import { attempt, compact } from "es-toolkit";

/**
 * Trusts `ca` beside Node's roots and those in NODE_EXTRA_CA_CERTS. As in Git, Helm and kubectl, a given authority
 * is trusted even if it is an intermediate one.
 */
export function trustingAlso(
  ca: SecureContextOptions["ca"],
  options: Omit<SecureContextOptions, "ca"> = {},
): SecureContext {
  // Node 20 leaves these out of a context that has any of its own. It has warned of a file that cannot be read.
  const { NODE_EXTRA_CA_CERTS: extraFile } = process.env;
  const [, extra] = attempt(() => extraFile && readFileSync(extraFile));
  const given = compact([ca, extra].flat());
  const secure = createSecureContext({ ...options, allowPartialTrustChain: given.length > 0 });
  // The option `ca` would replace the roots, which flags such as --use-openssl-ca choose.
  for (const pem of given) secure.context.addCACert(pem);
  return secure;
}
