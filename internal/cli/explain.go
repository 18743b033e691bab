package cli

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/cli/fields"
	"github.com/metalbus/metalbus/pkg/api"
)

func explainCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "explain [KIND[.FIELD...]]",
		Short: "Describe the kinds, or one of them, or a field",
		Long:  "Describe the kinds, or one of them, or a field. It needs no server. The word spec may be left out of a path.",
		Example: `  metalbus explain instance
  metalbus explain instance.spec.image
  metalbus explain subnet.dhcp`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: fieldPaths,
		RunE: func(cmd *cobra.Command, args []string) error {
			path, field, err := findField(strings.Join(args, ""))
			switch {
			case err != nil:
				return err
			case output != "":
				return output.write(cmd.OutOrStdout(), field)
			}
			return writeField(cmd.OutOrStdout(), path, field)
		},
	}
	output.addFlag(cmd)
	return cmd
}

// listIndex lets a path be pasted from an error: spec.sshKeys[0].
var listIndex = regexp.MustCompile(`\[\d*\]`)

// findField also gives the path as manifests spell it. The empty path holds the kinds.
func findField(typed string) (path string, field fields.Field, err error) {
	if typed == "" {
		for _, kind := range api.Kinds() {
			child, err := fields.Of(kind)
			if err != nil {
				return "", field, err
			}
			field.Fields = append(field.Fields, child)
		}
		return "", field, nil
	}
	words := strings.Split(strings.TrimSuffix(listIndex.ReplaceAllString(typed, ""), "."), ".")
	kind, err := parseKind(words[0])
	if err != nil {
		return "", field, err
	}
	if field, err = fields.Of(kind); err != nil {
		return "", field, err
	}
	path = kind.Name
	for i, word := range words[1:] {
		if _, found := field.Child(word); !found && i == 0 {
			field, _ = field.Child("spec")
			path += ".spec"
		}
		child, found := field.Child(word)
		if !found {
			return "", field, unknownField(path, field, word)
		}
		path, field = path+"."+child.Name, child
	}
	return path, field, nil
}

func unknownField(path string, parent fields.Field, word string) error {
	if len(parent.Fields) == 0 {
		return usageError("%s is of type %s, and has no fields", path, parent.Type)
	}
	var names []string
	for _, child := range parent.Fields {
		names = append(names, child.Name)
	}
	return usageError("%s has no field %.63q (there are: %s)", path, word, strings.Join(names, ", "))
}

func writeField(w io.Writer, path string, field fields.Field) error {
	if path != "" {
		fmt.Fprintln(w, strings.TrimSpace(fmt.Sprintf("%s (%s)\n\n%s", path, field.Summary(), field.Text())))
		if len(field.Fields) == 0 {
			return nil
		}
		fmt.Fprintln(w)
	}
	rows := [][]string{{"NAME", "TYPE", "DESCRIPTION"}}
	for _, child := range field.Fields {
		rows = append(rows, []string{child.Name, child.Summary(), child.Text()})
	}
	return writeTable(w, "", rows)
}

func fieldPaths(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, noFiles
	}
	paths := kindTokens()
	if dot := strings.LastIndex(typed, "."); dot > 0 {
		_, parent, err := findField(typed[:dot])
		if paths = nil; err != nil {
			return nil, noFiles
		}
		for _, child := range parent.Fields {
			paths = append(paths, typed[:dot+1]+child.Name)
		}
	}
	paths, _ = offer(paths, nil, typed)
	return paths, noFiles | cobra.ShellCompDirectiveNoSpace
}
