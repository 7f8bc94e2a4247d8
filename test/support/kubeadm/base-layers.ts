import { chmod, copyFile, mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { mustRun } from '../run.js';
import type { ImageStore, Layer } from './image-store.js';

export interface BaseLayers {
  /** A shell and the usual applets, where the stock images have Alpine's. */
  busybox: Layer;
  /** The dynamic loader and the libraries that Go programs and Node may need. */
  libc: Layer;
  /** iptables, nft and conntrack. */
  netfilter: Layer;
  curl: Layer;
  /** sh and chroot alone: the base of v0.6.1's images is a stripped Debian, which may have no nsenter. */
  bareShell: Layer;
}

const RUNTIME_LIBRARIES = ['dl.so.2', 'pthread.so.0', 'rt.so.1', 'resolv.so.2', 'stdc++.so.6', 'atomic.so.1'];

export async function baseLayers(store: ImageStore, rootfs: string): Promise<BaseLayers> {
  const [busybox, libc, netfilter, curl, bareShell] = await Promise.all([
    store.layer((root) => installBusybox(rootfs, root)),
    store.layer((root) => copyWithLibraries(rootfs, root, `/lib/*/lib{${RUNTIME_LIBRARIES.join(',')}}`)),
    store.layer((root) => installNetfilter(rootfs, root)),
    store.layer((root) => copyWithLibraries(rootfs, root, '/usr/bin/curl')),
    store.layer((root) => installBareShell(rootfs, root)),
  ]);
  return { busybox, libc, netfilter, curl, bareShell };
}

async function installBusybox(rootfs: string, root: string): Promise<void> {
  for (const folder of ['bin', 'etc', 'root', 'tmp']) await mkdir(join(root, folder));
  await chmod(join(root, 'tmp'), 0o1777);
  await writeFile(join(root, 'etc/passwd'), 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n');
  await writeFile(join(root, 'etc/group'), 'root:x:0:\nnobody:x:65534:\n');
  await copyFile(join(rootfs, 'usr/bin/busybox'), join(root, 'bin/busybox'));
  await mustRun('chroot', [root, '/bin/busybox', '--install', '-s', '/bin']);
}

async function installBareShell(rootfs: string, root: string): Promise<void> {
  await mkdir(join(root, 'tmp'));
  await chmod(join(root, 'tmp'), 0o1777);
  await copyWithLibraries(rootfs, root, '/bin/sh /usr/sbin/chroot');
}

async function installNetfilter(rootfs: string, root: string): Promise<void> {
  await copyWithLibraries(rootfs, root, '/usr/sbin/{nft,conntrack,xtables-nft-multi} /usr/lib/*/xtables/*.so');
  // Without the protocols' names, a restarted kube-proxy takes every entry of its nftables maps for a leftover.
  await mkdir(join(root, 'etc'), { recursive: true });
  await copyFile(join(rootfs, 'etc/protocols'), join(root, 'etc/protocols'));
  for (const family of ['iptables', 'ip6tables']) {
    for (const suffix of ['', '-save', '-restore']) {
      await symlink('xtables-nft-multi', join(root, 'usr/sbin', family + suffix));
    }
  }
}

/** Copies the files that match some Bash patterns out of the Debian root, where their symbolic links resolve. */
export async function copyWithLibraries(rootfs: string, root: string, patterns: string): Promise<void> {
  const listing = await mustRun('chroot', [rootfs, 'bash', '-ec', `ls ${patterns}; ldd ${patterns}`]);
  const paths = new Set(listing.match(/(?<=^|\s)\/[^\s:]+/gm));
  const pipe = 'chroot "$1" tar -ch --hard-dereference -T - | tar -x -C "$2"';
  await mustRun('bash', ['-o', 'pipefail', '-c', pipe, 'copy', rootfs, root], { input: [...paths].join('\n') });
}
