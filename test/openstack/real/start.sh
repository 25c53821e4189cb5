#!/usr/bin/env bash
# Starts Keystone, Placement, Glance, Neutron, Nova, Cinder and Octavia on loopback,
# with empty databases and the user admin.
set -euo pipefail
mkdir -p /logs /run/mysqld /var/lock/openstack /var/lib/glance/images /var/lib/nova/instances /var/lib/cinder
chmod 1777 /dev/shm /tmp /run/mysqld
echo "127.0.0.1 localhost openstack" >/etc/hosts

start() { "$@" &>>"/logs/$1" </dev/null & }
# Debian keeps these programs' launchers in the packages that would bring a web server or a hypervisor.
module() {
  python3 -c "import sys; sys.argv[0] = '$1-$2'; from $1.cmd.$2 import main; main()" "${@:3}" &>>"/logs/$1-$2" </dev/null &
}
step() { "$@" &>>/logs/setup || { echo "failed: $*" >&2 && return 1; }; }
await() {
  for _ in {1..240}; do if "$@" &>/dev/null; then return; else sleep 0.5; fi; done
  echo "gave up waiting for: $*" >&2 && return 1
}

bash /configure.sh
start mariadbd --user=mysql --bind-address=127.0.0.1 --innodb-use-native-aio=0
PATH=/usr/lib/rabbitmq/bin:$PATH start rabbitmq-server
await mariadb -e "select 1"
for name in keystone placement glance neutron nova nova_api nova_cell0 cinder octavia; do
  mariadb -e "create database $name character set utf8"
done
mariadb -e "grant all on *.* to stack@localhost identified by 'stack'"

(
  step nova-manage api_db sync
  step nova-manage cell_v2 map_cell0
  step nova-manage cell_v2 create_cell --name one
  step nova-manage db sync
  step placement-manage db sync
  step glance-manage db_sync
  step cinder-manage db sync
) &
others=$!
step keystone-manage db_sync
for keys in fernet credential; do step keystone-manage ${keys}_setup --keystone-user root --keystone-group root; done
step keystone-manage bootstrap --bootstrap-password admin --bootstrap-region-id one \
  --bootstrap-{public,internal,admin}-url=http://127.0.0.1:5000/v3
start keystone-wsgi-public --host 127.0.0.1 --port 5000
step neutron-db-manage --config-file /etc/neutron/neutron.conf upgrade heads
# Ports bind to a host that has an agent on record. None runs, so no packet moves.
for host in a b; do
  mariadb neutron -e "insert into agents (id, agent_type, \`binary\`, topic, host, created_at, started_at, heartbeat_timestamp, configurations)
    values (uuid(), 'Open vSwitch agent', 'none', 'none', '$host', now(), now(), now(), '{\"bridge_mappings\": {}}')"
done
step octavia-db-manage --config-file /etc/octavia/octavia.conf upgrade head
wait $others

start placement-api --host 127.0.0.1 --port 8778
module glance api
start neutron-server --config-file /etc/neutron/neutron.conf
for program in api conductor scheduler; do module nova $program; done
for program in api scheduler; do module cinder $program; done
PYTHONPATH=/drivers module cinder volume
start octavia-api
start python3 /drivers/balancers.py --config-file /etc/octavia/octavia.conf
for port in 5000 8778 9292 9696 8774 8776 9876; do await curl -s http://127.0.0.1:$port; done
for host in a b; do module nova compute --config-file=/etc/nova/{nova,$host}.conf; done
await bash -c 'mariadb -N placement -e "select count(distinct resource_provider_id) from inventories" | grep 2'
step nova-manage cell_v2 discover_hosts
