// Package e2e tests the built lastword binary from outside, with a real
// redis-server. The files named harness_*_test.go hold what the tests share,
// and internal/harness what they share with the fault run and the limits.
// Those named docs_*_test.go run the snippets of the Markdown files.
package e2e
