package query

import (
	"encoding/json"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/problem"
)

// maxBytes has room for a check of a request that is itself too large.
const maxBytes = 1 << 20

// Parse reads a query's body, which may be empty. Its error is an
// events.FieldError.
func Parse(body []byte) (events.Question, error) {
	var (
		question events.Question
		members  map[string]json.RawMessage
		problems problem.List
	)
	if len(body) == 0 {
		return question, nil
	}
	if len(body) > maxBytes {
		return question, problem.Of("", events.CodeTooLarge, "the query has %d bytes; the limit is 1 MiB", len(body))[0]
	}
	// A check's request stays as it is: its faults belong in the outcome.
	var request json.RawMessage
	if json.Unmarshal(body, &members) == nil && members["request"] != nil {
		request = members["request"]
		delete(members, "request")
		body, _ = json.Marshal(members) // it was JSON a moment ago
	}
	if document.Parse("", body, &problems).Bind(&question, &problems); len(problems) > 0 {
		if problems[0].Field == "" {
			problems[0].Message = "the query " + problems[0].Message
		}
		return question, problems[0]
	}
	question.Request = request
	return question, nil
}
