// Keeps a JavaScript context. Runs in the sandbox, as `node -e`, on the standard library alone.
// Calls come on descriptor 3, and answers go back on it, each a line of JSON.
//
// Code runs through the inspector, in this process, as in a browser's console: it may await at the
// top level and declare a name again.
(() => {
  'use strict';
  const { Session } = require('inspector');
  const { Socket } = require('net');
  const { createInterface } = require('readline');
  const { inspect, types } = require('util');
  const { Script, createContext } = require('vm');
  const { parse, stringify } = JSON;
  const MOST_TEXT = 1 << 20;

  const channel = new Socket({ fd: 3 });
  const session = new Session();
  const box = createContext({ run: null });
  const breakable = new Script('run()');
  const key = Symbol.for('sbx.value');
  let fail = null; // ends the call that is under way

  // Brings a value of the inspector's back to this side.
  function unwrap(remote) {
    if (remote.objectId === undefined) {
      const text = remote.unserializableValue;
      if (text === undefined) return remote.value;
      return text.endsWith('n') ? BigInt(text.slice(0, -1)) : Number(text);
    }
    session.post('Runtime.callFunctionOn', {
      objectId: remote.objectId,
      functionDeclaration: "function () { 'use strict'; globalThis[Symbol.for('sbx.value')] = this; }",
    });
    session.post('Runtime.releaseObjectGroup', { objectGroup: 'sbx' });
    const value = globalThis[key];
    delete globalThis[key];
    return value;
  }

  function parses(code) {
    try {
      return Boolean(new Script(`async () => {${code}\n}`));
    } catch {
      return false;
    }
  }

  // import() works only in a script that Node compiled, such as this one, so it is called from here.
  // The word is in a string or a comment if the code still parses with nonsense in its place.
  function reroute(code) {
    return code.replace(/(?<![\w$.])import(?=\s*\()/g, (word, at) => (
      parses(`${code.slice(0, at)}@${code.slice(at)}`) ? word : '__import'));
  }

  function evaluate(code, call) {
    return new Promise((resolve, reject) => {
      fail = reject;
      box.run = () => session.post('Runtime.evaluate', {
        expression: `${reroute(code)}\n//# sourceURL=code-${call}`,
        objectGroup: 'sbx',
        replMode: true,
        awaitPromise: true,
      }, (error, answer) => {
        if (error) setImmediate(reject, new Error('interrupted'));
        else if (answer.exceptionDetails) reject(unwrap(answer.exceptionDetails.exception));
        else resolve(unwrap(answer.result));
      });
      breakable.runInContext(box, { breakOnSigint: true });
    });
  }

  // Half a surrogate pair is not JSON to the supervisor.
  const wellFormed = (_, value) => (typeof value === 'string' ? Buffer.from(value).toString() : value);

  function describe(error) {
    try {
      return describeOrThrow(error);
    } catch {
      return describeOrThrow(new Error('an error that cannot be described'));
    }
  }

  function describeOrThrow(error) {
    const real = types.isNativeError(error);
    const whole = real ? String(error.stack) : `Uncaught ${inspect(error)}`;
    const traceback = `${whole.replace(/\n +at (Session\.post|box\.run|Script\.)[^]*/, '')}\n`;
    process.stderr.write(traceback);
    return {
      name: real ? String(error.name) : typeof error,
      message: (real ? String(error.message) : inspect(error)).slice(0, MOST_TEXT),
      traceback: traceback.slice(0, MOST_TEXT),
    };
  }

  async function serve() {
    for await (const line of createInterface({ input: channel })) {
      const { call, code } = parse(line);
      const before = process.cpuUsage();
      const answer = { call, status: 0 };
      try {
        const value = await evaluate(code, call);
        if (value !== undefined) answer.value = inspect(value).slice(0, MOST_TEXT);
      } catch (error) {
        Object.assign(answer, { exception: describe(error), status: 1 });
      }
      fail = null;
      const used = process.cpuUsage(before);
      answer.cpu_us = used.user + used.system;
      answer.peak_bytes = process.resourceUsage().maxRSS * 1024;
      // Output that found its pipe full is still queued.
      for (const stream of [process.stdout, process.stderr]) {
        if (stream.writableLength) await new Promise((done) => stream.write('', done));
      }
      channel.write(`\n${stringify(answer, wellFormed)}\n`);
    }
    process.exit(0);
  }

  const stray = (error) => (fail ? fail(error) : describe(error));
  process.on('uncaughtException', stray).on('unhandledRejection', stray);
  process.on('SIGINT', () => fail && fail(new Error('interrupted')));
  Object.defineProperty(globalThis, '__import', { value: (name) => import(name) });
  session.connect();
  serve();
})();
