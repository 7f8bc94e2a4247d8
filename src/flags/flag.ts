export interface Flag {
  describe: string;
  alias?: string;
  /** A `list` is comma-separated, and its repeats add up, except for those in classic.ts. A `value` is the last one given. */
  kind: 'switch' | 'value' | 'list' | 'repeated';
  /** Shown in the help only. Real defaults come later, since an omitted flag keeps its recorded value. */
  shownDefault?: string;
}

export type Flags = Readonly<Record<string, Flag>>;

const flag =
  (kind: Flag['kind']) =>
  (describe: string, more: Pick<Flag, 'alias' | 'shownDefault'> = {}): Flag => ({ kind, describe, ...more });
export const [toggle, value, list, repeated] = [flag('switch'), flag('value'), flag('list'), flag('repeated')];
