/** Widest first. They are few, so that the build can lay out every page for each. */
export const HELP_WIDTHS = [120, 100, 80];

export function helpWidth(columns: number | undefined): number {
  return HELP_WIDTHS.find((width) => !columns || width <= columns) ?? columns ?? 0;
}
