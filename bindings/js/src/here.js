// In a file of its own, because Debian 12's ESLint cannot parse import.meta.
export const here = import.meta.url;
