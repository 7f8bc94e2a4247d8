// Reads the YAML that users write: a kubeconfig, a kuberc, a fleet file or a host's configuration.
import { loadAll, type Schema, YAMLException } from 'js-yaml';

// The parser needs some hundred bytes per word. A fleet of 5,000 pools, with nodes and windows, has 150,000 words.
const MOST_WORDS = 500_000;
const MOST_DOCUMENTS = 1000;
const MOST_VALUES = 1_000_000;
const MOST_CHARACTERS = 64 * 1024 * 1024;
const WORD = /[^\s,[{]+|[,[{]/g;
// The replacement character, which stands for a byte that is not UTF-8.
const GARBLED = '\uFFFD';

interface YamlOptions {
  schema: Schema;
  /**
   * Reads the file as kubectl does: the last of a repeated key wins, and invalid UTF-8 is accepted, since it may
   * belong to another context. Errors quote nothing of the file.
   */
  isKubectls?: boolean;
}

/** Returns the documents that are not empty. `refuse` gets a sentence about the fault, and a clue that may be ''. */
export function readYaml(
  name: string,
  source: string,
  { schema, isKubectls = false }: YamlOptions,
  refuse: (message: string, clue: string) => Error,
): unknown[] {
  const words = source.matchAll(WORD);
  for (let count = 0; !words.next().done; count++)
    if (count >= MOST_WORDS) throw refuse(`${name} is too large: it has over 500,000 words and commas`, '');
  let documents: unknown[];
  try {
    documents = loadAll(source, { schema, json: isKubectls, maxTotalMergeKeys: MOST_VALUES });
  } catch (error) {
    // The library's own message quotes the text, which may hold a token.
    const { mark, reason = '' } = error instanceof YAMLException ? error : {};
    const where = mark ? ` at line ${mark.line + 1}${isKubectls ? '' : `: ${reason}`}` : '';
    throw refuse(`${name} is not valid YAML${where}`, pastingFault(source));
  }
  if (documents.length > MOST_DOCUMENTS) throw refuse(`${name} has over ${MOST_DOCUMENTS} documents`, '');
  const texts = textsIn(documents);
  if (!texts) throw refuse(`With its aliases expanded, ${name} is too large`, '');
  const garbled = isKubectls ? undefined : texts.find((text) => text.includes(GARBLED));
  if (garbled !== undefined)
    throw refuse(
      `${name} is not UTF-8 at line ${lineAt(source, Math.max(source.indexOf(garbled), source.indexOf(GARBLED)))}`,
      'Save it as UTF-8. ',
    );
  return documents.filter((document) => document !== null && document !== undefined);
}

/** Describes an easily missed fault that pasting from a web page or a chat leaves in YAML, or returns ''. */
export function pastingFault(source: string): string {
  const faults = [
    [/^```/m, 'is a Markdown fence'],
    [/^ *\t[ \t]*[\w-]/m, 'is indented with a tab'],
    [/^[ -]{0,99}([\w-]{1,99}:)?\u00a0/m, 'has a no-break space'],
  ] as const;
  const found = faults.map(([pattern, what]) => ({ at: source.search(pattern), what })).filter(({ at }) => at >= 0);
  const [first] = found.sort((a, b) => a.at - b.at);
  return first ? `Line ${lineAt(source, first.at)} ${first.what}. ` : '';
}

function lineAt(source: string, offset: number): number {
  let line = 1;
  for (let at = 0; at < offset; at++) if (source[at] === '\n') line++;
  return line;
}

/** Returns every string, or undefined if there is too much. An alias is free to parse, but each use of it is walked. */
function textsIn(documents: unknown[]): string[] | undefined {
  const pending: unknown[] = [documents];
  let characters = 0;
  for (const value of pending) {
    if (typeof value === 'string') characters += value.length;
    else if (typeof value === 'object' && value !== null) for (const child of Object.values(value)) pending.push(child);
    if (pending.length > MOST_VALUES || characters > MOST_CHARACTERS) return undefined;
  }
  return pending.filter((value) => typeof value === 'string');
}
