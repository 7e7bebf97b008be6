/** Text that is already HTML. */
export class Markup {
  constructor(readonly source: string) {}
}

export type Content = Markup | string | number | false | readonly Content[];

/** A template tag that escapes interpolated strings. */
export function markup(parts: TemplateStringsArray, ...contents: Content[]): Markup {
  return new Markup(String.raw({ raw: parts }, ...contents.map(renderContent)));
}

/** Escapes `<`, so that the JSON cannot close its script element. */
export function embedJson(value: unknown): Markup {
  return new Markup(JSON.stringify(value).replaceAll('<', '\\u003c'));
}

function renderContent(content: Content): string {
  if (content === false) return '';
  if (content instanceof Markup) return content.source;
  if (typeof content === 'object') return content.map(renderContent).join('');
  return String(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
