function tax(price) {
	return (price / 7 + (price % 9)) % 1000003;
}

function addUp(items) {
	let sum = 1;
	for (let item = 0; item < items; item++) sum = tax(sum + item);
	return sum;
}

for (let round = 0; round < 20; round++) addUp(100000);
