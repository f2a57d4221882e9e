#!/bin/sh
# Stands in for rustdoc, and lets a stable one write JSON. If cargo itself saw this variable, the build scripts that watch
# it would run again, and everything would be rebuilt.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
