import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { startProcess } from "../../src/clients/host/this-machine.ts";
import { MajorityLock } from "../../src/engine/hosts/locks.ts";
import { nodePaths } from "../../src/node/paths.ts";
import { temporaryFolder } from "../temporary-folder.ts";

/** Three control planes, which are reached through the one that is named. */
const behind = (wayIn) =>
  ["a", "b", "c"].map((name) => ({
    name,
    address: name === wayIn ? `public-${name}` : name,
    state: "running",
    providerID: `openstack:///${name}`,
    ssh: name === wayIn ? {} : { jumpHost: { address: `public-${wayIn}` } },
  }));

/** Each machine's lock is a real one, in a file of its own. */
function operator() {
  const folder = temporaryFolder();
  const [stops, connections] = [[], new Map()];
  const hostOf = ({ name }) => ({
    label: name,
    async start(argv) {
      const command = startProcess(argv.map((word) => (word === nodePaths.operatorLock ? join(folder, name) : word)));
      connections.set(name, command);
      return command;
    },
  });
  const lock = new MajorityLock({ host: async ({ machine }) => hostOf(machine), stop: (error) => stops.push(error) });
  onTestFinished(() => lock.release());
  return {
    lock,
    stops,
    hold: async (machines) => {
      await lock.acquire(machines);
      lock.require({ controlPlanes: machines.map((machine) => ({ name: machine.name, machine })) });
    },
    cut: async (...names) => {
      for (const name of names) {
        connections.get(name).stop();
        await connections.get(name).exited;
      }
      await nextTurn();
    },
  };
}

test("a run goes on with two locks of three, and stops with one", async () => {
  const { hold, cut, stops } = operator();
  await hold(behind("a"));
  await cut("b");
  expect(stops).toEqual([]);
  await cut("c");
  expect(stops).toMatchObject([{ message: "the connection to c was lost, and with it the cluster's lock" }]);
});

test("a reboot of the jump host takes every lock, and the run takes them again", async () => {
  const [{ lock, hold, cut, stops }, machines] = [operator(), behind("a")];
  await hold(machines);
  lock.expectLoss(machines[0]);
  await cut("a", "b", "c");
  expect(stops).toEqual([]);
  await hold(machines);
  await cut("b", "c");
  expect(stops).toHaveLength(1);
});

test("a reboot of another control plane excuses the loss of its lock alone", async () => {
  const [{ lock, hold, cut, stops }, machines] = [operator(), behind("a")];
  await hold(machines);
  lock.expectLoss(machines[1]);
  await cut("b", "c");
  expect(stops).toHaveLength(1);
});

test("when the way in moves, the locks are taken by the new way", async () => {
  const { hold, cut, stops } = operator();
  await hold(behind("a"));
  await hold(behind("b"));
  expect(stops).toEqual([]);
  await cut("a", "c");
  expect(stops).toHaveLength(1);
});
