#!/bin/sh
# Lets a stable rustdoc write JSON. Were the variable set for cargo, it would compile every dependency again.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
