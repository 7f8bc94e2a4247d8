import { expect, test } from '@jest/globals';
import { parseCommandLine } from '../../src/cli/parser/command-line.js';
import { COMMANDS, flagsOf, hiddenFlagsOf } from '../support/commands.js';

const read = (...argv: string[]) => parseCommandLine(COMMANDS, argv, { programName: 'yurtctl', env: {} } as never);

// Two commands may have one flag with different letters, or one letter for different flags.
test.each(COMMANDS.map((command) => [command.name, command] as const))(
  'each short flag of %s is its long one, before the command and after it',
  (name, command) => {
    const words = name.split(' ');
    for (const [long, { alias, kind }] of Object.entries({ ...hiddenFlagsOf(command), ...flagsOf(command) })) {
      if (!alias) continue;
      const value = kind === 'switch' ? '=false' : '=kind';
      const expected = read(...words, `--${long}${value}`);
      expect(read(...words, `-${alias}${value}`)).toEqual(expected);
      expect(read(`-${alias}${value}`, ...words)).toEqual(expected);
    }
  },
);

test("-f is reset's --force, and not evacuate's", () => {
  expect([...read('reset', '-f').given]).toEqual([['force', ['true']]]);
  expect(() => read('evacuate', 'a', '-f')).toThrow('Unknown flag "-f"');
});
