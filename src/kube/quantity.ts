const QUANTITY = /^([+-]?)(\d*)\.?(\d*)(?:([KMGTPE])i|[eE]([+-]?\d{1,3})|([numkMGTPE]?))$/;
const POWERS_OF_TEN: Readonly<Record<string, number>> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** A Kubernetes quantity in units of 10^-decimals, rounded away from zero as Kubernetes rounds it. */
export function parseQuantity(text: string | undefined, decimals = 0): number | undefined {
  const [, sign, whole = '', fraction = '', binary, exponent, suffix = ''] = QUANTITY.exec(text ?? '') ?? [];
  if (whole + fraction === '') return undefined;
  // In integers, because 0.07 × 1000 is a little over 70 in floating point, and would round up.
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? 'KMGTPE'.indexOf(binary) + 1 : 0);
  const power = Number(exponent ?? POWERS_OF_TEN[suffix] ?? 0) + decimals - fraction.length;
  const scale = 10n ** BigInt(Math.abs(power));
  const size = Number(power >= 0 ? digits * scale : (digits + scale - 1n) / scale);
  return sign === '-' ? 0 - size : size;
}
