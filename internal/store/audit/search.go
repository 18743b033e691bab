package audit

import (
	"bytes"
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
)

// Search asks for one page of entries.
type Search struct {
	events.AuditFilter
	// TenantUID, if set, confines it to one tenant's part.
	TenantUID string
	// After is that of the page before, or 0.
	After uint64
	// Most and MostBytes bound the page. It has at least one entry, if one is found.
	Most, MostBytes int
}

// Page is what a Search has found. It may be empty, and still not be the last.
type Page struct {
	Entries []events.AuditEntry
	// After is where the search goes on, if there may be More.
	After uint64
	More  bool
}

// Find gives entries in the order of the trail, which is that of their times.
func (t *Trail) Find(ctx context.Context, s Search) (page Page, err error) {
	after, _, err := t.seek(ctx, func(h Head) bool { return h.Number > s.After && !h.Time.Before(s.Since) })
	if err == nil && s.After == 0 && s.Host != "" && !s.Since.IsZero() {
		page.Entries, err = t.claimAtStart(ctx, s)
	}
	if err != nil {
		return page, err
	}
	read, size := 0, 0
	err = t.Read(ctx, after, func(b Batch) error {
		for line := range b.Lines() {
			e := s.match(line)
			if e == nil || e.Number <= s.After || !s.within(e.Time) {
				continue
			}
			if size += len(line); size > len(line) && (size > s.MostBytes || len(page.Entries) >= s.Most) {
				page.After, page.More = e.Number-1, true
				return ErrEnough
			}
			page.Entries = append(page.Entries, *e)
		}
		if !s.Until.IsZero() && t.passed(b.Head, s.Until) {
			return ErrEnough
		}
		if read += len(b.data); read > stretchBytes {
			page.After, page.More = b.Head.Number, true
			return ErrEnough
		}
		return nil
	})
	return page, err
}

// passed does not believe an entry that a wrong clock has dated in the future.
func (t *Trail) passed(head Head, at time.Time) bool {
	return !head.Time.Before(at) && head.Time.Before(t.Now().Add(mostSkew))
}

func (s Search) within(at time.Time) bool {
	return !at.Before(s.Since) && (s.Until.IsZero() || at.Before(s.Until))
}

// match gives nil for an entry that is not wanted, whatever its time.
func (s Search) match(line []byte) *events.AuditEntry {
	for _, name := range []string{s.TenantUID, s.Tenant, s.Host, s.Kind, s.Name, s.Type} {
		if !bytes.Contains(line, []byte(name)) {
			return nil
		}
	}
	if e := Decode(line); e != nil && s.wants(e) {
		return e
	}
	return nil
}

func (s Search) wants(e *events.AuditEntry) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	group, _, _ := strings.Cut(e.Type, ".")
	return is(s.TenantUID, e.TenantUID) && is(s.Tenant, e.Tenant) && is(s.Host, e.Host) && is(s.Kind, e.Kind) && is(s.Name, e.Name) &&
		(is(s.Type, e.Type) || s.Type == group) && (is(s.Member, e.AuthID) || s.Member == path.Base(e.AuthID))
}

// claimAtStart gives the claim that was in force when the search's period
// began, or a host that did not change hands in it would seem to have had no owner.
func (t *Trail) claimAtStart(ctx context.Context, s Search) (claims []events.AuditEntry, err error) {
	_, err = t.spans(ctx, period{from: s.Since, to: s.Since.Add(time.Millisecond), mentions: s.Host}, func(begun *events.AuditEntry, _, _ time.Time) error {
		if begun.Meter == nil && s.wants(begun) && !s.within(begun.Time) {
			claims = append(claims, *begun)
		}
		return nil
	})
	if errors.Is(err, ErrNotBegun) {
		return claims, nil
	}
	return claims, err
}
