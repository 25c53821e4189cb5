#!/usr/bin/env bash
# Starts Keystone, Placement, Glance, Neutron and Nova on loopback, with empty databases and the user admin.
set -euo pipefail
mkdir -p /logs /run/mysqld /var/lock/openstack /var/lib/glance/images /var/lib/nova/instances
chmod 1777 /dev/shm /tmp /run/mysqld
echo "127.0.0.1 localhost openstack" >/etc/hosts

start() { "$@" &>>"/logs/$1" </dev/null & }
# Debian keeps these programs' launchers in the packages that would bring a web server or a hypervisor.
module() { python3 -c "import sys; sys.argv[0] = '$1-$2'; from $1.cmd.$2 import main; main()" &>>"/logs/$1-$2" </dev/null & }
step() { "$@" &>>/logs/setup || { echo "failed: $*" >&2 && return 1; }; }
await() {
  for _ in {1..120}; do if "$@" &>/dev/null; then return; else sleep 0.5; fi; done
  echo "gave up waiting for: $*" >&2 && return 1
}
database() { echo "connection = mysql+pymysql://stack:stack@127.0.0.1/$1"; }

keystone=http://127.0.0.1:5000/v3
admin="auth_type = password
auth_url = $keystone
username = admin
password = admin
project_name = admin
user_domain_id = default
project_domain_id = default"
shared="transport_url = rabbit://guest:guest@127.0.0.1/
use_stderr = true
[oslo_concurrency]
lock_path = /var/lock/openstack
[keystone_authtoken]
www_authenticate_uri = $keystone
$admin"

cat >/etc/keystone/keystone.conf <<END
[database]
$(database keystone)
[identity]
password_hash_rounds = 4
[cache]
backend = dogpile.cache.memory
END
cat >/etc/placement/placement.conf <<END
[DEFAULT]
$shared
[placement_database]
$(database placement)
END
cat >/etc/glance/glance-api.conf <<END
[DEFAULT]
bind_host = 127.0.0.1
workers = 1
$shared
[database]
$(database glance)
[paste_deploy]
flavor = keystone
[glance_store]
filesystem_store_datadir = /var/lib/glance/images
END
cat >/etc/neutron/neutron.conf <<END
[DEFAULT]
bind_host = 127.0.0.1
core_plugin = ml2
service_plugins = router,port_forwarding
api_workers = 1
rpc_workers = 1
rpc_state_report_workers = 0
agent_down_time = 86400
$shared
[database]
$(database neutron)
[ml2]
type_drivers = local
tenant_network_types = local
mechanism_drivers = openvswitch
extension_drivers = port_security
[nova]
$admin
END
cat >/etc/nova/nova.conf <<END
[DEFAULT]
host = openstack
my_ip = 127.0.0.1
state_path = /var/lib/nova
enabled_apis = osapi_compute
osapi_compute_listen = 127.0.0.1
osapi_compute_workers = 1
compute_driver = fake.FakeDriver
$shared
[database]
$(database nova)
[api_database]
$(database nova_api)
[conductor]
workers = 1
[scheduler]
workers = 1
[vnc]
enabled = false
[spice]
enabled = false
[glance]
endpoint_override = http://127.0.0.1:9292
[neutron]
endpoint_override = http://127.0.0.1:9696
$admin
[placement]
endpoint_override = http://127.0.0.1:8778
$admin
END

start mariadbd --user=mysql --bind-address=127.0.0.1 --innodb-use-native-aio=0
PATH=/usr/lib/rabbitmq/bin:$PATH start rabbitmq-server
await mariadb -e "select 1"
for name in keystone placement glance neutron nova nova_api nova_cell0; do mariadb -e "create database $name character set utf8"; done
mariadb -e "grant all on *.* to stack@localhost identified by 'stack'"

(
  step nova-manage api_db sync
  step nova-manage cell_v2 map_cell0
  step nova-manage cell_v2 create_cell --name one
  step nova-manage db sync
  step placement-manage db sync
  step glance-manage db_sync
) &
others=$!
step keystone-manage db_sync
for keys in fernet credential; do step keystone-manage ${keys}_setup --keystone-user root --keystone-group root; done
step keystone-manage bootstrap --bootstrap-password admin --bootstrap-region-id one \
  --bootstrap-{public,internal,admin}-url=$keystone
start keystone-wsgi-public --host 127.0.0.1 --port 5000
step neutron-db-manage --config-file /etc/neutron/neutron.conf upgrade heads
# Ports bind to a host that has an agent on record. None runs, so no packet moves.
mariadb neutron -e "insert into agents (id, agent_type, \`binary\`, topic, host, created_at, started_at, heartbeat_timestamp, configurations)
  values (uuid(), 'Open vSwitch agent', 'none', 'none', 'openstack', now(), now(), now(), '{\"bridge_mappings\": {}}')"
wait $others

start placement-api --host 127.0.0.1 --port 8778
module glance api
start neutron-server --config-file /etc/neutron/neutron.conf
for program in api conductor scheduler; do module nova $program; done
for port in 5000 8778 9292 9696 8774; do await curl -s http://127.0.0.1:$port; done
module nova compute
await bash -c 'mariadb -N placement -e "select id from inventories" | grep .'
step nova-manage cell_v2 discover_hosts
