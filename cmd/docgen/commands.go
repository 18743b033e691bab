package main

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/cli"
)

func writeCommands(p *page) error {
	root := cli.Command()
	all := leaves(root)
	p.paragraph("# Commands")
	p.paragraph("`metalbus COMMAND --help` prints the same. [The command line](../cli.md) explains contexts, manifests and output.")
	index := [][]string{{"Command", "Description"}}
	for _, cmd := range all {
		index = append(index, []string{link(nameOf(cmd)), prose(cmd.Short)})
	}
	p.table(index)
	_, exitCodes, _ := strings.Cut(root.Long, "\n\n")
	p.paragraph("## Every command\n\n```text\n%s\n%s\n```", unindent(root.PersistentFlags().FlagUsages()), exitCodes)
	for _, cmd := range all {
		cmd.DisableFlagsInUseLine = true
		p.paragraph("## %s\n\n%s", nameOf(cmd), prose(cmp.Or(cmd.Long, cmd.Short+".")))
		p.paragraph("```text\n%s\n```", strings.TrimSpace(cmd.UseLine()+"\n\n"+cmd.LocalFlags().FlagUsages()))
		if cmd.Example != "" {
			p.paragraph("```sh\n%s\n```", unindent(cmd.Example))
		}
	}
	return nil
}

func leaves(cmd *cobra.Command) (all []*cobra.Command) {
	for _, child := range cmd.Commands() {
		if child.Runnable() && !child.Hidden {
			all = append(all, child)
		}
		all = append(all, leaves(child)...)
	}
	return all
}

func nameOf(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

var indent = regexp.MustCompile(`(?m)^  `)

func unindent(text string) string { return indent.ReplaceAllString(text, "") }
