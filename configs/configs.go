// Package configs builds the annotated settings file into the binary, where its
// comments are the help of the flags.
package configs

import _ "embed"

// Reference is lastword.yaml: every setting, at its default, explained.
//
//go:embed lastword.yaml
var Reference string
