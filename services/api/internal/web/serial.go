package web

import (
	"net/http"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/routes"
)

func (s *server) consoleLog(c *call) error {
	answer, err := s.ask(c, events.QueryConsoleLog, events.Question{Name: c.PathValue("name")})
	if err == nil {
		begin(c.w, http.StatusOK, "text/plain")
		_, _ = c.w.Write(answer.Console.Output) // fails only for a reader who has left
	}
	return err
}

func (s *server) console(c *call) error {
	body, err := c.body()
	if err != nil {
		return err
	}
	var problems problem.List
	question, verb := events.Question{Name: c.PathValue("name"), Console: &events.ConsoleCall{}}, events.QueryConsole
	if len(body) > 0 {
		document.Parse("", body, &problems).Bind(question.Console, &problems)
	}
	if len(problems) > 0 {
		return badCall(problems)
	}
	if c.route.Operation == routes.ConsoleInput {
		verb = events.QueryConsoleInput
	}
	answer, err := s.ask(c, verb, question)
	if err == nil {
		writeJSON(c.w, http.StatusOK, answer.Console)
	}
	return err
}
