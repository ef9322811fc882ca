#!/usr/bin/env bash
# Installs spm into a clean environment outside the checkout, and runs `spm demo` there.
# Usage: check_package.sh PYTHON PACKAGE, where PACKAGE is a wheel, an sdist or a git URL.
# Requires uv on the PATH.
set -euo pipefail
python=$("$1" -c 'import sys; print(sys.executable)')
package=$2
project_root=$(cd "$(dirname "$0")/.." && pwd)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
unset PYTHONPATH
cd "$temporary_directory"

uv venv --quiet --seed --python "$python" env
export VIRTUAL_ENV=$temporary_directory/env PATH=$temporary_directory/env/bin:$PATH
echo "== $package on $(python --version)"

uv pip install --quiet --requirements "$project_root/pyproject.toml" # much faster than pip
pip install --quiet --disable-pip-version-check "$package"
pip check
spm demo
