import { refuse } from "./store.ts";

const numberOf = (address) => address.split(".").reduce((total, part) => total * 256 + Number(part), 0);
const addressOf = (number) => [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join(".");

function boundsOf(cidr) {
  const [address, bits] = cidr.split("/");
  const size = 2 ** (32 - Number(bits));
  const first = numberOf(address) - (numberOf(address) % size);
  return [first, first + size - 1];
}

export function overlap(...cidrs) {
  const [[first, last], [otherFirst, otherLast]] = cidrs.map(boundsOf);
  return first <= otherLast && otherFirst <= last;
}

export const contains = ({ cidr }, address) => overlap(cidr, `${address}/32`);

/** The first address is the gateway's, and the rest are given out. */
export function usualLayout(cidr) {
  const [first, last] = boundsOf(cidr);
  const allocation_pools = [{ start: addressOf(first + 2), end: addressOf(last - 1) }];
  return { gateway_ip: addressOf(first + 1), allocation_pools };
}

export function freeAddress({ allocation_pools }, taken) {
  for (const { start, end } of allocation_pools)
    for (let number = numberOf(start); number <= numberOf(end); number++)
      if (!taken.includes(addressOf(number))) return addressOf(number);
  return refuse(409, "IpAddressGenerationFailure");
}
