//go:build linux

package nft

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
)

// Table names a table.
type Table struct {
	Family nftables.TableFamily
	Name   string
}

func (t Table) raw() *nftables.Table { return &nftables.Table{Family: t.Family, Name: t.Name} }

// Part is some of a table's content.
type Part struct {
	Table    Table
	Sets     []Set
	Chains   []Chain
	Elements []Element
}

// without leaves out the elements and chains that the others have too.
func (p Part) without(others []Part) Part {
	p.Elements, p.Chains = slices.Clone(p.Elements), slices.Clone(p.Chains)
	for _, other := range others {
		if other.Table != p.Table {
			continue
		}
		for _, kept := range other.Elements {
			p.Elements = slices.DeleteFunc(p.Elements, func(e Element) bool { return e.Set == kept.Set && bytes.Equal(e.Key, kept.Key) })
		}
		for _, kept := range other.Chains {
			p.Chains = slices.DeleteFunc(p.Chains, func(c Chain) bool { return c.Name == kept.Name })
		}
	}
	return p
}

// Set is a set, or a map if it has a Value.
type Set struct {
	Name  string
	Key   []nftables.SetDatatype
	Value nftables.SetDatatype
}

func (s Set) raw(t Table) *nftables.Set {
	// With an ID of 0 the library would take one from a counter that has no lock.
	set := &nftables.Set{Table: t.raw(), ID: 1, Name: s.Name, KeyType: s.Key[0], DataType: s.Value, IsMap: s.Value.Name != ""}
	switch {
	case len(s.Key) > 1:
		set.KeyType = nftables.MustConcatSetType(s.Key...)
	case set.KeyType == nftables.TypeIFName:
		set.KeyByteOrder = binaryutil.NativeEndian // for `nft list`
	}
	return set
}

// Element is a member of a set. In a map it has a Value or a chain to Jump to.
type Element struct {
	Set     string
	Key     []byte
	Value   []byte
	Jump    string
	Comment string
}

func (e Element) raw() nftables.SetElement {
	element := nftables.SetElement{Key: e.Key, Val: e.Value, Comment: e.Comment}
	if e.Jump != "" {
		element.VerdictData = &expr.Verdict{Kind: expr.VerdictJump, Chain: e.Jump}
	}
	return element
}

// Chain is a chain with all its rules.
type Chain struct {
	Name  string
	Hook  *Hook
	Rules []Rule
}

// Hook attaches a chain to the path of packets.
type Hook struct {
	At       *nftables.ChainHook
	Priority nftables.ChainPriority
	NAT      bool
	// Link is the one that a chain of the netdev family is on.
	Link string
	// Drop makes dropping the policy.
	Drop bool
}

func (c Chain) raw(t Table) *nftables.Chain {
	chain := &nftables.Chain{Table: t.raw(), Name: c.Name}
	if c.Hook == nil {
		return chain
	}
	chain.Hooknum, chain.Priority, chain.Device = c.Hook.At, &c.Hook.Priority, c.Hook.Link
	chain.Type, chain.Policy = nftables.ChainTypeFilter, new(nftables.ChainPolicyAccept)
	if c.Hook.NAT {
		chain.Type = nftables.ChainTypeNAT
	}
	if c.Hook.Drop {
		chain.Policy = new(nftables.ChainPolicyDrop)
	}
	return chain
}

// Rule is matches followed by what to do.
type Rule []Term

// raw gives the rule a digest of itself as its comment. The kernel does not
// return expressions as it was given them, so rules are compared by that.
func (r Rule) raw(chain *nftables.Chain) (*nftables.Rule, error) {
	rule := &nftables.Rule{Table: chain.Table, Chain: chain}
	digest := sha256.New()
	for _, term := range r {
		for _, e := range term {
			encoded, err := expr.Marshal(byte(chain.Table.Family), e)
			if err != nil {
				return nil, err
			}
			digest.Write(encoded)
			rule.Exprs = append(rule.Exprs, e)
		}
	}
	rule.UserData = userdata.AppendString(nil, userdata.TypeComment, hex.EncodeToString(digest.Sum(nil)[:8]))
	return rule, nil
}
