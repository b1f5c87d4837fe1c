// SPDX-License-Identifier: MIT
/* Invents documents, and finds the entropy of each one's words. */
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "tools/workloads/loops/digest.h"
#include "tools/workloads/serial/random.h"

constexpr int documents = 2000;

static std::vector<std::string> invent(int document)
{
	static const char *const syllables[] = { "an", "con", "ing", "ment", "ter", "struc" };
	uint64_t state = seeded(document);
	std::vector<std::string> words;

	for (long left = 1000 + below(&state, 2000); left > 0; left--) {
		std::string word;

		for (long length = 1 + below(&state, 6); length > 0; length--)
			word += syllables[below(&state, std::size(syllables))];
		words.push_back(word);
	}
	return words;
}

static double entropy_of(const std::vector<std::string> &words)
{
	std::map<std::string, int> counts;
	double entropy = 0;

	for (const std::string &word : words)
		counts[word]++;
	for (const auto &[word, count] : counts) {
		double share = double(count) / words.size();

		entropy -= share * std::log2(share);
	}
	return entropy;
}

int main()
{
	std::vector<double> entropies(documents);

	for (int document = 0; document < documents; document++)
		entropies[document] = entropy_of(invent(document));
	print_digest(entropies.data(), entropies.size() * sizeof(double));
	return 0;
}
