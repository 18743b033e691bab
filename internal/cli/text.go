package cli

import (
	"strconv"
	"strings"
	"unicode"
)

// printable escapes what would steer a terminal or forge a line, since tenants'
// text reaches the operator's screen.
func printable(text string) string { return printableBut("", text) }

// printableBut leaves the characters in kept as they are.
func printableBut(kept, text string) string {
	var b strings.Builder
	for _, r := range text {
		if steers(r) && !strings.ContainsRune(kept, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
