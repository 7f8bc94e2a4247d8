import Handlebars from 'handlebars';
import { loadAll } from 'js-yaml';
import type { Manifest } from '../kube/types.js';
import { readShipped } from '../package.js';

/** JSON is YAML, and with everything but printable ASCII escaped no parser can read it two ways. */
export function quote(value: unknown): string {
  if (value === undefined || value === null) throw new Error('A template was given no value for a field');
  return JSON.stringify(value).replace(/[^ -~]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The kubelet expands $(NAME) in a container's arguments and environment, and $$ is its escape. */
function quoteForKubelet(value: unknown): string {
  return quote(value).replaceAll('$', () => '$$');
}

const handlebars = Handlebars.create();
handlebars.registerHelper({ quote, quoteForKubelet });

const PARTIALS = ['cloud-placement', 'program-container'];

const compiled = new Map<string, Handlebars.TemplateDelegate>();
// A run renders its components several times over, and parsing the programs in them is a fifth of its CPU time.
const parsed = new Map<string, Manifest[]>();
// The cache has a limit, since each node's Job renders to a different text.
const MOST_PARSED = 64;

function compile(name: string): Handlebars.TemplateDelegate {
  if (compiled.size === 0)
    for (const partial of PARTIALS)
      handlebars.registerPartial(partial, readShipped(`templates/partials/${partial}.yaml`));
  return handlebars.compile(readShipped(`templates/${name}.yaml`), { noEscape: true, strict: true });
}

/** Renders templates/NAME.yaml. Templates print values only through the two helpers above. */
export function render(name: string, values: object): Manifest[] {
  const template = compiled.get(name) ?? compile(name);
  compiled.set(name, template);
  const text = template(values);
  const manifests = parsed.get(text) ?? (loadAll(text).filter(Boolean) as Manifest[]);
  if (parsed.size < MOST_PARSED) parsed.set(text, manifests);
  return parsed.has(text) ? structuredClone(manifests) : manifests;
}
