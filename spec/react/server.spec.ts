import { createElement } from 'react';
import { renderToString } from 'react-dom/server';
import { fork, parallel, type Branch } from 'rx-activity';
import { useFlow } from 'rx-activity/react';
import type { Observable } from 'rxjs';
import { describe, expect, expectTypeOf, it, vi } from 'vitest';

const render = (useText: () => string) => renderToString(createElement(useText));

describe('useFlow on a server', () => {
  it('renders an idle flow, and builds nothing', () => {
    const build = vi.fn(() => fork(String));
    const html = render(() => {
      const { stats, paused } = useFlow(build);
      return `${Object.values(stats).join()} ${paused}`;
    });
    expect(html).toBe('0,0,0,0,0 false');
    expect(build).not.toHaveBeenCalled();
  });

  it('throws for a node passed as the builder, and for non-array dependencies', () => {
    expect(() => render(() => typeof useFlow(fork(String) as never))).toThrow(
      'useFlow: the first argument must be a function such as (monitor) => fork(step, { monitor })',
    );
    expect(() => render(() => typeof useFlow(() => fork(String), {} as never))).toThrow('must be an array');
  });

  it('infers inputs, replies and outputs', () => {
    render(() => {
      const files = useFlow((monitor) => fork(async (file: File) => file.size, { monitor }));
      expectTypeOf(files.send).parameter(0).toEqualTypeOf<File>();
      expectTypeOf(files.send).returns.resolves.toEqualTypeOf<Branch<number>>();
      const pages = useFlow((monitor) => parallel((rows: number[]) => rows.join(), { monitor }));
      expectTypeOf(pages.output$).toEqualTypeOf<Observable<string[]>>();
      return '';
    });
  });
});
