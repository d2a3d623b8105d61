#!/bin/sh
# usage: server.sh prepare DIRECTORY
#        server.sh postgresql|nginx DIRECTORY root|user SECONDS PROFILER [ARGUMENT]...
#
# Runs a server under PROFILER, as root or as an ordinary user, and a client outside the profile
# for SECONDS. The profile is left in DIRECTORY/output. `prepare` creates the database.
set -eu

action=$1
directory=$2
postgresql_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
as_user=
user_id=$(id -u)
if [ "$user_id" = 0 ]; then
	user_id=65534
	as_user="setpriv --reuid=$user_id --regid=$user_id --clear-groups"
fi

make_user_directory() {
	rm -rf "$1"
	install -d -m 755 -o "$user_id" "$1"
}

run_pgbench() {
	$as_user "$postgresql_bin/pgbench" -h "$directory/state" -U bench "$@" postgres
}

prepare_directory() {
	# The ordinary user may have no access to the build directory.
	cp -R "$(dirname "$(command -v kgmonctl)")/.." installed
	echo hello >index.html
	chmod -R a+rX .
	make_user_directory template
	make_user_directory state
	$as_user "$postgresql_bin/initdb" --no-sync --no-locale -A trust -U bench template/data
	cat >>template/data/postgresql.conf <<-EOF
		listen_addresses = ''
		unix_socket_directories = '$directory/state'
		unix_socket_permissions = 0700
		fsync = off
		autovacuum = off
	EOF
	$as_user "$postgresql_bin/pg_ctl" -D template/data -w start
	trap '$as_user "$postgresql_bin/pg_ctl" -D template/data -w stop' EXIT
	run_pgbench --initialize --scale=2 --quiet
}

# Runs its arguments until they succeed, for as long as the profiler runs and at most 20 s.
wait_until() {
	for _ in $(seq 400); do
		"$@" && return
		kill -0 "$profiler_pid"
		sleep 0.05
	done
	echo "server.sh: timed out waiting for: $*" >&2
	return 1
}

stop_server() {
	[ ! -s "$pid_file" ] || kill -TERM "$(head -n 1 "$pid_file")"
	wait "$profiler_pid"
}

start_server() {
	(cd output && exec "$@") &
	profiler_pid=$!
	trap stop_server EXIT
	trap 'exit 1' INT TERM
}

# PostgreSQL refuses to run as root, so root's profiler starts it through setpriv.
profile_postgresql() {
	cp -a template/data state/data
	pid_file=state/data/postmaster.pid
	# shellcheck disable=SC2086 # lists of words
	start_server $profiler_prefix "$@" $server_prefix "$postgresql_bin/postgres" \
		-D "$directory/state/data"
	wait_until grep -qs ready "$pid_file"
	run_pgbench --no-vacuum --client=2 --time="$seconds"
}

# nginx writes its PID file after it has bound the port, so wrk cannot reach another server.
profile_nginx() {
	port=$((20000 + $$ % 10000))
	pid_file=state/nginx.pid
	cat >nginx.conf <<-EOF
		daemon off;
		worker_processes 1;
		pid $directory/$pid_file;
		events {}
		http {
			access_log off;
			$(for kind in client_body proxy fastcgi uwsgi scgi; do
				echo "${kind}_temp_path $directory/state/$kind;"
			done)
			server { listen 127.0.0.1:$port; root $directory; }
		}
	EOF
	# shellcheck disable=SC2086 # a list of words
	start_server $profiler_prefix "$@" /usr/sbin/nginx -e stderr -c "$directory/nginx.conf"
	wait_until test -s "$pid_file"
	wrk --threads 1 --connections 16 --duration "${seconds}s" "http://127.0.0.1:$port/index.html"
}

umask 022
cd "$directory"
if [ "$action" = prepare ]; then
	prepare_directory
	exit
fi

PATH=$directory/installed/bin:$PATH
make_user_directory state
if [ "$3" = root ]; then
	profiler_prefix='' server_prefix=$as_user
	rm -rf output
	mkdir output
else
	profiler_prefix=$as_user server_prefix=''
	make_user_directory output
fi
seconds=$4
shift 4
# Both users create segments here.
chmod 1777 "$KERNELPROF_DIR"
"profile_$action" "$@"
