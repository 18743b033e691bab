package e2e

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeSpans = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	links     = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headings  = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

// anchors are those that GitHub gives a page's headings.
func anchors(text string) (all []string) {
	for _, heading := range headings.FindAllStringSubmatch(fences.ReplaceAllString(text, ""), -1) {
		all = append(all, strings.Map(func(r rune) rune {
			switch {
			case r == ' ':
				return '-'
			case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
				return unicode.ToLower(r)
			}
			return -1
		}, heading[1]))
	}
	return all
}

func TestLinksHoldAndTheReadmeListsEveryPage(t *testing.T) {
	top, _ := filepath.Glob(root + "/docs/*.md")
	nested, _ := filepath.Glob(root + "/docs/*/*.md")
	pages := append(top, nested...)
	require.NotEmpty(t, nested)
	readme := filepath.Join(root, "README.md")
	var listed []string
	for _, page := range append(pages, readme) {
		for _, link := range links.FindAllStringSubmatch(codeSpans.ReplaceAllString(read(t, page), ""), -1) {
			address, err := url.Parse(link[1])
			require.NoError(t, err, page)
			if address.IsAbs() {
				continue
			}
			target := page
			if address.Path != "" {
				target = filepath.Join(filepath.Dir(page), address.Path)
			}
			if page == readme {
				listed = append(listed, target)
			}
			if _, err := os.Stat(target); assert.NoError(t, err, page) && address.Fragment != "" {
				assert.Contains(t, anchors(read(t, target)), address.Fragment, "%s links to %s", page, link[1])
			}
		}
	}
	assert.Subset(t, listed, pages)
}
