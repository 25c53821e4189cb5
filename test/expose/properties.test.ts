import fc from "fast-check";
import { expect, test } from "vitest";
import { RefusedError } from "../../src/errors.ts";
import { intersection } from "../../src/resources/exposure/routes/hosts.ts";
import { clusterWith, gateway, gatewayApi, istio, istioObject, passthrough } from "./model.ts";

const settings = { seed: 6, numRuns: 150 };
const names = (most) => fc.array(fc.constantFrom("a", "b", "ab"), { minLength: 1, maxLength: most });
const host = fc.tuple(fc.constantFrom("", "", "*."), names(2)).map(([start, labels]) => start + labels.join("."));

test("two hosts overlap exactly when some name matches both", () => {
  const longer = (tails) => ["a", "b", "ab"].flatMap((label) => tails.map((tail) => `${label}.${tail}`));
  const one = ["a", "b", "ab"];
  const all = [...one, ...longer(one), ...longer(longer(one))];
  const matching = (pattern) =>
    all.filter((name) => new RegExp(`^${pattern.replaceAll(".", "\\.").replace("*", ".+")}$`).test(name));
  fc.assert(
    fc.property(host, host, (a, b) => {
      const shared = matching(a).filter((name) => matching(b).includes(name));
      expect(matching(intersection(a, b) ?? "none")).toEqual(shared);
    }),
    settings,
  );
});

const common = {
  namespace: fc.constantFrom("a", "b"),
  service: fc.constantFrom("api", "other"),
  hosts: fc.array(host, { minLength: 1, maxLength: 2 }),
};
const exposure = fc.oneof(
  fc.record(common).map(gatewayApi),
  fc.record(common).map(istio),
  fc
    .record({
      ...common,
      gatewayNamespace: fc.constantFrom("one", "two"),
      proxyClusterIP: fc.constantFrom("10.0.0.1", "10.0.0.2", "::1"),
      proxyListener: fc.boolean(),
    })
    .map(istio),
);
const command = fc.record({
  verb: fc.constantFrom("expose", "expose", "unexpose"),
  values: exposure,
  cutAfter: fc.option(fc.nat(8), { freq: 2, nil: undefined }),
});

test("whatever is run, cut short and run again: it settles, spares others, and can all be withdrawn", () => {
  const theirs = [gateway("edge/main", [passthrough("tls")]), istioObject("DestinationRule", "b/other", {})];
  const ownerOf = ({ metadata }) => metadata.annotations?.["keeladm/exposes"];
  fc.assert(
    fc.property(fc.array(command, { maxLength: 12, size: "max" }), (commands) => {
      const cluster = clusterWith(...theirs);
      for (const { verb, values, cutAfter } of commands) {
        const owners = [`${values.namespace}/${values.service}`, "shared"];
        const others = () => cluster.objects().filter((object) => !owners.includes(ownerOf(object)));
        const before = others();
        try {
          cluster[verb](values, cutAfter);
        } catch (error) {
          if (error instanceof RefusedError) continue;
          throw error;
        }
        cluster[verb](values);
        expect(cluster[verb](values)).toEqual([]);
        expect(others()).toEqual(before);
      }
      const held = cluster.objects().flatMap((object) => {
        const hosts = object.spec.hostnames ?? object.spec.tls?.[0].match[0].sniHosts ?? [];
        return hosts.map((name) => ({ name, object }));
      });
      const clash = (a, b) => a.object !== b.object && a.object.kind === b.object.kind && intersection(a.name, b.name);
      expect(held.filter((a) => held.some((b) => clash(a, b)))).toEqual([]);

      for (const { values } of commands) cluster.unexpose({ ...values, via: undefined });
      expect(cluster.objects()).toEqual(theirs);
    }),
    settings,
  );
});
