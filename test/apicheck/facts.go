package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	heading   = "# What users can rely on. Made by `make record-api`, and checked by `make check-api`.\n"
	separator = ": "
	// demand opens a fact that burdens the user, so that a new one is a break.
	demand = "requires "
)

// facts holds what is true of each place, such as a function or a field.
type facts map[string][]string

func (f facts) add(place, format string, args ...any) {
	if fact := fmt.Sprintf(format, args...); !slices.Contains(f[place], fact) {
		f[place] = append(f[place], fact)
	}
}

func (f facts) String() string {
	var text strings.Builder
	text.WriteString(heading)
	for _, place := range slices.Sorted(maps.Keys(f)) {
		for _, fact := range slices.Sorted(slices.Values(f[place])) {
			text.WriteString(place + separator + fact + "\n")
		}
	}
	return text.String()
}

func parseFacts(text string) (facts, error) {
	f := facts{}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		place, fact, ok := strings.Cut(line, separator)
		if !ok {
			return nil, fmt.Errorf("line %d is not PLACE: FACT", i+1)
		}
		f.add(place, "%s", fact)
	}
	if len(f) == 0 {
		return nil, errors.New("it is empty, and would let everything pass")
	}
	return f, nil
}

// breaks lists the facts that no longer hold, and the new demands of old places.
func breaks(baseline, now facts) (found []string) {
	for _, place := range slices.Sorted(maps.Keys(baseline)) {
		if now[place] == nil {
			found = append(found, place+": removed")
			continue
		}
		lost, gained := without(baseline[place], now[place]), without(now[place], baseline[place])
		if len(lost) > 0 {
			line := place + ": no longer " + strings.Join(lost, "; ")
			if len(gained) > 0 {
				line += " (now " + strings.Join(gained, "; ") + ")"
			}
			found = append(found, line)
		}
		for _, fact := range gained {
			if strings.HasPrefix(fact, demand) {
				found = append(found, place+": newly "+fact)
			}
		}
	}
	return found
}

func without(all, others []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(fact string) bool { return slices.Contains(others, fact) })
}
