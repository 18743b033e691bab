package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// format is the value of -o. Empty is text for people.
type format string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "print json or yaml, not text")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{string(formatJSON), string(formatYAML)}, noFiles)) // the flag exists
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(value string) error {
	if *f = format(strings.ToLower(value)); *f != formatJSON && *f != formatYAML {
		return errors.New("want json or yaml")
	}
	return nil
}

func (f format) write(w io.Writer, value any) error {
	data, err := encodeJSON(value, "  ")
	if err == nil && f == formatYAML {
		data, err = yaml.JSONToYAML(data)
	}
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// writeNext writes one value of a stream: a line of JSON, or a YAML document.
func (f format) writeNext(w io.Writer, value any) error {
	if f == formatYAML {
		fmt.Fprintln(w, "---")
		return f.write(w, value)
	}
	line, err := encodeJSON(value, "")
	if err == nil {
		_, err = w.Write(line)
	}
	return err
}

// encodeJSON also escapes the control characters that JSON allows as they are.
func encodeJSON(value any, indent string) ([]byte, error) {
	var plain, escaped bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	for _, r := range plain.String() {
		if r != '\n' && steers(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.Bytes(), nil
}

// writeTable aligns rows in columns, and shows an empty cell as a dash.
func writeTable(w io.Writer, indent string, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, indent+strings.Join(shownCells(row), "\t"))
	}
	return table.Flush()
}

func shownCells(row []string) []string {
	cells := make([]string, len(row))
	for i, cell := range row {
		cells[i] = cmp.Or(printable(cell), "-")
	}
	return cells
}
