// Functions that are compiled, run and thrown away in turn, so that each may get another's address.
// Each runs for a fifth of a second.
for (let n = 0; n < Number(process.argv[2]); n++) {
  const until = process.cpuUsage().user + 2e5;
  let turn = new Function(`return function turn_${n}(x) {
    for (let i = 0; i < 1e4; i++) x = (Math.imul(x, x) + i) | 0;
    return x;
  }`)();
  for (let x = 1; process.cpuUsage().user < until; ) x = turn(x);
  turn = null;
  for (let i = 0; i < 2; i++) global.gc();
}
