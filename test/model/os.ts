import { markOf, openingsFor } from "../../src/resources/os/firewall/openings.ts";
import { chainOf, listsFor } from "../../src/resources/os/firewall/tables.ts";

const noFirewall = { settings: undefined, peers: [], tables: [], firewalld: undefined, hasKubeProxyTable: false };

/** The facts of a server whose operating system needs nothing changed. */
export const plainOs = () => ({
  os: { name: "debian-13", family: "debian" },
  selinuxEnforcing: false,
  kernelSwitchesOff: [],
  swaps: [],
  swapTurnedOff: false,
  networkManagerTakesPodLinks: false,
  firewall: noFirewall,
});

const ufw = (openings?) => {
  const gates = ["input", "forward"].map((hook) => ({ hook, isOpen: openings !== undefined }));
  const table = { firewall: "ufw", name: "filter", family: 4, gates };
  const lists = openings ? listsFor(table, openings) : [];
  const marks = lists.flatMap(([list, rules]) => rules.map((rule) => markOf(list, rule)));
  return { ...table, ownChains: lists.map(([list]) => chainOf(list)), marks };
};

/** ufw as its owner turned it on, or as a flush leaves it. */
export const closedFirewall = ({ settings } = noFirewall) => ({ ...noFirewall, settings, tables: [ufw()] });

const effects = {
  *selinux(host) {
    host.selinuxEnforcing = false;
    yield;
  },
  *kernel(host) {
    host.kernelSwitchesOff = [];
    yield;
  },
  *"swap-off"(host) {
    host.swapTurnedOff = true;
    yield;
    host.swaps = [];
  },
  *"swap-on"(host) {
    host.swaps = ["/swapfile"];
    yield;
    host.swapTurnedOff = false;
  },
  *"network-manager"(host) {
    host.networkManagerTakesPodLinks = false;
    yield;
  },
  *"open-firewall"(host, { settings }) {
    host.firewall = { ...host.firewall, settings };
    yield;
    host.firewall = { ...host.firewall, tables: [ufw(openingsFor(settings))] };
  },
  *"close-firewall"(host) {
    host.firewall = closedFirewall(host.firewall);
    yield;
    host.firewall = closedFirewall();
  },
};

/** What the changes for the operating system do to the model, by kind. */
export const osEffects = {
  *"configure-os"({ host }, { changes }) {
    for (const change of changes) yield* effects[change.kind](host, change);
  },
};
