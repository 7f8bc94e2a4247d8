import { BlockList, isIP } from 'node:net';

export interface Cidr {
  text: string;
  address: string;
  prefix: number;
  family: 'ipv4' | 'ipv6';
}

/** Parses one range, or one of each family with a comma between, as kubeadm takes them. */
export function parseCidrs(value: unknown): Cidr[] | undefined {
  if (typeof value !== 'string') return undefined;
  const parts = value.split(',');
  const ranges = parts.flatMap((text): Cidr[] => {
    const [, address = '', prefix] = /^([^/%]+)\/(\d{1,3})$/.exec(text) ?? [];
    const version = isIP(address);
    const isValid = version !== 0 && Number(prefix) <= (version === 4 ? 32 : 128);
    return isValid ? [{ text, address, prefix: Number(prefix), family: version === 4 ? 'ipv4' : 'ipv6' }] : [];
  });
  return new Set(ranges.map(({ family }) => family)).size === parts.length ? ranges : undefined;
}

export function overlap(one: Cidr, other: Cidr): boolean {
  const [wide, narrow] = one.prefix <= other.prefix ? [one, other] : [other, one];
  const list = new BlockList();
  list.addSubnet(wide.address, wide.prefix, wide.family);
  return wide.family === narrow.family && list.check(narrow.address, narrow.family);
}

export function contains(ranges: readonly Cidr[], address: string): boolean {
  return (parseCidrs(`${address}/${isIP(address) === 4 ? 32 : 128}`) ?? []).some((single) =>
    ranges.some((range) => overlap(range, single)),
  );
}
