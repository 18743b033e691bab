package web

import (
	"net/http"

	"github.com/metalbus/metalbus/events"
)

func (s *server) quota(c *call) error {
	answer, err := s.ask(c, events.QueryQuota, events.Question{})
	if err == nil {
		writeJSON(c.w, http.StatusOK, answer.Quota)
	}
	return err
}
