// SPDX-License-Identifier: MIT
/* Reports the Lyapunov exponent of the logistic map for each rate of growth. */
#include <cmath>
#include <iomanip>
#include <iostream>

constexpr int rates = 3000;
constexpr int generations = 40000;

static double exponent_of(double rate)
{
	double population = 0.3, sum = 0;

	for (int generation = 0; generation < generations; generation++) {
		population = rate * population * (1 - population);
		sum += std::log(std::abs(rate * (1 - 2 * population)));
	}
	return sum / generations;
}

int main()
{
	std::cout << std::fixed << std::setprecision(9);
	for (int index = 0; index < rates; index++) {
		double rate = 3.4 + 0.6 * index / rates, exponent = exponent_of(rate);

		std::cout << "rate " << rate << ": " << std::setw(12) << exponent
			  << (exponent > 0 ? " chaotic" : " periodic") << '\n';
	}
	return 0;
}
