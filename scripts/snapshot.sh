# shellcheck shell=bash
# Sourced by the scripts that use gcpsettle from another module. It publishes the
# commit in $1, or HEAD, as the latest version, and leaves the shell in an empty folder.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
module=github.com/gcpsettle/gcpsettle
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

git init --quiet "$work/origin"
git -C "$root" archive "${1:-HEAD}" | tar -x -C "$work/origin"
git -C "$work/origin" add --all
git -C "$work/origin" -c user.name=gcpsettle -c user.email=gcpsettle@example.com -c commit.gpgsign=false commit --quiet --message snapshot

# Git fetches the module's URL from the snapshot, and may use no other protocol.
# Dependencies come from the usual proxy.
export GOWORK=off GONOPROXY=$module GONOSUMDB=$module GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0="url.file://$work/origin.insteadOf" GIT_CONFIG_VALUE_0="https://$module"

# add_gcpsettle runs the README's "go get" line, and nothing after it.
add_gcpsettle() {
	local line commit
	line=$(grep -m1 -o "go get ${module}[^\`#]*" "$root/README.md")
	echo "+ $line"
	$line
	commit=$(git -C "$work/origin" rev-parse --short=12 HEAD)
	if [[ $(go list -m "$module") != *-"$commit" ]]; then
		echo "That fetched $(go list -m "$module"), which is not the snapshot." >&2
		return 1
	fi
}

mkdir "$work/app"
cd "$work/app" || exit
