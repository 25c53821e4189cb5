export const shortList = (names: readonly string[], most = 20): string =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
