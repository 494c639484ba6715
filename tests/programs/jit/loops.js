function work(x, n) {
  for (let i = 0; i < 3 * n; i++) x = (Math.imul(Math.imul(x, x), x) + i) | 0; // three parts
  for (let i = 0; i < n; i++) x = (Math.imul(Math.imul(x, x), x) + i) | 0; // one part
  return x;
}

function main(rounds) {
  let x = 1;
  console.log("ready");
  for (let round = 0; round < rounds; round++) x = work(x, 50000);
  console.log(x === 0 ? "done " : "done");
}

main(Number(process.argv[2]));
