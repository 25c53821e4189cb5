import { isIP } from "node:net";
import * as z from "zod";
import { KeeladmError, UsageError } from "../errors.ts";
import { isDnsName } from "../spec/addresses.ts";
import { quoted } from "../spec/file-error.ts";
import type { MachineLogin, MachineProvider, Providers } from "./custom.ts";

const optionalText = z.string().nullish();

export const machineObjectSchema = z.looseObject({
  kind: z.literal("Machine"),
  metadata: z
    .looseObject({ name: z.unknown().optional(), annotations: z.record(z.string(), z.unknown()).nullish() })
    .nullish(),
  spec: z
    .looseObject({
      providerSpec: z.looseObject({ value: z.looseObject({ sshUserName: optionalText }).nullish() }).nullish(),
    })
    .nullish(),
  status: z
    .looseObject({ addresses: z.array(z.looseObject({ type: optionalText, address: optionalText })).nullish() })
    .nullish(),
});

type MachineObject = z.output<typeof machineObjectSchema>;

export interface MachineObjectOptions {
  /** The name of the provider that made the Machine. The default is `openstack`. */
  readonly provider?: string | undefined;
  readonly providers?: Providers | undefined;
}

const builtIn: Readonly<Record<string, Pick<MachineProvider, "readMachine">>> = {
  openstack: {
    readMachine({ metadata, spec }: Partial<MachineObject>) {
      const address = metadata?.annotations?.["openstack-ip-address"];
      return {
        address: typeof address === "string" ? address.trim() : undefined,
        user: spec?.providerSpec?.value?.sshUserName ?? undefined,
      };
    },
  },
};

/** From outside a cloud, the external ones are the likelier to answer. */
const addressTypes = ["ExternalIP", "InternalIP", "ExternalDNS", "InternalDNS", "Hostname"];

export function loginTo(
  object: unknown,
  { provider = "openstack", providers }: MachineObjectOptions,
): MachineLogin & { address: string } {
  const known = new Map(Object.entries({ ...builtIn, ...providers }));
  if (!known.has(provider))
    throw new UsageError(`no provider is registered as ${quoted(provider)}; there is ${[...known.keys()].join(", ")}`);
  const { data: machine, error } = machineObjectSchema.safeParse(object);
  if (!machine) throw new UsageError(`this is not a Machine: check its ${error.issues[0]?.path.join(".") || "layout"}`);
  const own = known.get(provider)?.readMachine?.(machine);
  const listed = addressTypes.flatMap(
    (wanted) => machine.status?.addresses?.filter(({ type }) => type === wanted) ?? [],
  );
  const address = own?.address || listed.find((entry) => entry.address)?.address;
  const name = `the Machine ${quoted(machine.metadata?.name ?? "")}`;
  if (!address) throw new KeeladmError(`${name} has no address yet, from its provider or in status.addresses`);
  if (!isIP(address) && !isDnsName(address.toLowerCase()))
    throw new KeeladmError(`${name} has ${quoted(address)} as its address, which is not one`);
  return { address, user: own?.user || undefined };
}
