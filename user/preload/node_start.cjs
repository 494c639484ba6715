// SPDX-License-Identifier: MIT
// Runs before a Node program and each of its workers, and takes sepctl's options out of their sight.
// A program that saw them would pass them on: to a child, or to a Worker, which refuses them.
"use strict";
const fs = require("fs");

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
