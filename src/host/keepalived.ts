import { pollUntil } from '../async.js';
import { YurtctlError } from '../errors.js';
import { locate, type Machine } from './machine.js';
import { enabling, running, type Step, writing } from './steps.js';

const CONFIG = '/etc/yurtctl/keepalived.conf';
const UNIT = 'yurtctl-keepalived.service';
const CLAIM_MS = 60_000;

/** The API server's floating address. Each field has been checked to be a plain word. */
export interface Vip {
  ip: string;
  link: string;
  routerId: number;
  port: number;
  /** The path of the health check's client certificate and key, without .crt or .key. */
  identity?: string;
}

/** Sets up a separate keepalived instance, so that one which the host already runs is left alone. */
export function keepalivedSteps(machine: Machine, vip: Vip, signal: AbortSignal): Step[] {
  const program = (name: string): string => locate(machine, name) ?? `/usr/sbin/${name}`;
  const starting = running('systemctl', 'restart', UNIT);
  const perform: Step['perform'] = async (...args) => {
    await starting.perform(...args);
    const isHeld = (): Promise<boolean> => Promise.resolve(machine.addresses()[vip.link]?.includes(vip.ip) ?? false);
    if (await pollUntil(isHeld, CLAIM_MS, signal)) return;
    signal.throwIfAborted();
    const hint = `See \`journalctl -u ${UNIT}\`. Another host on this network may have routerID ${vip.routerId}.`;
    throw new YurtctlError('VipNotHeld', `keepalived did not put ${vip.ip} on ${vip.link}`, hint);
  };
  return [
    writing(CONFIG, configText(vip, program('curl'))),
    writing(`/etc/systemd/system/${UNIT}`, unitText(program('keepalived'))),
    enabling(UNIT),
    { ...starting, perform },
  ];
}

const configText = ({ ip, link, routerId, port, identity }: Vip, curl: string): string => `# Written by yurtctl.
global_defs {
  script_user root
  enable_script_security
}

# A failed check only lowers this host's priority, because kubeadm needs the address before there is a server to check.
vrrp_script api_server {
  script "${curl} --fail --silent --insecure --noproxy 127.0.0.1 --max-time 4 --output /dev/null${identity ? ` --cert ${identity}.crt --key ${identity}.key` : ''} https://127.0.0.1:${port}/healthz"
  interval 5
  fall 3
  rise 2
  weight -50
}

vrrp_instance api_server {
  state BACKUP
  interface ${link}
  virtual_router_id ${routerId}
  priority 100
  virtual_ipaddress {
    ${ip}
  }
  track_script {
    api_server
  }
}
`;

const unitText = (keepalived: string): string => `# Written by yurtctl.
[Unit]
Description=The Kubernetes API server's floating address
Wants=network-online.target
After=network-online.target

[Service]
RuntimeDirectory=yurtctl-keepalived
ExecStart=${keepalived} --dont-fork --vrrp --use-file=${CONFIG} --pid=/run/yurtctl-keepalived/main.pid --vrrp_pid=/run/yurtctl-keepalived/vrrp.pid
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
`;
