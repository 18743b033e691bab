//go:build bench

package bench

import (
	"bufio"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/test/site"
)

var importSize = flag.Int("rows", 5000, "the rows of the large import")

// importTimes run from the command's start.
type importTimes struct{ accepted, available, processor time.Duration }

func BenchmarkImport(b *testing.B) {
	small, large := timeImport(b, *importSize/10), timeImport(b, *importSize)
	ratio("s", large.accepted.Seconds(), small.accepted.Seconds()).reportAs(b, "accepted")
	ratio("s", large.available.Seconds(), small.available.Seconds()).reportAs(b, "available")
	ratio("s", large.processor.Seconds(), small.processor.Seconds()).reportAs(b, "processor")
}

func timeImport(b *testing.B, rows int) (took importTimes) {
	r := startRack(b, b.TempDir(), 1, "--spare", strconv.Itoa(rows))
	defer r.stop()
	operator := "--context=" + filepath.Join(r.Dir, install.OperatorFile)
	cmd := exec.CommandContext(b.Context(), site.Binary(b), "host", "import", "-", "--erase", "--wait", "--timeout=1h", operator)
	var problems strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(site.Run(b, "sim", "spreadsheet", operator)), &problems
	out, err := cmd.StdoutPipe()
	require.NoError(b, err)

	start, used, last := time.Now(), r.processor(), ""
	require.NoError(b, cmd.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if last = lines.Text(); strings.HasSuffix(last, fmt.Sprintf(" hosts: %d created", rows)) {
			took.accepted = time.Since(start)
		}
	}
	require.NoError(b, cmd.Wait(), "%s\n%s", last, &problems)
	took.available, took.processor = time.Since(start), r.processor()-used
	require.Positive(b, took.accepted, "the summary was not seen")
	require.Regexp(b, fmt.Sprintf(`s  %d available$`, rows), last)
	return took
}
