# src/test/modules/test_buffer_hint/Makefile

MODULES = test_buffer_hint
PGFILEDESC = "test_buffer_hint - test code for lock-free buffer lookups"

EXTENSION = test_buffer_hint
DATA = test_buffer_hint--1.0.sql

REGRESS = test_buffer_hint

# Injection points affect the whole cluster.
NO_INSTALLCHECK = 1

subdir = src/test/modules/test_buffer_hint
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
