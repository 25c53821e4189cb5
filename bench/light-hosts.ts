import { Lab } from "../test/e2e/support/lab.ts";

/** Each is an sshd with its own network, host name and machine id, inside one local host. */
const addLightHosts = (first, last) => `
ip link show light &>/dev/null || { ip link add light up type bridge; ip address add 10.99.0.254/24 dev light; }
for n in {${first}..${last}}; do
  ip netns add h$n
  ip link add v$n up master light type veth peer name eth0 netns h$n
  printf '%032x\\n' $n >/run/id$n
  ip -n h$n -batch - <<<"link set eth0 up"$'\\n'"address add 10.99.0.$n/24 dev eth0"$'\\n'"route add default via 10.99.0.254"
  ip netns exec h$n unshare --uts sh -ec "hostname h$n; mount --bind /run/id$n /etc/machine-id; /usr/sbin/sshd -o PidFile=none -o UsePAM=no"
done`;

/**
 * `work` gets a lab whose one host is a jump host with sshd's default limits, and a function that makes the lab's file
 * list so many hosts behind it. That returns their addresses.
 */
export async function withLightHosts(work) {
  const lab = new Lab("bench");
  try {
    await lab.boot("jump");
    // It runs the processes of all the hosts.
    await lab.sh(
      "jump",
      "for unit in ssh.service user-0.slice; do systemctl set-property --runtime $unit TasksMax=infinity; done",
    );
    const { identityFile } = lab;
    const jumpHost = { address: `root@${lab.address("jump")}`, identityFile };
    const ssh = { user: "root", identityFile, knownHostsFile: "./known_hosts", configFile: "/dev/null", jumpHost };
    let made = 0;
    return await work(lab, async (count) => {
      await lab.sh("jump", addLightHosts(made + 1, count));
      made = count;
      const morePools = [{ name: "worker", role: "worker", hosts: [`10.99.0.4-10.99.0.${count}`] }];
      lab.write({ controlPlanes: [], control: { hosts: ["10.99.0.1-10.99.0.3"] }, morePools, spec: { ssh } });
      return Array.from({ length: count }, (_, index) => `10.99.0.${index + 1}`);
    });
  } finally {
    await lab.close();
  }
}
