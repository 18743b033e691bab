// Command docgen writes docs/reference from the schemas, the package events and
// the command line's help. It runs in the repository's root.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	for name, write := range map[string]func(*page) error{"kinds.md": writeKinds, "events.md": writeEvents, "commands.md": writeCommands} {
		var p page
		p.paragraph("<!-- Made by `make generate`. Do not edit. -->")
		err := write(&p)
		if err == nil {
			err = os.WriteFile(filepath.Join("docs", "reference", name), []byte(strings.TrimSpace(p.String())+"\n"), 0o644)
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "docgen: %s: %v\n", name, err)
			os.Exit(1)
		}
	}
}

// page is a Markdown file.
type page struct{ strings.Builder }

func (p *page) paragraph(format string, args ...any) { fmt.Fprintf(p, format+"\n\n", args...) }

// table takes its titles from the first row.
func (p *page) table(rows [][]string) {
	for i, row := range rows {
		for _, cell := range row {
			p.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		if p.WriteString("|\n"); i == 0 {
			p.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	p.WriteString("\n")
}

func code(text string) string { return "`" + text + "`" }

// prose keeps Markdown from reading marks into plain text.
var prose = strings.NewReplacer("<", `\<`, "*", `\*`).Replace

func link(heading string) string {
	return "[" + heading + "](#" + strings.ToLower(strings.ReplaceAll(heading, " ", "-")) + ")"
}
