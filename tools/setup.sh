#!/usr/bin/env bash
# Development set-up into .venv; safe to run again. Uses the sourced ROS 2 if there is one, else wheels.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=$PWD/.venv
python=$venv/bin/python

install() { "$venv/bin/uv" pip install --python "$python" "$@"; }
can_import() { "$python" -c "import $1" 2>/dev/null; }

if [[ -n ${ROS_DISTRO:-} ]]; then
  # ROS's own Python and NumPy, which its compiled modules were built against.
  base=/usr/bin/python3
  options=(--system-site-packages)
  ros=("numpy==$("$base" -c 'import numpy; print(numpy.__version__)')" "setuptools<80")
else
  version=$(<.python-version)
  base=python$version
  options=()
  "$base" -c 'import ensurepip' 2>/dev/null || {
    echo "Python $version is needed. Install it with 'sudo apt install $base-venv $base-dev'," \
      "'uv python install $version' or 'pyenv install $version'." >&2
    exit 1
  }
  ros=(--requirement tools/ros-wheels.txt)
  command -v cmake >/dev/null || ros+=("cmake<4")
fi

if [[ $("$python" --version 2>/dev/null) != $("$base" --version) || ! -x $venv/bin/uv ]]; then
  echo "Making .venv with $("$base" --version)"
  "$base" -m venv --clear "${options[@]}" "$venv"
  "$python" -m pip install --quiet uv
fi

echo "Installing PyTorch and the other dependencies into .venv"
install "${ros[@]}" --editable ".[ray,test,lint]"
# GPU builds of PyTorch bring Triton. Elsewhere the tests run the kernels in its interpreter.
can_import triton || install --no-deps triton

site=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
if [[ -n ${ROS_DISTRO:-} ]]; then
  can_import vision_msgs || { echo "Missing: sudo apt install ros-$ROS_DISTRO-vision-msgs" >&2; exit 1; }
  exit
fi

# The wheels lack message_filters and two message packages.
[[ -d $site/message_filters ]] || cp tools/stand_ins/message_filters.py "$site"
can_import "tf2_msgs.msg, vision_msgs.msg" && exit

echo "Building the message stand-ins"
# The wheels' CMake files name their builder's Python.
include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
find "$venv/share" -name '*.cmake' -exec sed -Ei \
  "s#/opt/python/cp[0-9]+-cp[0-9]+/include/python[0-9.]+#$include#g; s#/opt/python/cp[0-9]+-cp[0-9]+/lib#$venv/lib#g" {} +
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
PATH=$venv/bin:$PATH AMENT_PREFIX_PATH=$venv CMAKE_PREFIX_PATH=$venv \
  colcon --log-base "$build/log" build --base-paths tools/stand_ins --build-base "$build/build" \
  --merge-install --install-base "$build/install" --cmake-args -DPython3_EXECUTABLE="$python" -Wno-dev
cp -r "$build"/install/{lib,share} "$venv"
