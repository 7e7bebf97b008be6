import type { Branch, Context, NodeRef } from 'rx-activity';

/** Sends `input` to any kind of node, and waits for its outputs. */
export async function sendAndWait<In>(
  ctx: Context,
  node: NodeRef<In, unknown>,
  input: In,
): Promise<unknown[]> {
  const reply = (await ctx.send(node, input)) as Branch<unknown> | unknown[];
  return Array.isArray(reply) ? reply : reply.result;
}
