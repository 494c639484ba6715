// SPDX-License-Identifier: MIT
// Runs before a Node program and each of its workers, and hides sepctl's options from them.
"use strict";
const fs = require("fs"), v8 = require("v8"), vm = require("vm");
const threads = require("worker_threads");

// A program that saw them would pass them on: to a child, or to a Worker, which refuses them.
const options =
  process.execArgv.splice(0, 1 + process.execArgv.findIndex(word => word.endsWith("/start.cjs")));
delete require.cache[__filename];
try {
  // Later workers need this file, and it is kept for as long as it is open.
  fs.openSync(__filename);
  // The recording has ended, so nobody else will remove the map.
  if (!fs.existsSync(`${__dirname}/side`)) fs.unlinkSync(`/tmp/perf-${process.pid}.map`);
} catch {
  // It has been removed already.
}

// V8 stamps a code cache with a hash of its flags, and rejects one with another stamp. Our flags
// change no bytecode, so caches are stamped as in a plain run. The flags cannot just be put back:
// workers would have no names, and code would move, which aborts V8 if it writes a jitdump.
const STAMP = 12, STAMP_END = 16;
const DEFAULTS = {
  "--perf-basic-prof": ["--no-perf-basic-prof --no-log --compact-code-space",
                        "--log --no-compact-code-space"],
  "--logfile": ["--logfile=v8.log", ""],
  "--no-logfile-per-isolate": ["--logfile-per-isolate", ""],
  "--perf-prof": ["--no-perf-prof --no-perf-prof-unwinding-info", "--perf-prof-unwinding-info"],
  "--perf-prof-path": ["--perf-prof-path=.", ""],
  "--interpreted-frames-native-stack": ["--no-interpreted-frames-native-stack", ""],
};

// Each call needs a source of its own: V8 aborts if it saves what it compiled under other flags.
function currentStamps(source) {
  const cache = new vm.Script(source).createCachedData();
  return { cache: [...cache.subarray(STAMP, STAMP_END)], tag: v8.cachedDataVersionTag() };
}

// This is safe only now, with one thread and too small a heap to be collected.
function learnStamps() {
  const ours = currentStamps("// ours");
  const changes = options.map(option => [option, DEFAULTS[option.split("=")[0]]])
                         .filter(([, change]) => change);

  for (const [, [undo]] of changes) v8.setFlagsFromString(undo);
  const plain = currentStamps("// plain");
  for (const [option, [, implied]] of changes) {
    v8.setFlagsFromString(option);
    v8.setFlagsFromString(implied);
  }
  return { ours, plain };
}

if (threads.isMainThread) threads.setEnvironmentData(__filename, learnStamps());
const { ours, plain } = threads.getEnvironmentData(__filename);

// Returns a copy with the other stamp, or else the value itself.
function restamp(value, from, to) {
  const bytes =
    ArrayBuffer.isView(value) && new Uint8Array(value.buffer, value.byteOffset, value.byteLength);

  if (!bytes || from.cache.some((byte, i) => bytes[STAMP + i] !== byte)) return value;
  const copy = Buffer.alloc(bytes.length, bytes);
  copy.set(to.cache, STAMP);
  return copy;
}

const loaded = cache => restamp(cache, plain, ours), saved = cache => restamp(cache, ours, plain);

function withSavedCache(compiled) {
  if (compiled.cachedDataProduced) compiled.cachedData = saved(compiled.cachedData);
  return compiled;
}

function wrap(owner, name, apply) {
  owner[name] = new Proxy(owner[name], { apply });
}

// vm.Script's native base class takes the cache, so vm.Script itself stays what it was.
const NativeScript = Object.getPrototypeOf(vm.Script);

Object.setPrototypeOf(vm.Script, new Proxy(NativeScript, {
  construct: (base, values, target) =>
    withSavedCache(Reflect.construct(base, values.map(loaded), target)),
}));
wrap(NativeScript.prototype, "createCachedData", (create, script) => saved(create.call(script)));
wrap(vm, "compileFunction", (compile, self, [code, parameters, given]) => withSavedCache(
  compile(code, parameters,
          given?.cachedData ? { __proto__: given, cachedData: loaded(given.cachedData) } : given)));
wrap(v8, "cachedDataVersionTag", tag => tag() === ours.tag ? plain.tag : tag());
