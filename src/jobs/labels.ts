// Ray's grammar for label selectors.
const NAME = "[a-zA-Z0-9](?:[a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?";
const DNS_LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";

export const LABEL_KEY = new RegExp(`^(?:(?=[^/]{1,253}/)${DNS_LABEL}(?:\\.${DNS_LABEL})*/)?${NAME}$`);
export const LABEL_VALUE = new RegExp(`^(?:${NAME})?$`);
export const LABEL_SELECTOR = new RegExp(`^(?:!?${NAME}|!?in\\(${NAME}(?:, ?${NAME})*\\))?$`);

type Labels = Readonly<Record<string, string>>;

/** A negated selector also matches where the label is absent. */
export function matchesLabels(selector: Labels, labels: Labels = {}): boolean {
  return Object.entries(selector).every(([key, condition]) => {
    const isNegated = condition.startsWith("!");
    const wanted = condition.slice(isNegated ? 1 : 0);
    const values = wanted.startsWith("in(") ? wanted.slice(3, -1).split(/, ?/) : [wanted];
    return (Object.hasOwn(labels, key) && values.includes(labels[key] as string)) !== isNegated;
  });
}
