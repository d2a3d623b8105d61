# Builds the GoogleTest library from Debian's source package, into the directory "objects".
SOURCE := /usr/src/googletest/googletest
NAMES := $(filter-out gtest-all,$(basename $(notdir $(sort $(wildcard $(SOURCE)/src/*.cc)))))

objects/libgtest.a: $(NAMES:%=objects/%.o)
	$(if $^,,$(error $(SOURCE) is missing: install googletest))
	ar rcs $@ $^

objects/%.o: $(SOURCE)/src/%.cc | objects
	g++ -std=c++17 -O0 -w -I$(SOURCE) -I$(SOURCE)/include -c -o $@ $<

objects:
	mkdir $@
