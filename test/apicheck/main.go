// Command apicheck reports each break of the public Go API and the schemas,
// against baseline.txt. It runs in the repository's root. With -record it
// writes a new baseline.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
)

const baselineFile = "test/apicheck/baseline.txt"

var publicPackages = []string{"./events", "./pkg/...", "./schemas"}

func main() {
	record := flag.Bool("record", false, "write a new baseline")
	flag.Parse()
	if err := run(*record); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

func run(record bool) error {
	now := facts{}
	if err := errors.Join(now.addPackages(publicPackages), now.addSchemas(os.DirFS("schemas"))); err != nil {
		return err
	}
	if record {
		return os.WriteFile(baselineFile, []byte(now.String()), 0o644)
	}
	text, err := os.ReadFile(baselineFile)
	if err != nil {
		return err
	}
	baseline, err := parseFacts(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", baselineFile, err)
	}
	if found := breaks(baseline, now); len(found) > 0 {
		return fmt.Errorf("these changes break users:\n  %s\nundo them or, if the break is meant, run `make record-api`", strings.Join(found, "\n  "))
	}
	return nil
}
