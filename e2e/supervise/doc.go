// Package supervise tests `lastword run`, `audit` and `files` with real processes.
package supervise
