package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/testkit/eventcheck"
	"github.com/metalbus/metalbus/test/site"
)

const root = "../.."

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// command is one line of a guide's sh block. A text block after that shows some
// of the output of its last line.
type command struct {
	line  string
	shows []string
}

var fences = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// goExample is the program that the guides' go blocks quote.
const goExample = root + "/examples/client/main.go"

func unindented(code string) string { return strings.ReplaceAll(code, "\t", "") }

func commandsIn(t *testing.T, guide string) (all []command) {
	for _, block := range fences.FindAllStringSubmatch(read(t, filepath.Join(root, guide)), -1) {
		lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(block[2], "\\\n", "")), "\n")
		if block[1] == "text" {
			require.True(t, len(all) > 0 && all[len(all)-1].shows == nil, "this is the output of no command: %s", block[2])
			all[len(all)-1].shows = lines
			continue
		}
		if block[1] == "go" {
			assert.Contains(t, unindented(read(t, goExample)), unindented(block[2]), "a guide's Go code is from the example that it runs")
			continue
		}
		require.Equal(t, "sh", block[1], "a guide's blocks are sh, text or go, so that no command goes untested: %s", block[2])
		for _, line := range lines {
			all = append(all, command{line: line})
		}
	}
	require.NotEmpty(t, all)
	return all
}

var number = regexp.MustCompile(`\d[\d.:ms]*`)

// firstMissing gives the first of the lines that output lacks in its place.
// Numbers and the widths of columns may differ, and … stands for any text.
func firstMissing(lines []string, output string) string {
	plain := func(line string) string { return strings.Join(strings.Fields(number.ReplaceAllString(line, "0")), " ") }
	for printed := range strings.Lines(output) {
		if len(lines) == 0 {
			break
		}
		if regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(plain(lines[0])), "…", ".*") + "$").MatchString(plain(printed)) {
			lines = lines[1:]
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return lines[0]
}

var (
	needsTools = regexp.MustCompile(`^(nats|curl|\S+\.sh)\b`)
	onlyReads  = regexp.MustCompile(`^(bin/)?metalbus (get|describe|capacity|usage|console \S+ --log)\b`)
)

// goRun stands in for `go run`, since a reader's folder is no module. It builds
// the program in the repository, unless bin has it.
const goRun = `go() {
	program=$PWD/bin/${2##*/}
	[ "$1" = run ] && { [ -e "$program" ] || CGO_ENABLED=0 command go build -C "$repository" -o "$program" "$2"; } && shift 2 && "$program" "$@"
}
`

// reader types a guide's commands, in a folder with bin/metalbus and the examples.
type reader struct {
	t   *testing.T
	dir string
	// prelude opens each command's shell. It gathers the exports.
	prelude string
	dev     *site.DevProcess
}

// follow runs either the guide's commands that need only Go, or the others.
// Both times it starts dev and runs the exports.
func follow(t *testing.T, guide string, withTools bool) {
	repository, err := filepath.Abs(root)
	require.NoError(t, err)
	r := &reader{t: t, dir: t.TempDir()}
	r.prelude = "set -e; unset METALBUS_CONTEXT; cd '" + r.dir + "'; repository='" + repository + "'\n" + goRun
	require.NoError(t, os.Mkdir(filepath.Join(r.dir, "bin"), 0o700))
	for from, to := range map[string]string{site.Binary(t): "bin/metalbus", repository + "/examples": "examples"} {
		require.NoError(t, os.Symlink(from, filepath.Join(r.dir, to)))
	}
	var finally []func()
	for _, c := range commandsIn(t, guide) {
		typed, comment, _ := strings.Cut(c.line, "  # ")
		switch words := strings.Fields(typed); {
		case words[0] == "export":
			r.prelude += typed + "\n"
		case strings.HasPrefix(typed, "bin/metalbus dev"):
			r.startDev(words[2:], withTools)
		case needsTools.MatchString(typed) != withTools:
		case words[0] == "make":
			// It cannot run inside the tests, which it runs or builds.
			assert.Regexp(t, `(?m)^[^#\n]*\b`+regexp.QuoteMeta(strings.Join(words, " "))+`( |$)`, read(t, root+"/.ci/run"))
		case comment == "keeps running":
			finally = append(finally, r.leaveRunning(typed, c.shows))
		default:
			r.run(typed, c.shows)
		}
	}
	for _, check := range finally {
		check()
	}
	if !withTools {
		site.Check(t, r.dev.ConfigFile, r.dev.SimURL)
	}
}

// startDev spares the test the simulated hardware's delays.
func (r *reader) startDev(flags []string, export bool) {
	r.dev = site.SpawnDev(r.t, filepath.Join(r.dir, ".metalbus"), append(flags, "--instant", "--no-packets")...)
	if export {
		line := regexp.MustCompile(`export .*NATS_URL.*\n`)
		require.Eventually(r.t, func() bool { return line.MatchString(r.dev.Output()) }, site.Patience, 10*time.Millisecond)
		r.prelude += line.FindString(r.dev.Output())
	}
}

// run repeats a command that only reads, since what it is to show may be on its way.
func (r *reader) run(line string, shows []string) {
	attempt := func(t require.TestingT) {
		output, err := site.Command(r.t, "sh", "-c", r.prelude+line).CombinedOutput()
		require.NoError(t, err, "%s\n%s", line, output)
		require.Empty(t, firstMissing(shows, string(output)), "%s\n%s", line, output)
	}
	if onlyReads.MatchString(line) {
		require.EventuallyWithT(r.t, func(t *assert.CollectT) { attempt(t) }, site.Patience, 200*time.Millisecond)
	} else {
		attempt(r.t)
	}
}

// leaveRunning returns once the command has printed something. check is for
// when the commands after it have run.
func (r *reader) leaveRunning(line string, shows []string) (check func()) {
	require.NotEmpty(r.t, shows, "show what %s prints", line)
	p := site.Spawn(r.t, "sh", "-c", r.prelude+"exec "+line)
	require.Eventually(r.t, func() bool { return p.Output() != "" }, site.Patience, 10*time.Millisecond, line)
	return func() {
		require.EventuallyWithT(r.t, func(t *assert.CollectT) {
			assert.Empty(t, firstMissing(shows, p.Output()), line)
		}, site.Patience, 10*time.Millisecond)
		for _, event := range regexp.MustCompile(`(?m)^\{"specversion".*\n`).FindAllString(p.Output(), -1) {
			assert.NoError(r.t, eventcheck.Event([]byte(event)))
		}
	}
}
