# Every target does its own set-up, into .venv.
SHELL := bash
BIN := .venv/bin
READY := .venv/ready
QUICK_TESTS := test/geometry test/io test/bev/test_rails.py test/onboard/test_settings.py \
	test/bev/runtime/test_model_files.py::test_a_released_model_still_runs
# An installed ROS 2 is used in preference to the wheels, the newest first.
ROS_SETUP ?= $(firstword $(foreach release,lyrical kilted jazzy,$(wildcard /opt/ros/$(release)/setup.bash)))
WITH_ROS := $(if $(ROS_SETUP),source $(ROS_SETUP) &&)

.PHONY: setup test demo lint newest oldest

setup: $(READY)

$(READY): setup.py .python-version $(shell find tools -type f -not -name '*.pyc')
	$(WITH_ROS) tools/setup.sh
	touch $@

# ROS's launch_testing plugins break pytest 9.
test: setup
	$(WITH_ROS) OMP_NUM_THREADS=1 $(BIN)/pytest -p no:launch_testing -p no:launch_ros -n 2 --dist loadfile $(ARGS)

demo: setup
	$(WITH_ROS) $(BIN)/rail-bev demo --out out/demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

newest: setup
	tools/check_pythons.sh newest

oldest: setup
	tools/check_pythons.sh oldest $(QUICK_TESTS)
