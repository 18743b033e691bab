// Package version says which release this program is.
package version

import "runtime/debug"

// release is set by the linker, for a build from a tree without Git's data.
var release string

// String returns the release, or what Go makes of the commit.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
