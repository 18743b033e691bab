// Package hostsheet reads a list of servers from a spreadsheet that was saved as
// CSV. Its errors never repeat a cell, since a password can slip into any of them.
package hostsheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/config/textfile"
)

const (
	maxMiB = 16
	// maxTitleRows is how far down the header is looked for.
	maxTitleRows = 50
)

// Sheet is what a file says.
type Sheet struct {
	Rows []Row
	// Ignored are the titles of the columns that were not understood.
	Ignored []string
}

// Read gives an error if the file is no list of servers. A row's own faults are in its Problems.
func Read(r io.Reader, defaults Defaults) (*Sheet, error) {
	text, err := textfile.Read(r, maxMiB, "import it in several parts")
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(text, []byte("PK\x03\x04")) {
		return nil, errors.New("is a workbook: save it as CSV")
	}
	if !bytes.Contains(text, []byte("\n")) { // as Excel on a Mac saves it
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	for _, separator := range ",;\t|" {
		t := newTable(text, separator)
		for range maxTitleRows {
			titles, line, err := t.next()
			if errors.Is(err, io.EOF) {
				break
			}
			if columns := columnsOf(titles); isHeader(columns) {
				if err := checkHeader(columns); err != nil {
					return nil, fmt.Errorf("row %d: %w", line, err)
				}
				return t.servers(columns, defaults)
			}
		}
	}
	return nil, errors.New("has no header: one row must name the columns, such as name, bmc, username, password, mac")
}

type table struct {
	text   []byte
	reader *csv.Reader
}

func newTable(text []byte, separator rune) *table {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return &table{text: text, reader: reader}
}

// next takes a quote inside a cell as it stands, as in 2.5" disks. One that opens a
// cell must close it, or the cell would swallow the rows below.
func (t *table) next() (cells []string, line int, err error) {
	from := t.reader.InputOffset()
	cells, err = t.reader.Read()
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		if line = bad.StartLine; !errors.Is(err, csv.ErrBareQuote) || bad.Line != line {
			return nil, line, fmt.Errorf("row %d: a cell starts with a quote, and does not end with one", line)
		}
		lenient := newTable(t.text[from:t.reader.InputOffset()], t.reader.Comma).reader
		lenient.LazyQuotes = true
		cells, err = lenient.Read()
	} else if err == nil {
		line, _ = t.reader.FieldPos(0)
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells, line, err
}

func (t *table) servers(columns []column, defaults Defaults) (*Sheet, error) {
	sheet, seen := &Sheet{}, map[string]int{}
	for _, c := range columns {
		if c.field == "" && c.title != "" {
			sheet.Ignored = append(sheet.Ignored, c.title)
		}
	}
	for {
		cells, line, err := t.next()
		switch {
		case errors.Is(err, io.EOF) && len(sheet.Rows) == 0:
			return nil, errors.New("has no row below its header")
		case errors.Is(err, io.EOF):
			return sheet, nil
		case err != nil:
			return nil, err
		case strings.Join(cells, "") == "" || strings.HasPrefix(cells[0], "#") && columns[0].field == fieldName:
		case slices.EqualFunc(cells, columns, func(cell string, c column) bool { return cell == c.title }): // a header for each page
		default:
			row := readRow(line, cells, columns, defaults)
			row.refuseRepeats(seen)
			sheet.Rows = append(sheet.Rows, row)
		}
	}
}
