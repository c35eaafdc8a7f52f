"""Whole-program tests. SPINWIRE_BUILD names the build directory (default: build)."""
