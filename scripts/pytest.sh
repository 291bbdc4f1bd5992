#!/bin/sh
# Runs pytest with whichever Python has it: the one on PATH, or the system's, where apt puts it.
python=python3
$python -c 'import pytest' 2>/dev/null || python=/usr/bin/python3
exec $python -m pytest "$@"
