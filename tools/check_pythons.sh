#!/usr/bin/env bash
# Tries the ROS-free part at both ends of the supported range, each in an environment of its own.
#   newest: the wheel on the newest Python with no constraints, as a user installs it
#   oldest: the quick tests on the Python and NumPy of ROS 2 Jazzy, and the oldest PyTorch
set -euo pipefail
cd "$(dirname "$0")/.."
uv=$PWD/.venv/bin/uv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# pyenv offers a version only when it is named. uv downloads one that is missing.
environment() { PYENV_VERSION=$1 "$uv" venv --quiet --python "$1" "$scratch/env"; }
install() { "$uv" pip install --quiet --python "$scratch/env" "$@"; }

mkdir "$scratch/source"
git ls-files -z | xargs -0 cp --parents --target-directory "$scratch/source"
"$uv" build --quiet --wheel --python .venv --out-dir "$scratch" "$scratch/source"
wheel=$(echo "$scratch"/*.whl)

case $1 in
  newest)
    environment 3.15
    install "$wheel"
    cd "$scratch"
    env/bin/rail-bev simulate run --frames 2 --out run
    env/bin/rail-bev detect run --out results
    grep -q '"state": *"blocked"' results/frames.jsonl
    ;;
  oldest)
    environment 3.12
    install "$wheel[test]" "numpy==1.26.*" "torch==2.11.*"
    OMP_NUM_THREADS=1 "$scratch/env/bin/pytest" -q -p no:cacheprovider "${@:2}"
    ;;
esac
