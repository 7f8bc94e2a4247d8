import type { CheckResult, Finding } from '../../findings/check.js';
import { shortList } from '../../text.js';

/** These checks report only that convert has work to do. Any other failure is just as real on a held node. */
const EXCUSED_BY_A_HOLD = ['protection', 'conversions'];

/** Adjusts a result for held nodes: being held is no failure, and a remedy that names one would overrule its hold. */
export function adjustForHolds(result: CheckResult, held: ReadonlySet<string>): CheckResult {
  const findings = result.findings.map((finding): Finding => {
    const { nodes = [], message, severity, command } = finding;
    const some = nodes.filter((name) => held.has(name));
    if (some.length === 0) return finding;
    const areAll = some.length === nodes.length;
    const effect = command?.includes('yurtctl ') ? ', and the command would change them all the same' : '';
    return {
      ...finding,
      severity: areAll && EXCUSED_BY_A_HOLD.includes(result.name) ? 'warning' : severity,
      message: `${message}. ${areAll ? 'They are held' : `Held are ${shortList(some)}`}${effect}`,
    };
  });
  const isExcused = result.status === 'failed' && findings.every(({ severity }) => severity === 'warning');
  return { ...result, status: isExcused ? 'warning' : result.status, findings };
}
