import type { StatsFs } from 'node:fs';
import { parseQuantity } from '../../kube/quantity.js';

// The highest of the kubelet's default eviction thresholds.
const DEFAULT_THRESHOLDS = { available: '15%', inodesFree: '5%' };
const MARGIN = 1.1;

type Disk = Pick<StatsFs, 'bsize' | 'blocks' | 'bavail' | 'files' | 'ffree'>;

/**
 * Whether a disk is clear of every eviction threshold in the kubelet's setup. The kubelet itself goes on reporting
 * pressure for five minutes after it has ended.
 */
export function hasRoom(setup: string, { bsize, blocks, bavail, files, ffree }: Disk): boolean {
  const isClear = (signal: keyof typeof DEFAULT_THRESHOLDS, free: number, all: number): boolean => {
    const pattern = new RegExp(String.raw`fs\.${signal}"?\s*[:<]\s*["']?(\d[\w.]*%?)`, 'g');
    const given = [...setup.matchAll(pattern)].map(([, threshold = '']) => threshold);
    return (given.length > 0 ? given : [DEFAULT_THRESHOLDS[signal]]).every((threshold) => {
      const least = threshold.endsWith('%') ? (all * parseFloat(threshold)) / 100 : (parseQuantity(threshold) ?? 0);
      // 100% turns a threshold off.
      return threshold === '100%' || free >= least * MARGIN;
    });
  };
  return isClear('available', bavail * bsize, blocks * bsize) && isClear('inodesFree', ffree, files);
}
