// usage: json ROUNDS. Builds, prints, parses and walks a document with nlohmann-json.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <nlohmann/json.hpp>
#include <string>

using nlohmann::json;

static json make_document()
{
	json document = json::array();

	for (int id = 0; id < 2000; id++)
		document.push_back({ { "id", id },
				     { "name", "item " + std::to_string(id * 7919 % 1009) },
				     { "price", id * 0.37 },
				     { "tags", { id % 3, id % 5, id % 2 == 0 } } });
	return document;
}

static size_t run_round()
{
	const json document = json::parse(make_document().dump());
	size_t checksum = json::to_cbor(document).size();

	for (const json &item : document)
		checksum += item["name"].get<std::string>().size() + item["tags"].size();
	return checksum;
}

int main(int argc, char **argv)
{
	size_t checksum = 0;

	try {
		for (long remaining = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1;
		     remaining > 0; remaining--)
			checksum += run_round();
	} catch (const std::exception &error) {
		std::fprintf(stderr, "%s\n", error.what());
		return 1;
	}
	std::printf("%zu\n", checksum);
	return 0;
}
