// Package limits takes the built binary to each of its limits and past it, under a
// cap on memory and CPU time. The caps need Linux. See docs/faults.md.
package limits
