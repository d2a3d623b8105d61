/* bfd.h refuses to be included by a program that has not named itself. */
#pragma once

#define PACKAGE "kernelprof"
#include <bfd.h>
