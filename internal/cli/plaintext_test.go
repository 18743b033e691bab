package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestConsoleLogCannotSteerItsReadersTerminal(t *testing.T) {
	assert.Equal(t, "[ OK ] up\nls\n52;c;AAAA\\u009b\n", plainText("\x1bc[\x1b[0;32m OK \x1b[0m] up\r\nlx\b \bs\r\n\x1b]52;c;AAAA\a\u009b"))
}
