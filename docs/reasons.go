// Package docs gives programs what only the manual lists.
package docs

import (
	_ "embed"
	"strings"
)

// A test holds this page to the reasons in the services' source.
//
//go:embed troubleshooting.md
var troubleshooting string

// Explains reports whether a condition can show the reason.
func Explains(reason string) bool { return strings.Contains(troubleshooting, "`"+reason+"`") }
