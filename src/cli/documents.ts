import { dump } from 'js-yaml';

export type OutputFormat = 'text' | 'json' | 'yaml';

export function formatDocument(data: unknown, format: 'json' | 'yaml'): string {
  const json = JSON.stringify(data, null, 2);
  // Every string is quoted, because kubectl reads some plain ones, such as 0X1F, as numbers.
  if (format === 'yaml') return dump(JSON.parse(json), { noRefs: true, forceQuotes: true, lineWidth: -1 });
  // JSON leaves these control characters as they are, and a terminal would obey them.
  return `${json.replace(/[\x7f-\x9f]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`)}\n`;
}
