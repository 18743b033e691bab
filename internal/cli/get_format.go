package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/jsonpath"
	kjson "sigs.k8s.io/json"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const (
	formatWide     format = "wide"
	formatName     format = "name"
	formatJSONPath format = "jsonpath"
)

// listFormat is the value of -o for get.
type listFormat struct {
	format
	template string
}

func (f *listFormat) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "print wide, name, json, yaml or jsonpath=TEMPLATE")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"wide", "name", "json", "yaml", "jsonpath="}, noFiles)) // the flag exists
}

func (f *listFormat) Set(value string) error {
	if template, isPath := strings.CutPrefix(value, "jsonpath="); isPath && template != "" {
		f.format, f.template = formatJSONPath, template
		_, err := parsePath(template)
		return err
	}
	if f.format.Set(value) != nil && f.format != formatWide && f.format != formatName {
		return errors.New("want wide, name, jsonpath=TEMPLATE, json or yaml")
	}
	return nil
}

func (f *listFormat) isTable() bool { return f.format == "" || f.format == formatWide }

func (f *listFormat) writeOne(w io.Writer, item client.Resource) error {
	switch f.format {
	case formatName:
		_, err := fmt.Fprintln(w, kindAndName(item.Object))
		return err
	case formatJSONPath:
		return f.writePath(w, item.JSON)
	}
	return f.write(w, item.JSON)
}

// writeChange writes one resource of a stream.
func (f *listFormat) writeChange(w io.Writer, item client.Resource) error {
	if f.format == formatJSON || f.format == formatYAML {
		return f.writeNext(w, item.JSON)
	}
	return f.writeOne(w, item)
}

func (f *listFormat) writeList(w io.Writer, all []found) error {
	items := make([]json.RawMessage, len(all))
	for i, one := range all {
		if items[i] = one.JSON; f.format != formatName {
			continue
		}
		if err := f.writeOne(w, one.Resource); err != nil {
			return err
		}
	}
	switch f.format {
	case formatName:
		return nil
	case formatJSONPath:
		// Templates that were written for kubectl begin at .items.
		list, err := json.Marshal(map[string]any{"apiVersion": api.Version, "kind": "List", "items": items})
		if err != nil {
			return err
		}
		return f.writePath(w, list)
	}
	return f.write(w, items)
}

// writePath keeps the line ends and tabs that templates lay their text out with.
func (f *listFormat) writePath(w io.Writer, data []byte) error {
	path, value, err := pathInto(f.template, data)
	var text strings.Builder
	if err == nil {
		err = path.Execute(&text, value)
	}
	if err != nil {
		return usageError("-o jsonpath: %w", err)
	}
	_, err = io.WriteString(w, printableBut("\n\t", text.String()))
	return err
}

func parsePath(template string) (*jsonpath.JSONPath, error) {
	path := jsonpath.New("").AllowMissingKeys(true)
	return path, path.Parse(template)
}

// pathInto parses the template anew, since a range uses it up.
func pathInto(template string, data []byte) (path *jsonpath.JSONPath, value any, err error) {
	if path, err = parsePath(template); err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(data, &value)
	}
	return path, value, err
}
