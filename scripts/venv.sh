#!/bin/sh
# Makes sure that build/venv has the packages of a requirements file.
set -eu

venv=build/venv
stamp=$venv/$(echo "$1" | tr / -)
cmp -s "$1" "$stamp" && exit 0
echo "Installing the Python packages of $1 into $venv" >&2
[ -x $venv/bin/pip ] || python3 -m venv $venv || /usr/bin/python3 -m venv --clear $venv
$venv/bin/pip install --quiet --no-compile --requirement "$1"
cp "$1" "$stamp"
