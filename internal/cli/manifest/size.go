package manifest

import (
	"bytes"
)

const (
	maxFileMiB       = 64
	maxDocuments     = 100_000
	maxDocumentBytes = 512 << 10
	maxValues        = 20_000
	maxDepth         = 64
	// maxJSONBytes has room for a resource in which every byte is escaped.
	maxJSONBytes = 8 * maxDocumentBytes
	// aliasAllowance is how much aliases may add to a file.
	aliasAllowance = 4 << 20

	// maxMarks has room for what `get -o yaml` prints of 10,000 instances.
	maxMarks = 2_000_000
	// A mark costs the YAML parser about as much as markWeight bytes of text.
	markWeight     = 64
	maxEntryWeight = 8 << 20
)

func tooLarge(line int) error {
	return errorAt(line, "the resource is larger than %d KiB, with any aliases expanded", maxDocumentBytes>>10)
}

func tooManyValues(line int) error {
	return errorAt(line, "the resource has more than 20,000 keys and values, with any aliases expanded")
}

// weighYAML bounds the parser, which builds a whole document, at a hundred times
// its size, before any other limit is looked at. It counts the marks that can
// begin a value. An entry ends where "---" or a list's item begins a line.
func weighYAML(text []byte) error {
	marks, weight, start := 0, 0, 0
	for i, c := range text {
		if c == '-' && i > 0 && text[i-1] == '\n' {
			weight, start = 0, i
		}
		weight++
		switch c {
		case '-', '?', ':':
			if i+1 < len(text) && text[i+1] > ' ' && text[i+1] <= '~' {
				break
			}
			fallthrough
		case ',', '[', '{':
			marks, weight = marks+1, weight+markWeight
		}
		if weight > maxEntryWeight {
			return errorAt(lineAt(text, start), "what starts here is too long for one resource: put --- between resources, or begin each on a line that starts with \"- \"")
		}
		if marks > maxMarks {
			return errorAt(lineAt(text, i), "the file has too many values for YAML: split it, or use JSON")
		}
	}
	return nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n")) }
