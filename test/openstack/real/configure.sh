#!/usr/bin/env bash
# Writes each service's settings.
set -euo pipefail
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
service_token_roles = admin
service_token_roles_required = true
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
[service_user]
send_service_user_token = true
$admin
END
for host in a b; do printf '[DEFAULT]\nhost = %s\n' $host >/etc/nova/$host.conf; done
cat >/etc/cinder/cinder.conf <<END
[DEFAULT]
my_ip = 127.0.0.1
state_path = /var/lib/cinder
osapi_volume_listen = 127.0.0.1
osapi_volume_workers = 1
glance_api_servers = http://127.0.0.1:9292
enabled_backends = empty
$shared
[database]
$(database cinder)
[empty]
volume_driver = volumes.EmptyVolumes
target_helper = fake
END
cat >/etc/octavia/octavia.conf <<END
[DEFAULT]
$shared
[database]
$(database octavia)
[oslo_messaging]
topic = octavia
[service_auth]
$admin
[neutron]
endpoint = http://127.0.0.1:9696
[certificates]
cert_manager = local_cert_manager
ca_certificate = /etc/octavia/ca.crt
ca_private_key = /etc/octavia/ca.key
[controller_worker]
client_ca = /etc/octavia/ca.crt
amphora_driver = amphora_noop_driver
compute_driver = compute_noop_driver
image_driver = image_noop_driver
network_driver = allowed_address_pairs_driver
END
# The worker signs a certificate for each appliance, though none boots.
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=octavia -keyout /etc/octavia/ca.key -out /etc/octavia/ca.crt 2>/dev/null
