package site

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var shellBlock = regexp.MustCompile("(?ms)^ *```sh\n(.*?)^ *```$")

// ShellBlocks returns the sh blocks under a second-level heading of a page of the manual.
func ShellBlocks(t testing.TB, path, heading string) (blocks []string) {
	t.Helper()
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, block[1])
	}
	require.NotEmpty(t, blocks, "%s has no commands under %q", path, heading)
	return blocks
}
