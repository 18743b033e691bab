// Package reasons holds the troubleshooting page to the services' source.
package reasons

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
)

var (
	// takesReason matches the functions that report a wait or a failure.
	takesReason = regexp.MustCompile(`(?i)(^|\.)(waiting|retry|stalled|refused|say|notice|quarantine|setCondition|await\w+)$`)
	namesReason = regexp.MustCompile(`(?i)reason`)
	isReason    = regexp.MustCompile(`^"[A-Z][a-z]\w+"$`)
	// good are the reasons that need no explaining.
	good = []string{"Claimed", "Healthy", "Read", "WithinLimit"}
)

// reasonExpressions returns those of n's own expressions that stand where a reason does.
func reasonExpressions(n ast.Node) (found []ast.Expr) {
	named := func(name ast.Expr, values []ast.Expr, at int) {
		if namesReason.MatchString(types.ExprString(name)) && at < len(values) {
			found = append(found, values[at])
		}
	}
	switch n := n.(type) {
	case *ast.CallExpr:
		if takesReason.MatchString(types.ExprString(n.Fun)) {
			return n.Args
		}
	case *ast.KeyValueExpr:
		named(n.Key, []ast.Expr{n.Value}, 0)
	case *ast.ValueSpec:
		for at, name := range n.Names {
			named(name, n.Values, at)
		}
	case *ast.AssignStmt:
		for at, name := range n.Lhs {
			named(name, n.Rhs, at)
		}
	case *ast.FuncDecl:
		if results := n.Type.Results; results != nil && len(results.List[0].Names) > 0 {
			for inner := range ast.Preorder(n) {
				if r, ok := inner.(*ast.ReturnStmt); ok {
					named(results.List[0].Names[0], r.Results, 0)
				}
			}
		}
	}
	return found
}

func TestEveryWaitingAndFailureReasonIsExplained(t *testing.T) {
	page, err := os.ReadFile("../../docs/troubleshooting.md")
	require.NoError(t, err)
	var seen []string
	require.NoError(t, filepath.WalkDir("../../services", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		require.NoError(t, err)
		for n := range ast.Preorder(file) {
			for _, e := range reasonExpressions(n) {
				if literal, ok := e.(*ast.BasicLit); ok && isReason.MatchString(literal.Value) {
					reason := strings.Trim(literal.Value, `"`)
					seen = append(seen, reason)
					assert.True(t, slices.Contains(good, reason) || strings.Contains(string(page), "`"+reason+"`"),
						"docs/troubleshooting.md lacks `%s`, from %s", reason, path)
				}
			}
		}
		return nil
	}))
	assert.Subset(t, seen, []string{"NoHostAvailable", "RetryLimitReached", "SubnetFull", "NotTakenUp", "LimitRoundsToZero"}, "the search itself must work")
}

func TestEveryStepInTheManualCanBeGivenAnExpectedTime(t *testing.T) {
	page, err := os.ReadFile("../../docs/troubleshooting.md")
	require.NoError(t, err)
	jobs, err := os.ReadFile("../../docs/jobs.md")
	require.NoError(t, err)
	_, resources, _ := strings.Cut(string(page), "\n## Instances\n")
	var (
		// Tables with another heading are of conditions that are no steps.
		table     = regexp.MustCompile("(?m)^\\| Reason( in `Recovered`)? \\|.*\n(\\|.*\n)+")
		firstCell = regexp.MustCompile("(?m)^\\| `[^|]+")
		word      = regexp.MustCompile("`([A-Z]\\w+)`")
	)
	rows := strings.Join(table.FindAllString(resources+string(jobs), -1), "")
	var seen []string
	for _, match := range word.FindAllStringSubmatch(strings.Join(firstCell.FindAllString(rows, -1), ""), -1) {
		seen = append(seen, match[1])
		assert.True(t, match[1] == "Job" || config.IsStepReason(match[1]), "internal/config/reasons.go lacks %s", match[1])
	}
	assert.Subset(t, seen, []string{"Wiping", "EraseDue", "JobPurged"}, "the search itself must work")
}
