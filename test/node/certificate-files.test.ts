import { expect, test } from "vitest";
import { firstExpiry, parseCertificates, renewalTime } from "../../src/node/certificate-files.ts";

const pem = `-----BEGIN CERTIFICATE-----
MIIBMjCB5aADAgECAhQYWNT6lN6S7k18kIdFH3OO24Tu0TAFBgMrZXAwDzENMAsG
A1UEAwwEdGVzdDAeFw0yNjEyMjUxMTEzNDNaFw0yNzEyMjUxMTEzNDNaMA8xDTAL
BgNVBAMMBHRlc3QwKjAFBgMrZXADIQA114YzojyJKrzoovVPHfG1hjNpLwHERAiz
ygPMrPnE+KNTMFEwHQYDVR0OBBYEFHSJ52gU72+/yA1Q/C5xhWpoqzlUMB8GA1Ud
IwQYMBaAFHSJ52gU72+/yA1Q/C5xhWpoqzlUMA8GA1UdEwEB/wQFMAMBAf8wBQYD
K2VwA0EAVyJzEtGofR+Aq8QKtMe8+57gmeAS+tT6WIuUBkFldBNfocbSV51X5FSV
qoydtKOjj537VEWIuEAaXqN3YskyBA==
-----END CERTIFICATE-----
`;
const expiresAt = Date.parse("2027-12-25T11:13:43Z");
const der = pem.replace(/-----.*-----|\n/g, "");
const day = 86_400_000;

test("certificates get kubeadm's names, and a user's own is left out", () => {
  const output = [
    ...["ca", "etcd/ca", "apiserver", "etcd/peer", "mine"].map((name) => `/etc/kubernetes/pki/${name}.crt der ${der}`),
    `/etc/kubernetes/admin.conf pem ${btoa(pem)}`,
    `/var/lib/kubelet/pki/kubelet-client-current.pem der ${der}`,
  ];
  expect(parseCertificates(output.join("\n"))).toEqual(
    [
      ["ca", "authority"],
      ["etcd-ca", "authority"],
      ["apiserver", "control-plane"],
      ["etcd-peer", "control-plane"],
      ["admin.conf", "control-plane"],
      ["kubelet", "kubelet"],
    ].map(([name, kind]) => ({ name, kind, expiresAt, pem, others: [] })),
  );
});

test("a damaged certificate counts as expired, and a missing kind never expires", () => {
  const certificates = parseCertificates("/etc/kubernetes/pki/apiserver.crt der AAAA");
  expect(firstExpiry(certificates, "control-plane")).toBe(0);
  expect(firstExpiry(certificates, "kubelet")).toBe(Infinity);
});

test("renewal is due when a third of the life is left", () => {
  const certificates = parseCertificates(`/etc/kubernetes/pki/apiserver.crt der ${der}`);
  const standard = { kubernetesVersion: "v1.34.3" };
  expect(renewalTime(certificates, standard)).toBe(expiresAt - (365 * day) / 3);
  expect(renewalTime(certificates, { ...standard, certificateValidityPeriod: "720h0m0s" })).toBe(expiresAt - 10 * day);
});
