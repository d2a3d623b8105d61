# Installing and packaging. Paths are passed in the environment, so they may hold any character.

.PHONY: install uninstall deb
install uninstall deb: export BUILD := $(BUILD)
install uninstall deb: export VERSION := $(VERSION)
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: all ## install under PREFIX (/usr/local), within DESTDIR if that is set
	@sh packaging/install.sh install

uninstall: ## remove the installed files
	@sh packaging/install.sh uninstall

deb: all ## build a Debian package in the build directory
	@sh packaging/deb.sh
