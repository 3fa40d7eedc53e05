const number = (value, maximumFractionDigits = 0) =>
  value.toLocaleString('en', { maximumFractionDigits });

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

export const duration = (ms) =>
  ms < 1000 ? `${number(ms, ms < 10 ? 1 : 0)} ms` : `${number(ms / 1000, 1)} s`;

export function size(bytes) {
  if (bytes < 1e3) return counted(bytes, 'byte');
  return bytes < 1e6 ? `${number(bytes / 1e3)} kB` : `${number(bytes / 1e6)} MB`;
}
