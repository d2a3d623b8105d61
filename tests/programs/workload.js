// Deterministic work for Duktape: calls, objects, strings, regular expressions and exceptions.
function fibonacci(n) {
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function records(count) {
	var list = [];
	for (var i = 0; i < count; i++)
		list.push({ id: i, name: "item" + (i * 7919) % 1009, tags: [i % 3, i % 5] });
	return list;
}

function failures(count) {
	var caught = 0;
	for (var i = 0; i < count; i++) {
		try {
			JSON.parse("{" + i);
		} catch (error) {
			caught++;
		}
	}
	return caught;
}

var checksum = 0;
for (var round = 0; round < rounds; round++) {
	var text = JSON.stringify(records(3000));
	checksum += fibonacci(22) + JSON.parse(text).length + failures(300);
	checksum += text.replace(/item(\d+)/g, "$1").split(",").length;
}
print(checksum);
