import { NODE_DELETED } from '../../cluster/nodes/nodes.js';

/** A node that fails for one of these has not come to try the settings. */
export const HOST_FAULTS = [
  NODE_DELETED.reason,
  ...['JobRefused', 'JobInTheWay', 'JobDeleted', 'PodNotCreated', 'OutOfpods', 'Expired', 'HostBusy', 'ForeignHub'],
  ...['DiskFull', 'PortInUse', 'MissingTool', 'NoSystemd', 'NoKubeletUnit', 'KubeletCredentials', 'NoDummyLinks'],
  ...['NewerFormat', 'HostChangeFailed', 'TokenNotAllowed', 'ApiUnreachable', 'Unreachable', 'Unauthorized'],
  ...['Forbidden', 'ApiError', 'LockLost'],
];
