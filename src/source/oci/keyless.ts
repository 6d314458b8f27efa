import { hash, X509Certificate } from "node:crypto";
import { bundleFromJSON } from "@sigstore/bundle";
import { TrustedRoot } from "@sigstore/protobuf-specs";
import { toSignedEntity, toTrustMaterial, Verifier } from "@sigstore/verify";
import { parseJson, textAt, valueAt, type Json } from "../../model/json.ts";
import { printable } from "../../model/text.ts";
import { matchesWildcard } from "../../model/wildcard.ts";
import type { Signers } from "./signers.ts";

/**
 * Checks the certificate, its time and the logs' receipts against the trust root alone, with no request.
 * Throws if any of that fails, and gives a problem if the signer is not one of the identities.
 */
export function problemWithBundle(
  bundle: Json | undefined,
  signed: Buffer,
  { trustedRoot, identities }: NonNullable<Signers["keyless"]>,
): string | undefined {
  const root = TrustedRoot.fromJSON(parseJson(trustedRoot));
  // A private instance may run without either log. The signature's time must be proved in any case.
  const thresholds = { tlogThreshold: Math.min(root.tlogs.length, 1), ctlogThreshold: Math.min(root.ctlogs.length, 1) };
  const verifier = new Verifier(toTrustMaterial(root), { ...thresholds, timestampThreshold: 1 });
  const entity = toSignedEntity(bundleFromJSON(bundle), signed);
  const { subjectAlternativeName: subject = "", extensions } = verifier.verify(entity).identity ?? {};
  const isTrusted = identities.some((it) => it.issuer === extensions?.issuer && matchesWildcard(it.subject, subject));
  return isTrusted ? undefined : printable(`one is by ${subject} at ${extensions?.issuer}`, 400);
}

/** What cosign 2 keeps in a layer's annotations, as a Sigstore bundle. */
export function bundleOfLayer(signed: Buffer, annotations: Readonly<Record<string, string>>): Json {
  const annotation = (name: string): string => annotations[`dev.sigstore.cosign/${name}`] ?? "";
  const receipt = parseJson(annotation("bundle"));
  const signedTimestamp = textAt(parseJson(annotation("rfc3161timestamp")), "SignedRFC3161Timestamp");
  const rawBytes = new X509Certificate(annotation("certificate")).raw.toString("base64");
  return {
    mediaType: "application/vnd.dev.sigstore.bundle+json;version=0.1",
    verificationMaterial: {
      x509CertificateChain: { certificates: [{ rawBytes }] },
      tlogEntries: receipt ? [logEntryOf(receipt)] : [],
      timestampVerificationData: { rfc3161Timestamps: signedTimestamp ? [{ signedTimestamp }] : [] },
    },
    messageSignature: {
      messageDigest: { algorithm: "SHA2_256", digest: hash("sha256", signed, "base64") },
      signature: annotations["dev.cosignproject.cosign/signature"],
    },
  };
}

function logEntryOf(receipt: Json): Json {
  const entry = valueAt(receipt, "Payload");
  const canonicalizedBody = textAt(entry, "body") ?? "";
  const body = parseJson(Buffer.from(canonicalizedBody, "base64").toString());
  return {
    logIndex: valueAt(entry, "logIndex"),
    logId: { keyId: Buffer.from(textAt(entry, "logID") ?? "", "hex").toString("base64") },
    kindVersion: { kind: textAt(body, "kind"), version: textAt(body, "apiVersion") },
    integratedTime: valueAt(entry, "integratedTime"),
    inclusionPromise: { signedEntryTimestamp: textAt(receipt, "SignedEntryTimestamp") },
    canonicalizedBody,
  };
}
