#!/bin/sh
# npm writes this file last, so an interrupted install is done again.
[ -f node_modules/.package-lock.json ] || npm ci --include=dev --no-audit --no-fund
