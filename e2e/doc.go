// Package e2e tests the built lastword binary from outside, with a real
// redis-server. The files named harness_*_test.go hold what the tests share.
package e2e
