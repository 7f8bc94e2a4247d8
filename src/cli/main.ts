import { explain, Refusal } from '../errors.js';
import type { Arguments } from '../flags/arguments.js';
import { VERSION } from '../package.js';
import { RELEASE_VERSIONS } from '../releases/index.js';
import { peek } from './command-line.js';
import type { CommandSpec } from './command-specs.js';
import { completionScript } from './completion.js';
import { EXIT, Interruption, printError, TRACE_VERBOSITY } from './exit.js';
import { idleFlagWarnings } from './idle-flags.js';
import { type Io, writeLines } from './io.js';
import { parse } from './parser.js';

/** The whole program, as a function from arguments and streams to an exit code. */
export async function main(argv: readonly string[], io: Io): Promise<number> {
  try {
    const invocation = await parse(argv, io);
    switch (invocation.kind) {
      case 'print':
        io.stdout.write(`${invocation.text}\n`);
        return EXIT.ok;
      case 'no-command':
        io.stderr.write(`${invocation.help}\n`);
        return EXIT.refused;
      case 'run':
        return await run(invocation.command, invocation.args, io);
    }
  } catch (thrown) {
    const error = explain(thrown);
    const { command, output, dryRun, verbosity } = peek(argv);
    if (output === 'json' || output === 'yaml') {
      const { code, message, hint } = error;
      const { formatDocument } = await import('./documents.js');
      const nothing = { changes: [], nodes: [], objects: [], warnings: [] };
      io.stdout.write(
        formatDocument({ ok: false, command, dryRun, ...nothing, error: { code, message, hint } }, output),
      );
    }
    printError(io, error, error.code === 'Internal' || verbosity >= TRACE_VERBOSITY ? error.cause : undefined);
    if (error instanceof Interruption) return error.exitCode;
    return error instanceof Refusal ? EXIT.refused : EXIT.failed;
  }
}

// The heavy modules load only for the commands that use them, which keeps --help quick.
async function run(command: CommandSpec['name'], args: Arguments, io: Io): Promise<number> {
  const chosen = args.choice('output', [
    'text',
    'json',
    'yaml',
    ...(command === 'get nodes' ? (['wide'] as const) : []),
  ]);
  const format = chosen === undefined || chosen === 'wide' ? 'text' : chosen;
  writeLines(
    io.stderr,
    [...args.warnings, ...idleFlagWarnings(command, args)].map((warning) => `warning: ${warning}`),
  );
  const print = async (document: unknown, lines: readonly string[]): Promise<number> => {
    if (format === 'text') writeLines(io.stdout, lines);
    else io.stdout.write((await import('./documents.js')).formatDocument(document, format));
    return EXIT.ok;
  };

  switch (command) {
    case 'version':
      return print({ version: VERSION, openyurt: RELEASE_VERSIONS }, [
        `yurtctl ${VERSION}`,
        `OpenYurt releases: ${RELEASE_VERSIONS.join(', ')}`,
      ]);
    case 'completion':
      io.stdout.write(`${completionScript(args.words[0], io.env.SHELL)}\n`);
      return EXIT.ok;
    case 'images':
    case 'manifests':
      return (await import('./offline-commands.js')).runOfflineCommand(command, args, format, io);
    case 'cluster-info':
      return (await import('./cluster-info.js')).runClusterInfo(args, format, io);
    case 'check':
    case 'check rbac':
      return (await import('../commands/check/index.js')).runCheck(command, args, format, io);
    case 'status':
      return (await import('../commands/status/index.js')).runStatus(args, format, io);
    case 'get nodes':
      return (await import('../commands/nodes/get.js')).runGetNodes(args, format, chosen === 'wide', io);
    case 'top nodes':
      return (await import('../commands/nodes/top.js')).runTopNodes(args, format, io);
    case 'init':
    case 'join':
    case 'reset':
      return (await import('./host-commands.js')).runHostCommand(command, args, format, io);
    case 'evacuate':
      return (await import('./add-on-commands.js')).runEvacuate(args, format, io);
    case 'webhook':
      return (await import('./add-on-commands.js')).runWebhook(args, io);
    case 'token':
      return (await import('./token-command.js')).runToken(args, format, io);
    default:
      return (await import('./cluster-commands.js')).runClusterCommand(command, args, format, io);
  }
}
