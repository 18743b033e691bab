//go:build linux

package nft

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

const (
	// A transaction is one message, and so is queued whole, as are its answers.
	bufferSize = 32 << 20
	// The library waits for answers that a kernel short of memory never sends.
	patience = 2 * time.Minute
)

// session is one transaction, and the reads that decide what goes into it.
type session struct {
	*nftables.Conn
	socket *netlink.Conn
}

func within(ns *netns.Namespace, work func(*session) error) error {
	s := &session{}
	tune := func(c *netlink.Conn) error {
		s.socket = c
		return errors.Join(c.SetReadBuffer(bufferSize), c.SetWriteBuffer(bufferSize), c.SetDeadline(time.Now().Add(patience)))
	}
	// The library's own way into a namespace comes back out, which a user namespace may not.
	err := ns.Do(func() (err error) {
		s.Conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(tune))
		return err
	})
	if err != nil {
		return fmt.Errorf("reach nftables: %w", err)
	}
	defer func() { _ = s.CloseLasting() }()
	if err = work(s); err == nil {
		err = s.Flush()
	}
	if errors.Is(err, unix.EMSGSIZE) || errors.Is(err, unix.ENOBUFS) {
		return fmt.Errorf("nftables: too many rules for one transaction (run as root, or raise net.core.wmem_max and rmem_max): %w", err)
	}
	if err != nil {
		return fmt.Errorf("nftables: %w", err)
	}
	return nil
}

// Ensure makes the parts so, all at once. What is right already is not written.
func Ensure(ns *netns.Namespace, parts ...Part) error { return Replace(ns, nil, parts) }

// Replace is Ensure that also removes, in the same transaction, those elements and
// chains of the old parts that the new ones lack.
func Replace(ns *netns.Namespace, old, parts []Part) error {
	return within(ns, func(s *session) error {
		for _, p := range old {
			if err := s.remove(p.without(parts)); err != nil {
				return err
			}
		}
		for _, p := range parts {
			// This changes nothing, unless the table is missing or dormant.
			s.AddTable(p.Table.raw())
			err := errors.Join(each(p.Table, p.Sets, s.ensureSet), each(p.Table, p.Chains, s.ensureChain), each(p.Table, p.Elements, s.ensureElement))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Remove deletes the parts' elements, by key, and chains, by name, all at once.
func Remove(ns *netns.Namespace, parts ...Part) error {
	return within(ns, func(s *session) error {
		for _, p := range parts {
			if err := s.remove(p); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *session) remove(p Part) error {
	return errors.Join(each(p.Table, p.Elements, s.removeElement), each(p.Table, p.Chains, s.removeChain))
}

// RemoveTables deletes those of the tables that are there, all at once.
func RemoveTables(ns *netns.Namespace, tables ...Table) error {
	return within(ns, func(s *session) error {
		for _, t := range tables {
			found, err := s.get(unix.NFT_MSG_GETTABLE, t)
			if err != nil {
				return err
			}
			if found != nil {
				s.DelTable(t.raw())
			}
		}
		return nil
	})
}

// Elements lists the keys and comments of a set. A missing one has none.
func Elements(ns *netns.Namespace, t Table, set string) (elements []Element, err error) {
	err = within(ns, func(s *session) error {
		if found, err := s.get(unix.NFT_MSG_GETSET, t, text(unix.NFTA_SET_NAME, set)); found == nil {
			return err
		}
		all, err := s.GetSetElements(&nftables.Set{Table: t.raw(), Name: set})
		for _, e := range all {
			elements = append(elements, Element{Set: set, Key: e.Key, Comment: e.Comment})
		}
		return err
	})
	return elements, err
}

func each[T any](t Table, items []T, do func(Table, T) error) error {
	for _, item := range items {
		if err := do(t, item); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) ensureSet(t Table, set Set) error {
	found, err := s.get(unix.NFT_MSG_GETSET, t, text(unix.NFTA_SET_NAME, set.Name))
	if found != nil || err != nil {
		return err
	}
	return s.AddSet(set.raw(t), nil)
}

func (s *session) ensureChain(t Table, c Chain) error {
	chain := c.raw(t)
	want := make([]*nftables.Rule, len(c.Rules))
	for i, rule := range c.Rules {
		var err error
		if want[i], err = rule.raw(chain); err != nil {
			return err
		}
	}
	if same, err := s.hasChain(t, chain, want); same || err != nil {
		return err
	}
	// Some kernels refuse to be told of a link that the chain is on already.
	if chain.Device != "" {
		if err := s.removeChain(t, c); err != nil {
			return err
		}
	}
	s.AddChain(chain)
	s.FlushChain(chain)
	for _, rule := range want {
		s.AddRule(rule)
	}
	return nil
}

func (s *session) hasChain(t Table, chain *nftables.Chain, want []*nftables.Rule) (bool, error) {
	found, err := s.get(unix.NFT_MSG_GETCHAIN, t, text(unix.NFTA_CHAIN_NAME, chain.Name))
	if found == nil {
		return false, err
	}
	if chain.Policy != nil && !bytes.Equal(found.at(unix.NFTA_CHAIN_POLICY), []byte{0, 0, 0, byte(*chain.Policy)}) {
		return false, nil
	}
	// A rule that the library cannot decode is none of ours, so an error means "differs".
	have, err := s.GetRules(chain.Table, chain)
	same := err == nil && slices.EqualFunc(have, want, func(a, b *nftables.Rule) bool { return bytes.Equal(a.UserData, b.UserData) })
	return same, nil
}

func (s *session) removeChain(t Table, c Chain) error {
	found, err := s.get(unix.NFT_MSG_GETCHAIN, t, text(unix.NFTA_CHAIN_NAME, c.Name))
	if found != nil {
		s.FlushChain(c.raw(t))
		s.DelChain(c.raw(t))
	}
	return err
}

func (s *session) ensureElement(t Table, e Element) error {
	found, err := s.getElement(t, e)
	if err != nil || found != nil && found.holds(e) {
		return err
	}
	if err := s.removeElement(t, e); err != nil {
		return err
	}
	return s.SetAddElements(&nftables.Set{Table: t.raw(), Name: e.Set}, []nftables.SetElement{e.raw()})
}

func (s *session) removeElement(t Table, e Element) error {
	if found, err := s.getElement(t, e); found == nil {
		return err
	}
	return s.SetDeleteElements(&nftables.Set{Table: t.raw(), Name: e.Set}, []nftables.SetElement{{Key: e.Key}})
}
