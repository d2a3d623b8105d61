/* A small server: for each number on stdin, it prints the count of primes below that number. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static bool has_odd_factor(unsigned long number)
{
	for (unsigned long factor = 3; factor * factor <= number; factor += 2)
		if (number % factor == 0)
			return true;
	return false;
}

static bool is_prime(unsigned long number)
{
	return number % 2 == 0 ? number == 2 : number > 1 && !has_odd_factor(number);
}

static unsigned long count_primes(unsigned long limit)
{
	unsigned long count = 0;

	for (unsigned long number = 0; number < limit; number++)
		count += is_prime(number);
	return count;
}

static void handle_request(const char *request)
{
	const unsigned long limit = strtoul(request, NULL, 10);

	printf("%lu primes below %lu\n", count_primes(limit), limit);
	fflush(stdout);
}

int main(void)
{
	char request[64];

	while (fgets(request, sizeof request, stdin))
		handle_request(request);
	return 0;
}
