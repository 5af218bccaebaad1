# With ROS sourced, the environment is built on the system's packages. Without, rclpy comes as wheels.
PYTHON ?= python3
ifdef ROS_DISTRO
VENV ?= .venv-ros
VENV_OPTIONS = --system-site-packages
EXTRAS = all,test
else
VENV ?= .venv
EXTRAS = all,test,ros-wheels
endif
BIN = $(VENV)/bin
READY = $(VENV)/.ready

# The wheels set this once their libraries are on the path, which is not so in another environment.
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: install demo test lint bench

install: $(READY)

$(READY): setup.py
	$(PYTHON) -m venv $(VENV_OPTIONS) $(VENV)
	touch $(VENV)/COLCON_IGNORE
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@

demo: $(READY)
	$(BIN)/npml demo $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
