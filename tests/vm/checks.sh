# What the scripts that run in a guest have in common.
# shellcheck shell=sh

PATH=$PATH:/run/guest/prefix/bin

# expect STATUS COMMAND...
expect() {
	wanted=$1 status=0
	shift
	"$@" || status=$?
	[ "$status" = "$wanted" ] || { echo "FAILED, with $status and not $wanted: $*"; exit 1; }
}

# says STATUS PATTERN COMMAND...: leaves what it printed in $said.
says() {
	wanted=$1 pattern=$2 status=0
	shift 2
	said=$("$@" 2>&1) || status=$?
	[ "$status" = "$wanted" ] && echo "$said" | grep -Eq -- "$pattern" && return
	echo "FAILED, with $status, where $wanted and /$pattern/ were due: $*: $said"
	exit 1
}

# A web server that goes by two names. The guest has no network card.
start_test_host() {
	ip link set lo up
	ip address add 198.51.100.2/32 dev lo
	printf '127.0.0.1 localhost\n198.51.100.2 allowed.test other.test\n' >/run/hosts
	[ -e /etc/hosts ] || touch /etc/hosts
	mount --bind /run/hosts /etc/hosts
	mkdir /run/site
	echo hello >/run/site/index.html
	python3 -m http.server --bind 198.51.100.2 --directory /run/site 80 >/dev/null 2>&1 &
	expect 0 curl -so /dev/null --retry 60 --retry-delay 1 --retry-connrefused other.test
}

ALLOW='--allow allowed.test --allow-private 198.51.100.0/24'

# What sbx is for, with a control for each denial. Needs the test host, and a right to a cgroup.
# shellcheck disable=SC2086 # $ALLOW is several words
do_main_job() {
	HOME=$(mktemp -d)
	echo secret >"$HOME/key"
	mkdir "$HOME/project"
	cd "$HOME/project" || exit
	fill='dd if=/dev/zero of=/dev/null count=1 status=none'

	says 0 '^hello$' sbx-run $ALLOW --memory 64M --timeout 60s -- \
		sh -c "$fill bs=8M && curl -s allowed.test | tee page"
	expect 0 grep -q hello page
	says 6 'allow other.test' sbx-run $ALLOW -- curl -s other.test
	says 137 memory sbx-run --memory 64M -- sh -c "exec $fill bs=128M"
	says 1 'No such file' sbx-run cat ../key
	says 0 secret sbx-run --read ../key cat ../key
	says 1 'not permitted' sbx-run unshare --user true
	expect 0 unshare --user true
	says 126 'not an allowed program' sbx-run --program cat id
	says 0 hello sbx-run --program cat cat page

	id=$(sbx-ctl create --workspace-mode cow)
	expect 0 sbx-ctl exec "$id" -- touch new
	expect 1 test -e new
	expect 0 sbx-ctl apply "$id"
	expect 0 test -e new
	says 0 '^2$' python3 -c 'import sbx_run
with sbx_run.Sandbox.create_sync() as box:
    print(box.commands.run_sync("expr 1 + 1").stdout)'
	echo "ok: the main job, as user $(id -u) on $(uname -mr)"
}
