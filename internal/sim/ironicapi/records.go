package ironicapi

import (
	"slices"
	"strconv"
)

// historyLength is far below Ironic's 300, to keep a large rack small.
const historyLength = 8

// note adds to the node's history.
func (s *Server) note(n *row, severity, event string) {
	kept := n.History[max(0, len(n.History)+1-historyLength):]
	n.History = slices.Concat(kept, []record{{"severity": severity, "event": event, "created_at": s.now()}})
	s.nodes.save(n)
}

func (s *Server) history(c *call, n *row) (any, error) {
	entries := append([]record{}, n.History...)
	if c.query.Get("sort_dir") == "desc" {
		slices.Reverse(entries)
	}
	if limit, err := strconv.Atoi(c.query.Get("limit")); err == nil && limit > 0 {
		entries = entries[:min(limit, len(entries))]
	}
	return record{"history": entries}, nil
}
