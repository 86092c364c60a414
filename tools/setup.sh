#!/usr/bin/env bash
# Development set-up into .venv; safe to run again. Uses the sourced ROS 2 if there is one, else wheels.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=$PWD/.venv
python=$venv/bin/python

pip_install() { "$python" -m pip install --quiet "$@"; }
can_import() { "$python" -c "import $1" 2>/dev/null; }

if [[ -n ${ROS_DISTRO:-} ]]; then
  # ROS's own Python and NumPy, which its compiled modules were built against.
  [[ -x $python ]] || /usr/bin/python3 -m venv --system-site-packages "$venv"
  ros=("numpy<2" "setuptools<80")
else
  [[ -x $python ]] || python3 -m venv "$venv"
  ros=(--requirement tools/ros-wheels.txt)
  command -v cmake >/dev/null || ros+=("cmake<4")
fi

echo "Installing PyTorch and the other dependencies into .venv (a few minutes the first time)"
pip_install torch==2.13.0 "${ros[@]}" --editable ".[ray,odometry,test,lint]"
# GPU builds of PyTorch bring Triton. Elsewhere the tests run the kernels in its interpreter.
can_import triton || pip_install --no-deps triton==3.6.0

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
