import type { Io } from '../cli/io.js';

/** Who runs yurtctl, as the lock and the records show it: the user, the machine, and the CI job if there is one. */
export function identityOf(env: Io['env'], host: string, pid: number): string {
  const user = env.GITLAB_USER_LOGIN || env.GITHUB_ACTOR || env.USER || env.USERNAME || 'yurtctl';
  const workflow =
    env.GITHUB_RUN_ID &&
    `${env.GITHUB_SERVER_URL ?? ''}/${env.GITHUB_REPOSITORY ?? ''}/actions/runs/${env.GITHUB_RUN_ID}`;
  const job = env.CI_JOB_URL || workflow || env.BUILD_URL || env.BUILDKITE_BUILD_URL || env.CIRCLE_BUILD_URL;
  // A URL may hold a password or a token.
  const shown = job?.replace(/\/\/[^/]*@/, '//').replace(/[?#].*/s, '');
  return `${user}@${host} (pid ${pid}${shown ? `, job ${shown}` : ''})`;
}
