#!/bin/sh
# Makes a virtual environment with MindSpore Lite, and prints the path of its interpreter. Where
# that cannot be done, it says why and prints nothing.
#
#   mslite_env.sh FOLDER
set -eu
python=$1/bin/python

give_up() {
  echo "MindSpore Lite is left out: $1." >&2
  exit 0
}

find_python37() {
  for candidate in python3.7 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.7*/bin/python; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 7))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  return 1
}

if ! "$python" -c 'import mindspore_lite' >/dev/null 2>&1; then
  [ "$(uname -m)" = x86_64 ] || give_up "its wheel is for x86-64 only"
  base=$(find_python37) || give_up "its wheel needs Python 3.7, and PATH and pyenv have none"
  "$base" -m venv "$1" >&2
  "$python" -m pip install --quiet --disable-pip-version-check \
    mindspore-lite==2.0.0 numpy==1.21.6 >&2 || give_up "pip could not install it"
fi
echo "$python"
