#!/bin/sh
# usage: demo.sh DIRECTORY, which contains `primes` built with -pg.
# Profiles one request out of five while the server keeps running.
set -eu
cd "$1"

run_verbose() {
	printf '\n$ %s\n' "$*"
	"$@"
}

send_request() {
	echo "$1" >&3
	read -r response <&4
	echo "  server: $response ($2)"
}

rm -f requests responses gmon.out
mkfifo requests responses
echo "\$ LD_PRELOAD=libkernelprof.so ./primes &"
LD_LIBRARY_PATH=$(dirname "$(command -v kgmonctl)")/../lib LD_PRELOAD=libkernelprof.so \
	./primes <requests >responses &
server=$!
exec 3>requests 4<responses
send_request 1000 "warming up"

run_verbose kgmonctl off $server
send_request 2000 "not counted"
run_verbose kgmonctl on $server
send_request 3000 "counted, until the reset"
run_verbose kgmonctl reset $server
send_request 3000000 "the request to profile"
run_verbose kgmonctl off $server
send_request 4000 "not counted"
run_verbose kgmonctl dump $server
run_verbose gprof -b primes gmon.out

exec 3>&-
wait $server
rm requests responses
echo "is_prime shows exactly the 3000000 calls of that one request."
echo "Next: $(command -v kgmonctl) report --graph $PWD/gmon.kprof"
