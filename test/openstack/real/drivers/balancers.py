"""Runs Octavia's worker with no network, except that it deletes the port which the API made in Neutron."""
from octavia.cmd import octavia_worker
from octavia.common import utils
from octavia.network.drivers.neutron.allowed_address_pairs import AllowedAddressPairsDriver
from octavia.network.drivers.noop_driver.driver import NoopNetworkDriver


class PortDeleter(NoopNetworkDriver):
    def deallocate_vip(self, vip):
        AllowedAddressPairsDriver().delete_port(vip.port_id)


utils.get_network_driver = PortDeleter
octavia_worker.main()
