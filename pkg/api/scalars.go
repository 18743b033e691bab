package api

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time, written like "90s" or "1h30m".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return errors.New(`must be a duration such as "90s" or "1h30m"`)
	}
	*d = Duration(parsed)
	return nil
}

// CountOrPercent is a number, such as 3, or a percentage, such as "10%".
type CountOrPercent struct {
	Value   int
	Percent bool
}

// Of resolves the limit for a total. A percentage is rounded down.
func (c CountOrPercent) Of(total int) int {
	if c.Percent {
		return total * c.Value / 100
	}
	return c.Value
}

// MarshalJSON implements json.Marshaler.
func (c CountOrPercent) MarshalJSON() ([]byte, error) {
	if c.Percent {
		return json.Marshal(strconv.Itoa(c.Value) + "%")
	}
	return json.Marshal(c.Value)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *CountOrPercent) UnmarshalJSON(data []byte) error {
	digits, percent := strings.CutSuffix(strings.Trim(string(data), `"`), "%")
	value, err := strconv.Atoi(digits)
	if err != nil || value < 0 || percent && value > 100 {
		return errors.New(`must be a whole number, or a percentage from "0%" to "100%"`)
	}
	*c = CountOrPercent{Value: value, Percent: percent}
	return nil
}
