//go:build !linux && !darwin

package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

func (p *process) runCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: runUsage, Short: runSummary + " (Linux and macOS only)", DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return fmt.Errorf("`lastword run` is unsupported on %s; it needs Linux (WSL will do) or macOS", runtime.GOOS)
		},
	}}
}
