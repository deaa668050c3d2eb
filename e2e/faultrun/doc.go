// Package faultrun breaks real nodes, Redis servers, producers and viewers on a
// seeded schedule, and gives what they recorded to package check. See docs/faults.md.
package faultrun
