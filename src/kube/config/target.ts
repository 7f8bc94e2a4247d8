import type { ClusterEntry, UserEntry } from './kubeconfig-file.js';

export interface Program {
  command: string;
  args: readonly string[];
  /** Called once it is known whether there is a terminal. `usesStdin` hands that terminal to the program. */
  prepare: (hasTerminal: boolean) => { env: Target['env']; usesStdin: boolean };
  /** Ends the program. */
  signal: AbortSignal;
}

/** Returns the stdout of a program that succeeds. Its stderr goes to the user, who may have to answer a prompt. */
export type RunProgram = (program: Program) => Promise<string>;

/** kubectl's file of preferences. Only its rules for login commands apply here. */
export interface Kuberc {
  path: string;
  /** Whether $KUBERC names the file, which must then exist. */
  isNamed: boolean;
}

export interface KubeconfigSource {
  kubeconfig?: string;
  context?: string;
  env: Readonly<Record<string, string | undefined>>;
  homeDir: string;
  /** Runs the kubeconfig's login command. */
  runProgram: RunProgram;
}

/** An entry with the file that declares it, and the folder that its relative paths start from. */
export type Declared<T> = T & { file: string; dir: string };

export interface Target extends Pick<KubeconfigSource, 'env' | 'runProgram'> {
  context: string;
  /** The context's namespace, if it names one. */
  namespace?: string;
  server: URL;
  proxy?: URL;
  cluster: Declared<ClusterEntry>;
  user?: Declared<UserEntry>;
  /** Where kubectl's rules for login commands would be. */
  kuberc?: Kuberc;
}
