import { mapValues } from '../../collections.js';

const HIDDEN = '[hidden]';

// Every repetition before a match is bounded, so that no line takes quadratic time.
const WORD =
  'passw(?:or)?d|passphrase|pwd|(?<!pull-?)secret|token|credential|cookie|authorization|auth(?![a-z])|' +
  '(?:api|access|private|client|account|signing|encryption|license|certificate)[_-]?key|_(?:key|pass)(?![a-z])';
const NAME = `(?:${WORD})[\\w-]{0,30}`;
// A name with one of these endings holds a secret's location or kind, not the secret itself.
const HARMLESS_END = /(name|refs?|file|path|dir|mode|type|seconds|ttl|[_-]id|url)$/i;
const QUOTE = String.raw`\\{0,3}["']?`;
const VALUE = String.raw`"(?:[^"\\\n]|\\.){0,2000}"|'[^'\n]{0,2000}'|\\"[^\n]{0,2000}?\\"|(?:(?:basic|bearer|token) +)?\S+`;

/** Patterns of a named secret. Each captures the name, the separator and the value. */
const NAMED = [
  // The quotes are around the whole assignment, as in a unit file.
  `("[\\w.-]{0,60}?${NAME})(=)([^"\\n]{1,2000})`,
  `('[\\w.-]{0,60}?${NAME})(=)([^'\\n]{1,2000})`,
  `(cookie)(: )([^\\n]+)`,
  // A container's environment, as the kubelet logs it and in JSON.
  `(${NAME})(${QUOTE}(?:,\\s{0,20}|\\s{1,20})${QUOTE}value${QUOTE}: ?)(${VALUE})`,
  `(${NAME})(${QUOTE} {0,3}(?:=>|[=:])[ \\t]{0,20})(${VALUE})`,
  `(--[\\w-]{0,30}?${NAME})( +)(?!-)(${VALUE})`,
  `(password|passphrase)((?: is)? )(?!\\[hidden)(${VALUE})`,
].map((source) => new RegExp(source, 'gi'));

const SHAPES: readonly (readonly [RegExp, string])[] = [
  [/-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^]{0,20000}?-----END [A-Z ]{0,20}PRIVATE KEY-----/g, HIDDEN],
  [/(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/g, HIDDEN],
  [/\b([a-z0-9]{6}\.)[a-z0-9]{16}\b/g, `$1${HIDDEN}`],
  [/(:\/\/)(?:[^\s/:]{1,200}:(?!\d+\/)\S{1,300}|[^\s/]{1,500})@/g, `$1${HIDDEN}@`],
  [/(\w:)[^\s:]{1,300}(@(?:tcp|unix)\()/g, `$1${HIDDEN}$2`],
  [/(_proxy=)(?!\w+:\/\/)\S{1,500}@/gi, `$1${HIDDEN}@`],
  [/(\bbearer +)[\w.~+/=-]{8,}/gi, `$1${HIDDEN}`],
  [/( (?:-u|--user)[ =]["']?[\w.@-]{1,100}:)\S+/g, `$1${HIDDEN}`],
  [/\b(?:A[KS]IA[A-Z0-9]{16}|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza)[\w-]{16,})/g, HIDDEN],
];

const SECRET_NAME = new RegExp(NAME + '$', 'i');
const isSecretName = (name: unknown): boolean =>
  typeof name === 'string' && SECRET_NAME.test(name) && !HARMLESS_END.test(name);

/** Detects base64 key material, such as a PEM line without its header. A digest has no capitals, and a path few. */
function looksRandom(run: string): boolean {
  return [/[A-Z]/g, /[a-z]/g].every((kind) => (run.match(kind)?.length ?? 0) >= run.length / 6);
}

/** Hides what is known to be secret, what is named as a secret, and what has the shape of one. */
export class Redactor {
  private readonly known: string[];

  constructor(known: Iterable<string> = []) {
    const forms = [...known].flatMap((value) => [
      ...[value, Buffer.from(value).toString('base64')],
      ...[JSON.stringify(value).slice(1, -1), encodeURIComponent(value)],
    ]);
    this.known = [...new Set(forms)].sort((a, b) => b.length - a.length);
  }

  text(text: string): string {
    let shown = this.known.reduce((rest, value) => rest.replaceAll(value, HIDDEN), text);
    for (const [shape, replacement] of SHAPES) shown = shown.replace(shape, replacement);
    for (const pattern of NAMED)
      shown = shown.replace(pattern, (whole, name: string, between: string) =>
        HARMLESS_END.test(name) ? whole : name + between + HIDDEN,
      );
    return shown.replace(/[A-Za-z0-9+/]{40,}={0,2}/g, (run) => (looksRandom(run) ? HIDDEN : run));
  }

  /** Redacts JSON data value by value, so that it can still be parsed. */
  data(data: unknown): unknown {
    if (typeof data === 'string') return this.text(data);
    if (typeof data !== 'object' || data === null) return data;
    if (Array.isArray(data)) {
      const followsFlag = (before: unknown): boolean => isSecretName(before) && /^--[\w-]+$/.test(String(before));
      return data.map((item: unknown, index) => (followsFlag(data[index - 1]) ? HIDDEN : this.data(item)));
    }
    const fields = data as Record<string, unknown>;
    return mapValues(fields, (value, key) =>
      typeof value === 'string' && value !== '' && isSecretName(key === 'value' ? fields.name : key)
        ? HIDDEN
        : this.data(value),
    );
  }
}
