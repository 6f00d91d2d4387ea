# `make demo` and `make test` each set up .venv first. With a ROS 2 distribution sourced they build on it,
# and otherwise on ROS 2 wheels. `make test WHEELS=jazzy VENV_DIR=../jazzy` takes other wheels, in another folder.

SHELL := bash
WHEELS := kilted
VENV_DIR := .venv
VENV := $(abspath $(VENV_DIR))
WORKSPACE := $(VENV)/workspace
PIP := "$(VENV)/bin/pip" install --constraint environment/constraints.txt
SITE = $$("$(VENV)/bin/python" -c "import sysconfig; print(sysconfig.get_path('purelib'))")
COLCON := "$(VENV)/bin/python" -m colcon --log-base "$(WORKSPACE)/log" build --merge-install \
	--build-base "$(WORKSPACE)/build" --install-base "$(WORKSPACE)/install"
CMAKE_ARGS := --cmake-args --no-warn-unused-cli -DPython3_EXECUTABLE="$(VENV)/bin/python"

ifdef ROS_DISTRO
PYTHON ?= /usr/bin/python3
RUN := source "$(WORKSPACE)/install/local_setup.bash" && PATH="$(VENV)/bin:$$PATH"
else
PYTHON ?= $(firstword $(shell command -v python$(file <.python-version)) python3)
RUN := PATH="$(VENV)/bin:$$PATH"
endif

.PHONY: setup demo test lint

setup: $(VENV_DIR)/.compiled

demo: setup
	$(RUN) loop-closure demo

test: setup lint
	$(RUN) pytest --numprocesses 2 --dist worksteal

lint: $(VENV_DIR)/.test-tools
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/mypy"

$(VENV_DIR)/.test-tools: $(VENV_DIR)/.installed
	$(PIP) --editable ".[test,learned]" --config-settings editable_mode=compat
	touch $@

# The compat mode puts the checkout on sys.path, ahead of the workspace, from which it takes only the messages.
$(VENV_DIR)/.installed: $(VENV_DIR)/.ros setup.cfg environment/constraints.txt
	$(PIP) --editable . --config-settings editable_mode=compat
	touch $@

$(VENV_DIR)/.compiled: $(VENV_DIR)/.built $(shell find loop_closure_ros -name "*.py")
	$(RUN) loop-closure compile
	touch $@

INTERFACES := CMakeLists.txt package.xml $(wildcard msg/*.msg srv/*.srv)

ifdef ROS_DISTRO

$(VENV_DIR)/.ros:
	environment/install-debian-packages python3-venv
	$(PYTHON) -m venv --system-site-packages $(VENV_DIR)
	$(PIP) --upgrade pip
	$(PIP) colcon-bash colcon-recursive-crawl colcon-ros
	touch $@

$(VENV_DIR)/.built: $(VENV_DIR)/.installed $(INTERFACES) $(shell find loop_closure_ros config launch -name "*.py" -o -name "*.yaml")
	$(COLCON) --paths . $(CMAKE_ARGS)
	touch $@

else

# The wheels name an include folder of the machine that built them.
$(VENV_DIR)/.ros: environment/ros-wheels-$(WHEELS).txt
	environment/install-debian-packages cmake g++ python3-dev python3-venv
	test -d $(VENV_DIR)/bin || $(PYTHON) -m venv $(VENV_DIR)
	$(PIP) --requirement environment/ros-wheels-$(WHEELS).txt
	sed -i -E 's#(INTERFACE_INCLUDE_DIRECTORIES) "/opt/python[^"]*"#\1 ""#' $(VENV_DIR)/share/*/cmake/export_*generator_pyExport.cmake
	touch $@

# The wheels put the environment's lib on the library path, so that nothing has to be sourced.
$(VENV_DIR)/.built: $(VENV_DIR)/.installed $(INTERFACES)
	PATH="$(VENV)/bin:$$PATH" AMENT_PREFIX_PATH="$(VENV)" CMAKE_PREFIX_PATH="$(VENV)" \
		$(COLCON) --symlink-install --paths . environment/tf2_msgs $(CMAKE_ARGS) \
		-DCMAKE_PROJECT_loop_closure_ros_INCLUDE="$(CURDIR)/environment/quick-messages.cmake"
	ln -sf "$(WORKSPACE)"/install/lib/*.so $(VENV_DIR)/lib/
	echo "$(WORKSPACE)"/install/lib/python3*/site-packages > "$(SITE)/workspace.pth"
	"$(VENV)/bin/python" -m compileall -q "$(WORKSPACE)"/install/lib/python3*/site-packages/*/{msg,srv}
	touch $@

endif
