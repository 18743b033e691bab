// Package textfile reads a file as an editor may have saved it.
package textfile

import (
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read drops a byte order mark, and turns UTF-16 that has one into UTF-8. It
// refuses more than maxMiB, with the advice.
func Read(r io.Reader, maxMiB int, advice string) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(maxMiB)<<20+1))
	if err == nil && len(text) > maxMiB<<20 {
		return nil, fmt.Errorf("larger than %d MiB: %s", maxMiB, advice)
	}
	return text, err
}
