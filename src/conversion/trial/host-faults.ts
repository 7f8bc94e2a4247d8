import { NODE_DELETED } from '../../cluster/nodes/nodes.js';

/** Failures that come before a node has tried the hub settings, and so do not count against those settings. */
export const HOST_FAULTS = [
  NODE_DELETED.reason,
  ...['JobRefused', 'JobInTheWay', 'JobDeleted', 'PodNotCreated', 'OutOfpods', 'Expired', 'HostBusy', 'ForeignHub'],
  ...['DiskFull', 'PortInUse', 'MissingTool', 'NoSystemd', 'NoKubeletUnit', 'KubeletCredentials', 'NoDummyLinks'],
  ...['NewerFormat', 'HostChangeFailed', 'TokenNotAllowed', 'ApiUnreachable', 'Unreachable', 'Unauthorized'],
  ...['Forbidden', 'ApiError', 'LockLost'],
];
