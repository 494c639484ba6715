const counts = new Map();
for (const line of require("fs").readFileSync("words.txt", "utf8").split("\n"))
	for (const word of line.split(" ")) {
		const letters = [...word].sort().join("");
		counts.set(letters, (counts.get(letters) ?? 0) + 1);
	}
console.log(counts.size, Object.keys(process.env).sort());
