// SPDX-License-Identifier: MIT
// Runs before a Node program and each of its workers, and hides sepctl's options from them.
"use strict";
const fs = require("fs"), v8 = require("v8"), vm = require("vm");

// A program that saw them would pass them on: to a child, or to a Worker, which refuses them.
const options =
  process.execArgv.splice(0, 1 + process.execArgv.findIndex(word => word.endsWith("/start.cjs")));
delete require.cache[__filename];
try {
  // Later workers need this file, and it is kept for as long as it is open.
  fs.openSync(__filename, "r");
  // The recording has ended, so nobody else will remove the map.
  if (!fs.existsSync(`${__dirname}/side`)) fs.unlinkSync(`/tmp/perf-${process.pid}.map`);
} catch {
  // It has been removed already.
}

// V8 stamps a code cache with a hash of its flags, and rejects one with another stamp. Our flags
// change no bytecode, so caches are stamped as in a plain run. The flags cannot just be put back:
// workers would have no names, and code would move, which aborts V8 if it writes a jitdump.
const STAMP = 12, STAMP_END = 16;
/** @typedef {{cache: number[], tag: number}} Stamps */

// Each call needs a source of its own: V8 aborts if it saves what it compiled under other flags.
function currentStamps(/** @type {string} */ source) {
  const cache = new vm.Script(source).createCachedData();
  return { cache: [...cache.subarray(STAMP, STAMP_END)], tag: v8.cachedDataVersionTag() };
}

// This is safe only now, with one thread and too small a heap to be collected.
function learnStamps() {
  const hasDump = options.includes("--perf-prof");

  v8.setFlagsFromString("--no-perf-basic-prof --no-log --logfile=v8.log --logfile-per-isolate " +
                        "--compact-code-space --no-interpreted-frames-native-stack");
  if (hasDump)
    v8.setFlagsFromString("--no-perf-prof --no-perf-prof-unwinding-info --perf-prof-path=.");
  const plain = currentStamps("// plain");

  // These are implied by ours.
  v8.setFlagsFromString("--log --no-compact-code-space");
  if (hasDump) v8.setFlagsFromString("--perf-prof-unwinding-info");
  for (const option of options.slice(0, -1)) v8.setFlagsFromString(option);
  return { plain, ours: currentStamps("// ours") };
}

// Returns a copy of a cache that has the first stamp, with the second; or else the value itself.
/** @param {unknown} value @param {Stamps} from @param {Stamps} to */
function restamp(value, from, to) {
  const bytes =
    ArrayBuffer.isView(value) && new Uint8Array(value.buffer, value.byteOffset, value.byteLength);

  if (!bytes || from.cache.some((byte, i) => bytes[STAMP + i] !== byte)) return value;
  const copy = Buffer.alloc(bytes.length, bytes);
  copy.set(to.cache, STAMP);
  return copy;
}

/** @param {any} owner @param {string} name @param {ProxyHandler<any>["apply"]} apply */
function wrap(owner, name, apply) {
  owner[name] = new Proxy(owner[name], { apply });
}

function translateCaches(/** @type {{ours: Stamps, plain: Stamps}} */ { ours, plain }) {
  const loaded = (/** @type {unknown} */ cache) => restamp(cache, plain, ours);
  const saved = (/** @type {unknown} */ cache) => restamp(cache, ours, plain);
  const withSavedCache = (/** @type {any} */ compiled) => {
    if (compiled.cachedDataProduced) compiled.cachedData = saved(compiled.cachedData);
    return compiled;
  };
  // vm.Script's native base class takes the cache, so vm.Script itself stays what it was.
  const Native = Object.getPrototypeOf(vm.Script);

  Object.setPrototypeOf(vm.Script, new Proxy(Native, {
    construct: (base, values, target) =>
      withSavedCache(Reflect.construct(base, values.map(loaded), target)),
  }));
  wrap(Native.prototype, "createCachedData", (create, script) => saved(create.call(script)));
  wrap(vm, "compileFunction", (compile, self, [code, parameters, given]) => {
    if (given && given.cachedData)
      given = { __proto__: given, cachedData: loaded(given.cachedData) };
    return withSavedCache(compile(code, parameters, given));
  });
  wrap(v8, "cachedDataVersionTag", tag => tag() === ours.tag ? plain.tag : tag());
}

// An older V8 has other flags, and another place for the stamp.
if (parseInt(process.versions.node) >= 18) {
  const { isMainThread, setEnvironmentData, getEnvironmentData } = require("worker_threads");

  if (isMainThread) setEnvironmentData(__filename, learnStamps());
  // A worker that an earlier preloaded script began has none.
  const stamps = /** @type {any} */ (getEnvironmentData(__filename));
  if (stamps) translateCaches(stamps);
}
