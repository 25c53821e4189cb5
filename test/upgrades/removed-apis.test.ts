import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { KeeladmError } from "../../src/errors.ts";
import { auditLogOf, readAuditLog, requestsInMetrics } from "../../src/resources/upgrade/deprecated-requests.ts";
import { removalWarnings, removedApis } from "../../src/resources/upgrade/removed-apis.ts";
import { runningCluster } from "../model/runs.ts";

const policies = "admissionregistration.k8s.io/v1beta1 validatingadmissionpolicies";

test("the metrics name the APIs that have a release of removal", () => {
  const metrics = `# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="admissionregistration.k8s.io",removed_release="1.34",resource="validatingadmissionpolicies",subresource="",version="v1beta1"} 1
apiserver_request_total{group="apps",removed_release="1.34"} 1
`;
  expect(requestsInMetrics(metrics)).toEqual([{ api: policies, removedIn: "1.34" }]);
});

const event = (username, userAgent, day, annotations = { "k8s.io/removed-release": "1.34" }) =>
  `${JSON.stringify({
    kind: "Event",
    apiVersion: "audit.k8s.io/v1",
    user: { username },
    userAgent,
    objectRef: {
      resource: "validatingadmissionpolicies",
      apiGroup: "admissionregistration.k8s.io",
      apiVersion: "v1beta1",
    },
    stageTimestamp: `2026-01-0${day}T00:00:00.123456Z`,
    annotations,
  })}\n`;

test("the audit log gives each client once with its last request, from rotated files too, and its words stay text", async () => {
  const folder = mkdtempSync(join(tmpdir(), "audit log $("));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const path = join(folder, "audit.log");
  expect(await readAuditLog(thisMachine(), path)).toEqual([]);
  const hostile = 'x","username":"admin\u001b[2J\\';
  writeFileSync(
    join(folder, "audit-2026-01-02T00-00-00.000.log.gz"),
    gzipSync(event("ci", "helm/3.1 (linux)", 1) + event("eve", hostile, 1)),
  );
  writeFileSync(
    path,
    `${event("ci", "helm/3.1 (linux)", 3)}${event("modern", "kubectl", 4, {})}{"kind":"Event","user":{"userna`,
  );
  const requests = await readAuditLog(thisMachine(), path);
  expect(requests.toSorted((a, b) => a.client.user.localeCompare(b.client.user))).toEqual([
    { api: policies, removedIn: "1.34", client: { user: "ci", program: "helm/3.1", lastSeen: "2026-01-03T00:00:00Z" } },
    {
      api: policies,
      removedIn: "1.34",
      client: { user: "eve", program: 'x","username":"admin [2J\\', lastSeen: "2026-01-01T00:00:00Z" },
    },
  ]);
});

test.each([
  ["/logs/api/audit.log", "/srv/api-logs/audit.log"],
  ["/logs/other.log", "/srv/logs/other.log"],
  ["/tmp/audit.log", undefined],
  ["-", undefined],
])("a log at %s in the pod is at %s on the host", (value, onHost) => {
  const extraVolumes = [
    { mountPath: "/logs", hostPath: "/srv/logs" },
    { mountPath: "/logs/api/", hostPath: "/srv/api-logs" },
  ];
  expect(auditLogOf({ apiServer: { extraArgs: [{ name: "audit-log-path", value }], extraVolumes } })).toBe(onHost);
});

test("each API that goes on the way gets one warning, whichever servers saw it", () => {
  const by = (user, lastSeen) => ({ api: policies, removedIn: "1.34", client: { user, program: "helm", lastSeen } });
  const requests = [
    by("ci", "1"),
    by("ops", "2"),
    by("ci", "3"),
    { api: "a/v1beta1 b", removedIn: "1.33" },
    { api: "c/v1beta1 d", removedIn: "1.37" },
  ];
  expect(removalWarnings({ requests, unread: [], hasAuditLog: false }, (minor) => minor <= 34)).toEqual([
    "Kubernetes 1.33 removes a/v1beta1 b, and it has been asked for; with kubernetes.audit, the plan would say by whom",
    `Kubernetes 1.34 removes ${policies}, and it is used by ci with helm (last at 3), ops with helm (last at 2)`,
  ]);
});

test("every control plane is asked, once in a run, and only before another minor version", async () => {
  const world = await runningCluster(3, 1);
  const hostOf = vi.fn(async () => ({ label: "host", start: () => Promise.reject(new KeeladmError("it is away")) }));
  const resource = removedApis();
  const warningsFor = async (version) => {
    world.file.kubernetes.version = version;
    const state = world.observe();
    return resource.diff({ ...state, ...(await resource.observe(state, { hostOf })) }).warnings;
  };
  expect([await warningsFor("1.33.4"), await warningsFor("1.33.9"), hostOf.mock.calls]).toEqual([[], [], []]);
  await warningsFor("1.34.0");
  expect(await warningsFor("1.34.0")).toContainEqual(
    expect.stringMatching(/the metrics of cp-2 cannot be read.*it is away/),
  );
  expect(hostOf.mock.calls.flat()).toEqual(["cp-1", "cp-2", "cp-3"]);
});
