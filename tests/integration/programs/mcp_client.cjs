// node mcp_client.cjs SERVER_JSON: drives sbx-mcp with the official client, found by $NODE_PATH.
const assert = require('node:assert/strict');
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');

async function main() {
  const client = new Client({ name: 'test', version: '1' });
  const problems = [];
  const send = (name, args, options) => client.callTool({ name, arguments: args }, undefined, options);
  const call = async (...args) => JSON.parse((await send(...args)).content[0].text);
  const sh = (command, options) => call('run_command', { command }, options);

  client.onerror = (error) => problems.push(error);
  await client.connect(new StdioClientTransport({ ...JSON.parse(process.argv[2]), env: process.env }));
  await client.ping();
  assert.equal(client.getServerVersion().name, 'sbx');
  assert.match(client.getInstructions(), /Profile "/);

  await call('write_sandbox_file', { path: 'n', content: '21' });
  assert.equal((await call('run_code', { code: 'int(open("n").read()) * 2' })).value, '42');
  assert.equal((await send('read_sandbox_file', { path: 'absent' })).isError, true);
  await assert.rejects(send('absent', {}), { code: -32602 });

  const drawn = await send('run_code', { code: 'import matplotlib.pyplot as p; p.plot([1, 2])' });
  assert.deepEqual(drawn.content.map((part) => part.mimeType), [undefined, 'image/png']);
  assert.equal(Buffer.from(drawn.content[1].data, 'base64').toString('latin1', 1, 4), 'PNG');
  assert.doesNotMatch(drawn.content[0].text, /figures/);

  const abort = new AbortController();
  const cancelled = assert.rejects(sh('sleep 601', { signal: abort.signal }));
  await sh('until pgrep -x sleep; do :; done');
  abort.abort();
  await cancelled;
  await sh('while pgrep -x sleep; do :; done');

  console.log((await client.listTools()).tools.map((tool) => tool.name).join(' '));
  await client.close();
  assert.deepEqual(problems, []);
}

main();
