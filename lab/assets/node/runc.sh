#!/bin/sh
# Only in rootless mode does runc put up with cgroups that it cannot write.
exec /usr/sbin/runc --rootless=true "$@"
